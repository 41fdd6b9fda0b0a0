//! What a thread does on entering and on leaving a measured call.

use popmeter_callpath::{Origin, SampleScope};
use popmeter_counters::Clock;
use popmeter_metrics::{CallClass, Count, Paradigm};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{Address, NodeId, Operation, ROOT, Recording};

use crate::accounting::counters::{CounterReader, OwnCounts};
use crate::accounting::path_node::PathNode;
use crate::accounting::thread_profile::{CallInterval, ThreadProfile};
use crate::accounting::totals::NodeMetrics;
use crate::event_log::{LONG_NANOS, LogWriter};
use crate::location::LocationId;
use crate::polls::{EmptyPolls, PollingLimits};
use crate::recorder::process::{Recorder, RegisteredThread};
use crate::sampler::ThreadSampler;
use crate::thread::locator::PathLocator;
use crate::thread::region_stack::RegionStack;
use crate::thread::site::EventSite;
use crate::throttle::state::Throttle;

/// The state of a thread's measurement that all paradigms share.
///
/// The fields are laid out in the order in which they stand here. Those of the fast path come first, and go on into `profile`,
/// so that a call after much computation has few cache lines to fetch.
#[repr(C)]
pub struct ThreadCore {
    pub(crate) clock: Clock,
    /// Whether the fast path may be used. It needs the processor's cycle counter as the clock, call paths that are not
    /// being checked, and a thread that no observer follows.
    has_fast_path: bool,
    /// [`LONG_NANOS`] in ticks.
    pub(crate) long_ticks: u64,
    /// The call path that new ones hang under: the root, or the innermost open region, instrumented function, task or
    /// body of a parallel region.
    pub(crate) base: &'static PathNode,
    /// The outermost call in progress. It is valid only while the profile is inside a call. That call owns the time, so
    /// calls made inside it are not measured.
    pub(crate) open: OpenCall,
    pub(crate) log: LogWriter,
    pub(crate) profile: ThreadProfile,
    pub(crate) recorder: &'static Recorder,
    pub(crate) locator: PathLocator,
    pub(crate) polls: EmptyPolls,
    /// Set while a callback of the open call is making a call that is logged. It holds the tick at which the open call
    /// was entered.
    in_callback: Option<u64>,
    /// The tick at which the thread last began a jump up its stack, by `longjmp` or with an exception.
    jumped_at: u64,
    /// How many teams and tasks the thread is in. The threading model keeps this up to date. A region can be ended only
    /// at the level at which it was begun.
    pub(crate) nesting_level: usize,
    pub(crate) regions: RegionStack,
    pub(crate) sampler: &'static ThreadSampler,
    /// The thread's own location, which it has outside any team.
    pub(crate) location: LocationId,
    /// This is `false` only for a followed thread, until its first call of MPI or OpenMP.
    pub(crate) has_made_calls: bool,
    pub(crate) throttle: Throttle,
}

/// What is needed to tell whether a call is still on the stack.
#[derive(Clone, Copy, Default)]
pub(crate) struct OpenCall {
    return_address: usize,
    /// The caller's stack pointer. It is 0 if the call is known only from a runtime's callback, and so has no frame of
    /// popmeter's.
    stack_pointer: usize,
    pub(super) operation: Option<&'static Operation>,
}

impl OpenCall {
    #[inline(always)]
    pub fn of(site: &EventSite) -> Self {
        let stack_pointer = site.caller_stack_pointer();
        Self { return_address: site.origin.return_address, stack_pointer, operation: Some(site.operation()) }
    }
}

/// A call that the thread has entered. The wrapper keeps this during the real call, and leaves the call with it.
#[derive(Clone, Copy)]
pub struct Visit {
    pub(crate) path: &'static PathNode,
    stack_pointer: usize,
}

impl Visit {
    /// The totals of the call's path, to which the wrapper adds its counts.
    #[inline(always)]
    pub fn metrics(self) -> &'static NodeMetrics {
        self.path.metrics
    }

    pub fn node(self) -> NodeId {
        self.path.node
    }
}

