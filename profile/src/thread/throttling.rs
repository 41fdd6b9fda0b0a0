//! How a thread leaves calls untimed, and gives them the time that samples find in them. [`crate::throttle`] has the model.

use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_counters::{monotonic_nanos, thread_cpu_nanos};
use popmeter_metrics::{CallClass, Count};
use popmeter_primitives::{OutOfMemory, keeping_errno};
use popmeter_recording::Operation;

use crate::accounting::path_node::PathNode;
use crate::accounting::pending::PendingTime;
use crate::accounting::totals::NodeMetrics;
use crate::recorder::process::Recorder;
use crate::thread::site::EventSite;
use crate::thread::state::{ThreadCore, Visit};
use crate::throttle::budget::CostBudget;
use crate::throttle::sites::{SiteKey, ThrottledSites, TimedCall};
use crate::throttle::sleeps::{COARSE_CLOCK, OffCpuTime};

/// The milliseconds that a thread may spend on timing calls which can be throttled, besides its share of the time.
const TIMING_ALLOWANCE: u64 = 5;
/// The same for finding new call paths, which most programs do only while they start.
const UNWINDING_ALLOWANCE: u64 = 250;

/// Set once any thread has left a call for a lock untimed. The times at which locks are released are then unknown.
pub(crate) static HAS_UNTIMED_LOCKS: AtomicBool = AtomicBool::new(false);

fn is_lock(operation: &Operation) -> bool {
    matches!(operation.class, CallClass::Lock | CallClass::Critical)
}

/// The untimed call that a thread is in.
#[derive(Clone, Copy)]
pub(crate) struct UntimedCall {
    path: &'static PathNode,
    operation: &'static Operation,
    return_address: usize,
    /// The caller's stack pointer. It is 0 if the call is known only from a runtime's callback.
    stack_pointer: usize,
}

pub(crate) struct Throttle {
    sites: ThrottledSites,
    open: Option<UntimedCall>,
    /// What the coarse clock read when the thread came into `open`.
    entered: u64,
    /// The ticks that timing a call costs if its call path is cached.
    call_cost: u64,
    /// The ticks that finding the last new call path has taken, until they are counted as the cost of a call.
    pub(super) last_unwinding: u64,
    pub(super) unwinding_budget: CostBudget,
    off_cpu: OffCpuTime,
    /// The number of untimed calls that the thread had made at its last sample.
    calls_at_sample: u64,
}

impl Throttle {
    pub fn new(recorder: &Recorder) -> Self {
        let limit = recorder.options.overhead_limit;
        let now = limit.map_or(0, |_| recorder.options.clock.now());
        let budget = |milliseconds| CostBudget::new(limit, now, milliseconds * recorder.millisecond);
        Self {
            sites: ThrottledSites::new(budget(TIMING_ALLOWANCE)),
            open: None,
            entered: 0,
            call_cost: limit.map_or(0, |limit| recorder.ticks(limit.nanos_per_call)),
            last_unwinding: 0,
            unwinding_budget: budget(UNWINDING_ALLOWANCE),
            off_cpu: OffCpuTime::default(),
            calls_at_sample: 0,
        }
    }

    /// Forgets the untimed call in progress, which will not be seen to return.
    pub fn abandon_call(&mut self) {
        self.open = None;
    }
}

