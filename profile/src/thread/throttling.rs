//! How a thread leaves calls untimed, and gives them the time that samples find in them. [`crate::throttle`] has the model.

use std::sync::atomic::Ordering;

use popmeter_counters::{monotonic_nanos, thread_cpu_nanos};
use popmeter_metrics::{CallClass, Count};
use popmeter_primitives::{OutOfMemory, keeping_errno};
use popmeter_recording::Operation;

use crate::accounting::path_node::PathNode;
use crate::accounting::pending::PendingTime;
use crate::accounting::totals::NodeMetrics;
use crate::sampler::SampledTime;
use crate::thread::site::EventSite;
use crate::thread::state::{ThreadCore, Visit};
use crate::throttle::sites::{SiteKey, TimedCall};
use crate::throttle::sleeps::COARSE_CLOCK;
use crate::throttle::state::{HAS_UNTIMED_LOCKS, UntimedCall};

/// Of the time that samples have found in a call path, at most this many milliseconds wait for a computation to be taken from.
/// Older time would be taken from a later phase of the run. It counts as an error of the estimate instead.
const LONGEST_BACKLOG: u64 = 50;

/// The monotonic time less the calling thread's CPU time, in nanoseconds.
fn read_off_cpu() -> u64 {
    monotonic_nanos().wrapping_sub(thread_cpu_nanos())
}

fn is_lock(operation: &Operation) -> bool {
    matches!(operation.class, CallClass::Lock | CallClass::Critical)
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
        let path = self.throttle.sites.take_untimed(SiteKey::new(operation, caller, base))?;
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
        let may_throttle = !needs_samples || self.sampler.is_timer_running();
        self.plan_untimed(site.operation(), TimedCall { key, path, cost, may_throttle })
    }

    #[inline(never)]
    fn plan_untimed(&mut self, operation: &Operation, call: TimedCall) -> Result<(), OutOfMemory> {
        let is_throttled = self.throttle.sites.note_timed(call, self.clock.now())?;
        if is_throttled && is_lock(operation) && !HAS_UNTIMED_LOCKS.load(Ordering::Relaxed) {
            HAS_UNTIMED_LOCKS.store(true, Ordering::Relaxed);
        }
        if is_throttled && !self.throttle.off_cpu.has_reading() {
            let reading = self.unexplained_off_cpu(keeping_errno(read_off_cpu));
            self.throttle.off_cpu.note_off_cpu(reading, 0);
        }
        // The real call has yet to begin, and this work must not pass for contention.
        if self.profile.inside {
            self.profile.count_start_as_overhead(self.clock.now().saturating_sub(self.profile.since));
        }
        Ok(())
    }

    /// To be called for each sample of the thread. It was taken at `now` on the monotonic clock, and has advanced the coarse
    /// clock by `coarse_step`. Safe in a signal handler.
    pub(crate) fn estimate_from_sample(&mut self, sample: SampledTime, now: u64, coarse_step: u64) {
        // The thread was running, so this step is no sign that it has slept.
        self.throttle.entered += coarse_step;
        let calls = self.profile.totals.untimed_calls.get();
        let is_same_call = std::mem::replace(&mut self.throttle.calls_at_sample, calls) == calls;
        match self.throttle.open.filter(|_| self.is_computing()) {
            // A free lock does not take from one sample to the next.
            Some(UntimedCall { path, operation, .. }) => {
                self.add_estimate(path, sample.nanos, is_lock(operation) && is_same_call)
            }
            None => {
                let reading = self.unexplained_off_cpu(now.wrapping_sub(sample.cpu_nanos));
                self.throttle.off_cpu.note_off_cpu(reading, 0);
            }
        }
    }

    /// Takes from `off_cpu`, a result of [`read_off_cpu`], all time in which the thread may have slept and that is counted
    /// already: that in timed calls, and that in which it was seen to block. Only differences of the results have a meaning.
    pub(super) fn unexplained_off_cpu(&self, off_cpu: u64) -> u64 {
        let profile = &self.profile;
        let end = if profile.inside { self.clock.now() } else { profile.since };
        let in_timed_calls = end.wrapping_sub(profile.computed).wrapping_sub(profile.totals.untimed_ticks.get());
        off_cpu.wrapping_sub(self.recorder.nanos(in_timed_calls)).wrapping_sub(self.throttle.blocked)
    }

    /// Estimates for how long the thread has slept in an untimed call, during which some thread has been sampled.
    #[cold]
    #[inline(never)]
    fn estimate_sleep(&mut self, path: &'static PathNode, operation: &Operation) {
        let reading = self.unexplained_off_cpu(keeping_errno(read_off_cpu));
        let nanos =
            self.throttle.off_cpu.claim_sleep(COARSE_CLOCK.now().saturating_sub(self.throttle.entered), reading);
        self.add_estimate(path, nanos, is_lock(operation));
    }

    /// `is_wait` says that all of the time is known to be waiting for a lock.
    fn add_estimate(&mut self, path: &'static PathNode, nanos: u64, is_wait: bool) {
        // A gap of a polling loop will count as a part of the poll, with all that is in it.
        if self.polls.is_waiting(&self.profile) {
            return;
        }
        // The number of samples has a Poisson distribution, so each adds the square of its length to the variance.
        let micros = nanos / 1000;
        let period = self.recorder.options.sample_period.map_or(micros, |period| period / 1000);
        self.profile.totals.untimed_variance.add(micros * micros.min(2 * period));
        let (ticks, [contended, all]) = (self.recorder.ticks(nanos), path.acquisitions.get());
        let as_in_timed_calls = (u128::from(ticks) * u128::from(contended) / u128::from(all.max(1))) as u64;
        let waiting = if is_wait { ticks } else { as_in_timed_calls.min(ticks) };
        let longest_backlog = LONGEST_BACKLOG * self.recorder.millisecond;
        self.profile.add_estimate(PendingTime { path, ticks, waiting }, longest_backlog, self.clock.now());
    }
}