impl ThreadCore {
    pub(crate) fn new(recorder: &'static Recorder) -> Result<Self, OutOfMemory> {
        let RegisteredThread { totals, location, sampler } = recorder.register_thread()?;
        let mut profile = ThreadProfile::new(totals, recorder)?;
        let base = profile.path(ROOT, location)?;
        let locator = PathLocator::new(recorder);
        let clock = recorder.options.clock;
        let limit = recorder.options.overhead_limit;
        let is_logging = recorder.logs.lock().is_some();
        Ok(Self {
            recorder,
            clock,
            has_fast_path: matches!(clock, Clock::Cycles) && !recorder.options.check_paths,
            long_ticks: recorder.ticks(LONG_NANOS),
            profile,
            locator,
            base,
            open: OpenCall::default(),
            log: LogWriter::new(is_logging, location),
            polls: EmptyPolls::new(PollingLimits::new(recorder.millisecond), clock, base),
            in_callback: None,
            jumped_at: 0,
            nesting_level: 0,
            regions: RegionStack::default(),
            sampler,
            location,
            has_made_calls: true,
            throttle: Throttle::new(limit, limit.map_or(0, |_| clock.now()), recorder.millisecond),
        })
    }

    /// Whether the thread is computing, and is neither the process's master nor the first to have forked a team.
    pub(crate) fn is_helper_between_calls(&self) -> bool {
        let is_special =
            [self.recorder.master(), self.recorder.first_to_fork.get().copied()].contains(&Some(self.location));
        !is_special && !self.profile.inside
    }

    /// Prepares the state of a thread that has exited for use by the calling thread.
    pub(crate) fn move_to_this_thread(&mut self) -> Result<(), OutOfMemory> {
        self.locator.move_to_this_thread();
        self.nesting_level = 0;
        self.profile.pause();
        self.polls.interrupt();
        self.throttle.abandon_call();
        self.regions.open.clear();
        self.base = self.profile.path(ROOT, self.location)?;
        Ok(())
    }

    /// Opens the hardware counters. To be called on the thread that they are to count.
    pub(crate) fn open_counters(&mut self) {
        let (options, cost) = (&self.recorder.options, &self.profile.totals.counter_ticks);
        let clock = (self.clock, self.recorder.millisecond);
        self.profile.counter_reader = options.counters.and_then(|plan| {
            Some(Box::new(CounterReader::new(plan.open()?, plan.counters.len(), clock, options.own_counts, cost)))
        });
    }

    /// The least that each event has counted in any computation. After empty ones, those are popmeter's own counts.
    pub fn least_counts(&self) -> OwnCounts {
        self.profile.counter_reader.as_ref().map(|reader| reader.least_counts()).unwrap_or_default()
    }

    /// How much of the stack a sample is to have now.
    pub(crate) fn sample_scope(&self) -> SampleScope {
        SampleScope { ceiling: self.regions.ceiling(self.base), is_in_construct: self.nesting_level > 0 }
    }

    /// Takes a last reading of the hardware counters, and gives them back to the system.
    pub fn close_counters(&mut self) {
        self.profile.close_counters(self.clock.now());
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// The tick at which the thread entered the call that it is in. While it computes, this is the tick at which it
    /// left the last one.
    pub fn entered(&self) -> u64 {
        self.profile.since
    }

    /// Whether the thread is between two measured calls, and its time is its own to count.
    #[inline(always)]
    pub fn is_computing(&self) -> bool {
        !self.profile.inside
    }

    /// Like [`Self::is_computing`], at a call with this `origin`. A call that a jump has left is ended first.
    #[inline(always)]
    pub fn is_computing_at(&mut self, origin: Origin) -> bool {
        if !self.is_computing() && self.has_jumped() {
            self.end_call_if_left(origin.stack_pointer);
        }
        self.is_computing()
    }

    /// Turns an address in this process into a module and an offset.
    pub fn address_of(&mut self, code: usize) -> Result<Option<Address>, OutOfMemory> {
        self.locator.address_of(code)
    }

    /// Runs `work`, which is popmeter's own, and counts its time as overhead instead of computation.
    pub fn as_overhead<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let began = self.clock.now();
        let result = work();
        self.profile.charge_overhead(self.clock.now().saturating_sub(began));
        result
    }

    /// Finds the call path of the init call that will open the window, for [`Self::start_after`]. The first stack walk
    /// is slow, so it is done before the window opens.
    pub fn prepare_start(&mut self, site: &EventSite) -> Result<Visit, OutOfMemory> {
        self.prepare_log();
        Ok(Visit { path: self.locator.locate(site, self.base, &self.regions, &mut self.profile)?, stack_pointer: 0 })
    }

    /// Counts the thread's use of the machine from now on.
    pub fn restart_usage(&self) {
        self.sampler.restart_usage();
    }

    /// Opens the measured window now, as if the init call `call` had just ended. The calling thread becomes the master.
    pub fn start_after(&mut self, call: Visit) {
        self.recorder.init_caller.get_or_init(|| self.location);
        self.profile.open(self.recorder.start(), call.path);
        self.log_span(call.node(), self.profile.since, self.profile.since);
    }