impl ThreadCore {
    /// If the thread is in no call, and this call or task under `base` is to go untimed, counts its visit and returns its
    /// call path. It neither allocates nor panics.
    #[inline(always)]
    pub(crate) fn count_untimed(
        &mut self,
        operation: &'static Operation,
        caller: usize,
        base: &PathNode,
    ) -> Option<&'static PathNode> {
        if self.profile.inside || self.throttle.open.is_some() {
            return None;
        }
        let path = self.throttle.sites.take_untimed(|| SiteKey::new(operation, caller, base))?;
        path.metrics.add(Count::Visits, 1);
        self.profile.totals.untimed_calls.add(1);
        Some(path)
    }

    /// Like [`Self::count_untimed`], for a call whose time is to be estimated. [`Self::leave_untimed`] must follow.
    #[inline(always)]
    pub(crate) fn enter_untimed(&mut self, site: &EventSite) -> Option<&'static NodeMetrics> {
        let operation = site.operation();
        let path = self.count_untimed(operation, site.caller(), self.base)?;
        let (return_address, stack_pointer) = (site.origin.return_address, site.caller_stack_pointer());
        self.resume_untimed(Some(UntimedCall { path, operation, return_address, stack_pointer }));
        Some(path.metrics)
    }

    /// Leaves the untimed call in progress, if it was made with this `stack_pointer`. It may be another: LLVM's runtime ends a
    /// part of an untied task inside that task's last call. This keeps `errno`.
    #[inline(always)]
    pub(crate) fn leave_untimed(&mut self, stack_pointer: usize) {
        if self.throttle.open.is_some_and(|call| call.stack_pointer == stack_pointer) {
            self.interrupt_untimed();
        }
    }

    /// Leaves any untimed call in progress, for a task that gives the result to [`Self::resume_untimed`] at its end.
    #[inline(always)]
    pub(crate) fn interrupt_untimed(&mut self) -> Option<UntimedCall> {
        let call = self.throttle.open.take()?;
        if COARSE_CLOCK.now() != self.throttle.entered {
            self.estimate_sleep(call.path, call.operation);
        }
        Some(call)
    }

    #[inline(always)]
    pub(crate) fn resume_untimed(&mut self, call: Option<UntimedCall>) {
        self.throttle.entered = COARSE_CLOCK.now();
        self.throttle.open = call;
    }

    /// Like [`Self::open_call`], for an untimed call.
    #[inline(always)]
    pub fn untimed_call(&self) -> Option<(&'static Operation, Option<usize>)> {
        let call = self.throttle.open.as_ref()?;
        Some((call.operation, (call.stack_pointer != 0).then_some(call.return_address)))
    }

    /// Notes the cost of a call that could have gone untimed, and that the thread has entered as `visit`.
    #[inline(always)]
    pub fn note_timed(&mut self, site: &EventSite, visit: Visit) -> Result<(), OutOfMemory> {
        self.note_located(site, self.base, visit.path, true)
    }

    /// Like [`Self::note_timed`], for any event under `base` whose call path has been found. If its time would have to be
    /// estimated, it can go untimed only on a thread that takes samples.
    #[inline(always)]
    pub(crate) fn note_located(
        &mut self,
        site: &EventSite,
        base: &PathNode,
        path: &'static PathNode,
        needs_samples: bool,
    ) -> Result<(), OutOfMemory> {
        let cost = self.throttle.call_cost + std::mem::take(&mut self.throttle.last_unwinding);
        self.throttle.sites.budget.spend(cost);
        if !self.throttle.sites.is_active() {
            return Ok(());
        }
        let key = SiteKey::new(site.operation(), site.caller(), base);
        let may_throttle = !needs_samples || self.sampler.is_sampling();
        self.plan_untimed(site.operation(), TimedCall { key, path, cost, may_throttle })
    }

    #[inline(never)]
    fn plan_untimed(&mut self, operation: &Operation, call: TimedCall) -> Result<(), OutOfMemory> {
        let is_throttled = self.throttle.sites.note_timed(call, self.clock.now())?;
        if is_throttled && is_lock(operation) && !HAS_UNTIMED_LOCKS.load(Ordering::Relaxed) {
            HAS_UNTIMED_LOCKS.store(true, Ordering::Relaxed);
        }
        // The real call has yet to begin, and this work must not pass for contention.
        if self.profile.inside {
            self.profile.count_start_as_overhead(self.clock.now().saturating_sub(self.profile.since));
        }
        Ok(())
    }

    /// To be called for each sample, which stands for `nanos` of the thread's CPU time. Safe in a signal handler.
    pub(crate) fn estimate_from_sample(&mut self, nanos: u64, off_cpu: u64) {
        let calls = self.profile.totals.untimed_calls.get();
        let is_same_call = std::mem::replace(&mut self.throttle.calls_at_sample, calls) == calls;
        match self.throttle.open.filter(|_| self.is_computing()) {
            // A free lock does not take from one sample to the next.
            Some(UntimedCall { path, operation, .. }) => {
                self.add_estimate(path, nanos, is_lock(operation) && is_same_call)
            }
            None => self.throttle.off_cpu.note_off_cpu(off_cpu, 0),
        }
    }

    /// Estimates for how long the thread has slept in an untimed call, during which some thread has been sampled.
    #[cold]
    #[inline(never)]
    fn estimate_sleep(&mut self, path: &'static PathNode, operation: &Operation) {
        let off_cpu = keeping_errno(|| monotonic_nanos().saturating_sub(thread_cpu_nanos()));
        let nanos = self.throttle.off_cpu.claim_sleep(COARSE_CLOCK.now() - self.throttle.entered, off_cpu);
        self.add_estimate(path, nanos, is_lock(operation));
    }

    /// `is_wait` says that all of the time is known to be waiting for a lock.
    fn add_estimate(&mut self, path: &'static PathNode, nanos: u64, is_wait: bool) {
        // The number of samples has a Poisson distribution, so each adds the square of its length to the variance.
        let micros = nanos / 1000;
        let period = self.recorder.options.sample_period.map_or(micros, |period| period / 1000);
        self.profile.totals.untimed_variance.add(micros * micros.min(2 * period));
        let (ticks, [contended, all]) = (self.recorder.ticks(nanos), path.acquisitions.get());
        let as_in_timed_calls = (u128::from(ticks) * u128::from(contended) / u128::from(all.max(1))) as u64;
        let waiting = if is_wait { ticks } else { as_in_timed_calls.min(ticks) };
        self.profile.add_estimate(PendingTime { path, ticks, waiting }, self.clock.now());
    }
}
