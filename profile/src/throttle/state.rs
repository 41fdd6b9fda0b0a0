//! What one thread keeps in order to throttle its calls.

use std::sync::atomic::AtomicBool;

use popmeter_recording::Operation;

use crate::accounting::path_node::PathNode;
use crate::throttle::budget::{CostBudget, OverheadLimit};
use crate::throttle::sites::ThrottledSites;
use crate::throttle::sleeps::OffCpuTime;

/// The milliseconds that a thread may spend on timing calls which can be throttled, besides its share of the time.
const TIMING_ALLOWANCE: u64 = 5;
/// The same for finding new call paths, which most programs do only while they start.
const UNWINDING_ALLOWANCE: u64 = 250;

/// Set once any thread has left a call for a lock untimed. The times at which locks are released are then unknown.
pub(crate) static HAS_UNTIMED_LOCKS: AtomicBool = AtomicBool::new(false);

/// The untimed call that a thread is in.
#[derive(Clone, Copy)]
pub(crate) struct UntimedCall {
    pub path: &'static PathNode,
    pub operation: &'static Operation,
    pub return_address: usize,
    /// The caller's stack pointer. It is 0 if the call is known only from a runtime's callback.
    pub stack_pointer: usize,
}

pub(crate) struct Throttle {
    pub sites: ThrottledSites,
    pub open: Option<UntimedCall>,
    /// What the coarse clock read when the thread came into `open`, plus what the thread's own samples have added since.
    pub entered: u64,
    /// The ticks that timing a call costs if its call path is cached.
    pub call_cost: u64,
    /// The ticks that finding the last new call path has taken, until they are counted as the cost of a call.
    pub last_unwinding: u64,
    pub unwinding_budget: CostBudget,
    pub off_cpu: OffCpuTime,
    /// The nanoseconds for which the thread has been seen to block between measured calls, as in a sleep.
    pub blocked: u64,
    /// The number of untimed calls that the thread had made at its last sample.
    pub calls_at_sample: u64,
}

impl Throttle {
    /// The thread is first seen at the tick `now`, on a clock that has so many ticks in a `millisecond`.
    pub fn new(limit: Option<OverheadLimit>, now: u64, millisecond: u64) -> Self {
        let budget = |milliseconds| CostBudget::new(limit, now, milliseconds * millisecond);
        Self {
            sites: ThrottledSites::new(budget(TIMING_ALLOWANCE)),
            open: None,
            entered: 0,
            call_cost: limit.map_or(0, |limit| limit.nanos_per_call * millisecond / 1_000_000),
            last_unwinding: 0,
            unwinding_budget: budget(UNWINDING_ALLOWANCE),
            off_cpu: OffCpuTime::default(),
            blocked: 0,
            calls_at_sample: 0,
        }
    }

    /// Forgets the untimed call in progress, which will not be seen to return.
    pub fn abandon_call(&mut self) {
        self.open = None;
    }
}