    #[inline(always)]
    pub(crate) fn note_open_call(&mut self, site: &EventSite, path: &'static PathNode) -> Visit {
        self.open = OpenCall::of(site);
        Visit { path, stack_pointer: self.open.stack_pointer }
    }

    /// The fast path of [`Self::enter`], for a call that follows the same call as the last time. It neither allocates
    /// nor panics, and changes nothing if it returns `None`.
    #[inline(always)]
    pub(crate) fn try_enter(&mut self, site: &EventSite) -> Option<Visit> {
        if self.profile.inside || !self.has_fast_path {
            return None;
        }
        let path = site.expected(self.base, self.profile.last)?;
        // The clock is read after the look-up, so that the processor overlaps the two.
        self.profile.try_enter(Clock::Cycles.now(), path)?;
        Some(self.note_open_call(site, path))
    }

    /// The fast path of leaving a call. It neither allocates nor panics, and changes nothing if it returns `None`.
    #[inline(always)]
    pub(crate) fn try_leave(&mut self, visit: Visit) -> Option<CallInterval> {
        if !self.has_fast_path {
            return None;
        }
        let now = Clock::Cycles.now();
        if self.is_in(visit) { self.profile.try_leave(now) } else { None }
    }

    /// Enters a call. Returns `None` if it is not measured, because the thread's time belongs to something else.
    pub fn enter(&mut self, site: &EventSite) -> Result<Option<Visit>, OutOfMemory> {
        if self.is_busy(site)? {
            return Ok(None);
        }
        // A reading of the counters belongs to the call. In the gap between two polls it would pass for work.
        let suspended_at = self.profile.counter_reader.as_ref().and_then(|reader| reader.suspended_at());
        let now = suspended_at.unwrap_or_else(|| self.clock.now());
        let (path, unwinding) = match self.locator.known(self.profile.last, site, self.base) {
            Some(path) => (path, 0),
            None => self.find_new_path(site, now)?,
        };
        self.start_observer_if_master();
        self.enter_path(now, path, unwinding)?;
        if !self.has_made_calls {
            self.note_first_call()?;
        }
        Ok(Some(self.note_open_call(site, path)))
    }

    /// Has the recorder's observer follow this thread, if there is one and this is the master.
    pub(crate) fn start_observer_if_master(&mut self) {
        if let Some(&observer) = self.recorder.master_observer.get()
            && self.profile.observer.is_none()
            && self.recorder.master() == Some(self.location)
        {
            self.has_fast_path = false;
            self.profile.observer = Some(observer);
            self.profile.tell_observer();
        }
    }

    /// Whether the thread's time already belongs to an outer call, or to a closing barrier that its team's master
    /// counts. If the program has left the outer call unseen, as by `longjmp`, that call is closed here.
    #[inline(always)]
    pub(crate) fn is_busy(&mut self, site: &EventSite) -> Result<bool, OutOfMemory> {
        if !self.profile.inside {
            return Ok(false);
        }
        if self.profile.is_paused() {
            return Ok(self.nesting_level > 0);
        }
        if site.is_callback() || site.origin.stack_pointer == 0 {
            return Ok(true);
        }
        let OpenCall { return_address, stack_pointer, .. } = self.open;
        let nested = self.locator.is_inside(site.origin, Origin { return_address, stack_pointer, registers: 0 })?;
        if !nested {
            self.abandon_open_call();
        }
        Ok(nested)
    }

    /// Enters a call that is made by a callback of the open call. It is logged, but neither timed nor counted. Returns
    /// `None` if it is made inside another such call.
    pub fn enter_from_callback(&mut self) -> Option<Visit> {
        let is_nested = self.in_callback.replace(self.profile.since) == Some(self.profile.since);
        (!is_nested).then_some(Visit { path: self.profile.pause_path(), stack_pointer: 0 })
    }

    /// Ends the call in progress, if there is one, as it will not be seen to return. If a jump out of it was seen, the
    /// call ends there. Otherwise it ends now, and the report says that its end is uncertain.
    pub fn abandon_open_call(&mut self) {
        if self.profile.inside && !self.profile.is_paused() {
            let end = if self.has_jumped() { self.jumped_at } else { self.clock.now() };
            self.profile.totals.abandoned_calls.add((!self.has_jumped()).into());
            self.profile.leave(end);
            self.polls.interrupt();
        }
    }

    pub(crate) fn note_jump(&mut self) {
        self.polls.note_jump();
        self.throttle.abandon_call();
        if self.profile.inside {
            self.jumped_at = self.clock.now();
        }
    }

    /// Whether the thread has made a jump since it entered the call in progress, and so may have left that.
    pub(crate) fn has_jumped(&self) -> bool {
        self.jumped_at > self.profile.since
    }

