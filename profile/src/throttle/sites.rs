//! One thread's table of call sites, which says for each how many of its next calls are to go untimed.
//!
//! All sites aim at the same time between two of their timed calls, which grows with the excess over the budget. So the
//! busiest sites are throttled most, and one whose calls are further apart than that time is not throttled at all.

use popmeter_primitives::{OutOfMemory, try_on_own_stack};
use popmeter_recording::Operation;

use crate::accounting::path_node::PathNode;
use crate::throttle::budget::CostBudget;

/// The limits on the size of the hash table, which doubles when three quarters of it are in use. Both are powers of two.
const FEWEST_SLOTS: usize = 64;
const MOST_SLOTS: usize = 1 << 14;
/// A site is throttled only after this many of its calls have been timed.
const FEWEST_TIMED: u32 = 1000;
/// The limit on the mean number of untimed calls in a row.
const LONGEST_RUN: u64 = 1 << 16;
/// The time between two timed calls of a site is the excess over the budget divided by this.
const EXCESS_DIVISOR: u64 = 16;
/// However large that excess is, a site may use the budget divided by this, or by the number of sites if that is more.
const SITES_IN_BUDGET: u64 = 128;

/// Identifies the calls of one operation from one address under one base, which is the enclosing region or task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SiteKey(u64);

impl SiteKey {
    #[inline(always)]
    pub fn new(operation: &'static Operation, caller: usize, base: &PathNode) -> Self {
        let [operation, base] = [std::ptr::from_ref(operation) as u64, std::ptr::from_ref(base) as u64];
        Self(caller as u64 ^ operation.rotate_left(21) ^ base.rotate_left(42))
    }

    /// The slot at which the search for this key starts in a table of `size` slots, by Fibonacci hashing.
    #[inline(always)]
    fn first_slot(self, size: usize) -> usize {
        (self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - MOST_SLOTS.ilog2())) as usize & size.wrapping_sub(1)
    }
}

#[derive(Clone, Copy)]
struct Site {
    key: SiteKey,
    /// The call path of the last call that was chosen to be timed.
    path: &'static PathNode,
    /// How many more calls are to go untimed.
    remaining: u32,
    /// The value of `remaining` after the last call that was chosen to be timed, and the tick of that call.
    planned: u32,
    last_timed: u64,
    timed: u32,
    /// A moving average of the ticks that timing a call has cost.
    cost: u32,
}

/// A call that has been timed.
#[derive(Clone, Copy)]
pub(crate) struct TimedCall {
    pub key: SiteKey,
    pub path: &'static PathNode,
    /// The ticks that timing it has cost.
    pub cost: u64,
    /// Whether later calls from its site may go untimed.
    pub may_throttle: bool,
}

pub(crate) struct ThrottledSites {
    pub budget: CostBudget,
    /// This has no slots until the budget is first exceeded. A search goes from a key's first slot to the next empty one.
    slots: Vec<Option<Site>>,
    used: usize,
    /// The state of a xorshift generator.
    random: u64,
}

/// The index of the slot that has `key`, or else of the empty one in which it belongs. This cannot panic.
#[inline(always)]
fn index_of(slots: &[Option<Site>], key: SiteKey) -> usize {
    let mut index = key.first_slot(slots.len());
    while slots.get(index).is_some_and(|slot| slot.as_ref().is_some_and(|site| site.key != key)) {
        index = (index + 1) & (slots.len() - 1);
    }
    index
}

impl ThrottledSites {
    pub fn new(budget: CostBudget) -> Self {
        Self { budget, slots: Vec::new(), used: 0, random: 0x2545_f491_4f6c_dd1d }
    }

    /// If the next call from a site is to go untimed, returns the call path at which to count it. This cannot panic.
    #[inline(always)]
    pub fn take_untimed(&mut self, key: SiteKey) -> Option<&'static PathNode> {
        // Nearly every site is in its first slot, and the compiler makes shorter code if that is tried apart.
        let first = self.slots.get(key.first_slot(self.slots.len()))?.as_ref()?;
        let index = if first.key == key { key.first_slot(self.slots.len()) } else { index_of(&self.slots, key) };
        let site = self.slots.get_mut(index)?.as_mut()?;
        site.remaining = site.remaining.checked_sub(1)?;
        Some(site.path)
    }

    /// Whether [`Self::note_timed`] needs to hear of a call. If not, it is enough to spend its cost.
    #[inline(always)]
    pub fn is_active(&self) -> bool {
        !self.slots.is_empty() || self.budget.may_be_exceeded()
    }

    /// Decides how many calls are to go untimed after one that was timed at the tick `now`, and returns whether any are.
    pub fn note_timed(&mut self, call: TimedCall, now: u64) -> Result<bool, OutOfMemory> {
        let excess = self.budget.excess(now);
        if self.slots.is_empty() && excess == 0 {
            return Ok(false);
        }
        if self.used >= self.slots.len() / 4 * 3 {
            self.used = make_room(&mut self.slots)?;
        }
        let TimedCall { key, path, .. } = call;
        let cost = call.cost.min(u32::MAX.into()) as u32;
        let index = index_of(&self.slots, key);
        let site = self.slots[index].get_or_insert_with(|| {
            self.used += 1;
            Site { key, path, remaining: 0, planned: 0, last_timed: now, timed: 0, cost }
        });
        // Some calls are timed out of turn, such as a write that does not fit into its stream's buffer.
        if site.remaining > 0 {
            return Ok(true);
        }
        let between_calls = (now.saturating_sub(site.last_timed) / (u64::from(site.planned) + 1)).max(1);
        site.cost = site.cost - site.cost / 16 + cost / 16;
        site.timed = site.timed.saturating_add(1);
        let sharing = SITES_IN_BUDGET.max(self.used as u64);
        let between_timed = (excess / EXCESS_DIVISOR).min(self.budget.time_to_earn(sharing * u64::from(site.cost)));
        let is_throttled = call.may_throttle && site.timed >= FEWEST_TIMED;
        // A run may at most double, so that a short burst of calls does not make a site look busy.
        let longest = if is_throttled { LONGEST_RUN.min(2 * u64::from(site.planned) + 1) } else { 0 };
        let mean = (between_timed / between_calls).min(longest);
        // The length is random, so that the timed calls do not fall into step with a loop of the program.
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        let run = (mean / 2 + self.random % (mean + 1)) as u32;
        *site = Site { path, remaining: run, planned: run, last_timed: now, ..*site };
        Ok(run > 0)
    }
}

/// Replaces `slots` with a table of twice the size, which has the same sites. At the limit, it empties the table instead.
/// Returns the number of sites that are kept.
#[cold]
#[inline(never)]
fn make_room(slots: &mut Vec<Option<Site>>) -> Result<usize, OutOfMemory> {
    if slots.len() >= MOST_SLOTS {
        slots.fill(None);
        return Ok(0);
    }
    try_on_own_stack(|| {
        let (mut larger, size) = (Vec::new(), FEWEST_SLOTS.max(2 * slots.len()));
        larger.try_reserve_exact(size)?;
        larger.resize(size, None);
        for site in std::mem::replace(slots, larger).into_iter().flatten() {
            let index = index_of(slots, site.key);
            slots[index] = Some(site);
        }
        Ok(slots.iter().flatten().count())
    })
}
