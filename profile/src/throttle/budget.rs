//! What one thread may spend on a kind of measuring.

/// Shares of the time are integers, since the program may have enabled floating-point traps.
const MILLION: u128 = 1_000_000;

/// The limit on what measuring may cost.
#[derive(Clone, Copy, Debug)]
pub struct OverheadLimit {
    /// The share of each thread's time, in millionths. It is not 0.
    pub millionths: u32,
    /// What it costs to time one call whose call path is cached.
    pub nanos_per_call: u64,
}

/// A thread may spend a fixed allowance, which keeps short runs exact, and a share of the time for which it has run.
pub(crate) struct CostBudget {
    millionths: u32,
    /// The tick at which the thread was first seen.
    began: u64,
    allowance: u64,
    spent: u64,
    /// What was allowed at the last look at the time.
    allowed: u64,
}

impl CostBudget {
    /// `allowance` is in ticks. Without a `limit`, nothing is ever too much.
    pub fn new(limit: Option<OverheadLimit>, now: u64, allowance: u64) -> Self {
        let (millionths, allowed) = limit.map_or((1, u64::MAX), |limit| (limit.millionths, allowance));
        Self { millionths, began: now, allowance, spent: 0, allowed }
    }

    #[inline(always)]
    pub fn spend(&mut self, ticks: u64) {
        self.spent += ticks;
    }

    /// If this is `false`, [`Self::excess`] is 0. It needs no reading of the clock.
    #[inline(always)]
    pub fn may_be_exceeded(&self) -> bool {
        self.spent > self.allowed
    }

    /// The ticks that have been spent beyond what is allowed at the tick `now`.
    pub fn excess(&mut self, now: u64) -> u64 {
        if self.may_be_exceeded() {
            let share = u128::from(now.saturating_sub(self.began)) * u128::from(self.millionths) / MILLION;
            self.allowed = self.allowance + share as u64;
        }
        self.spent.saturating_sub(self.allowed)
    }

    /// How long the thread must run to be allowed `ticks` more.
    pub fn time_to_earn(&self, ticks: u64) -> u64 {
        ticks.saturating_mul(MILLION as u64) / u64::from(self.millionths)
    }
}