    /// Ends the call in progress if the thread has left it unseen. `stack_pointer` is the thread's present one. This
    /// does not unwind, so it is safe in a signal handler, but it misses some calls that [`Self::is_busy`] would find.
    #[cold]
    pub fn end_call_if_left(&mut self, stack_pointer: usize) {
        // An OpenMP construct can stay open after the call that has begun it has returned.
        let is_plain_call =
            self.open_operation().is_some_and(|operation| operation.class.paradigm() != Paradigm::OpenMp);
        let OpenCall { return_address, stack_pointer: outer, .. } = self.open;
        if is_plain_call
            && self.locator.has_left(Origin { return_address, stack_pointer: outer, registers: 0 }, stack_pointer)
        {
            self.abandon_open_call();
        }
    }

    /// The operation of the call in progress, if there is one.
    #[inline(always)]
    pub(crate) fn open_operation(&self) -> Option<&'static Operation> {
        self.open.operation.filter(|_| self.profile.inside && !self.profile.is_paused())
    }

    /// The operation of the call in progress, with its return address unless it is known only from a runtime's
    /// callback.
    #[inline]
    pub fn open_call(&self) -> Option<(&'static Operation, Option<usize>)> {
        let operation = self.open_operation()?;
        Some((operation, (self.open.stack_pointer != 0).then_some(self.open.return_address)))
    }

    /// The call in progress, if it is of this class and a runtime's callback has entered it.
    #[inline]
    pub fn open_callback(&self, class: CallClass) -> Option<Visit> {
        matches!(self.open_call(), Some((operation, None)) if operation.class == class)
            .then_some(Visit { path: self.profile.last, stack_pointer: 0 })
    }

    /// Whether `visit` is still the call in progress.
    #[inline(always)]
    pub(crate) fn is_in(&self, visit: Visit) -> bool {
        // A coroutine can return from a call that was abandoned when the thread switched to another stack.
        self.profile.inside
            && std::ptr::eq(self.profile.last, visit.path)
            && self.open.stack_pointer == visit.stack_pointer
    }

    /// Leaves a call, and logs it only if it was long. This does not panic.
    #[inline(always)]
    pub fn leave(&mut self, visit: Visit) {
        if let Some(CallInterval { node, enter, leave }) = self.end(visit)
            && leave - enter >= self.long_ticks
        {
            self.log_long(node, enter, leave);
        }
    }

    /// Leaves a call without logging it. Returns `None` if it had no time of its own, because it was abandoned or made
    /// from a callback.
    #[inline(always)]
    pub(crate) fn end(&mut self, visit: Visit) -> Option<CallInterval> {
        self.try_leave(visit).or_else(|| self.end_in_full(visit))
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn end_in_full(&mut self, visit: Visit) -> Option<CallInterval> {
        if !self.is_in(visit) {
            self.in_callback = None;
            return None;
        }
        Some(self.profile.leave(self.clock.now()))
    }

    /// Leaves a call that is always logged, as MPI's are. A poll that has found nothing is only added up.
    #[inline(always)]
    pub(crate) fn leave_and_log<const IS_EMPTY_POLL: bool>(&mut self, visit: Visit) {
        #[cold]
        #[inline(never)]
        fn in_full(thread: &mut ThreadCore, visit: Visit, is_empty_poll: bool) {
            match thread.end_in_full(visit) {
                Some(poll) if is_empty_poll => {
                    thread.polls.add(&mut thread.profile, poll);
                    // The hardware counters may be read after the poll, which must not pass for work.
                    if thread.profile.counter_reader.is_some() {
                        thread.profile.resume_counting();
                        thread.polls.excuse_own_work();
                    }
                }
                None if is_empty_poll => visit.metrics().add(Count::EmptyPolls, 1),
                interval => thread.log_call(interval),
            }
        }
        match self.try_leave(visit) {
            None => in_full(self, visit, IS_EMPTY_POLL),
            Some(poll) if IS_EMPTY_POLL => self.polls.add(&mut self.profile, poll),
            interval => self.log_call(interval),
        }
    }

    /// The empty polls that are not in the log yet: the call path of the last, and the ticks of all.
    pub fn unlogged_polls(&self) -> (NodeId, u64) {
        self.polls.sum()
    }

    /// Whether `metrics` belong to this thread, which may then add to them.
    pub fn owns(&self, metrics: &NodeMetrics) -> bool {
        self.profile.owns(metrics)
    }

    /// Reads the totals of all threads, up to the entry into the call that this thread is in. This thread counts as the
    /// master.
    pub fn recording(&self) -> Recording {
        self.recorder.read(self.location, self.profile.since)
    }
}
