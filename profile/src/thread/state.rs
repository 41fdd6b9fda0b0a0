//! What a thread does on entering and on leaving a measured call.

use popmeter_callpath::Origin;
use popmeter_counters::Clock;
use popmeter_metrics::CallClass;
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{Address, NodeId, Operation, ROOT, Recording};

use crate::accounting::counter_reader::CounterReader;
use crate::accounting::path_node::PathNode;
use crate::accounting::thread_profile::{CallInterval, ThreadProfile};
use crate::accounting::totals::NodeMetrics;
use crate::event_log::LogWriter;
use crate::location::LocationId;
use crate::recorder::process::{Recorder, RegisteredThread};
use crate::sampler::ThreadSampler;
use crate::thread::locator::PathLocator;
use crate::thread::logging::LONG_TICKS;
use crate::thread::region_stack::RegionStack;
use crate::thread::site::EventSite;

/// A thread's own state, lent by [`crate::with_thread`].
pub struct ThreadCore {
    pub(crate) recorder: &'static Recorder,
    pub(crate) clock: Clock,
    /// It needs the processor's own clock, and paths that are trusted.
    has_fast_path: bool,
    pub(crate) profile: ThreadProfile,
    pub(crate) locator: PathLocator,
    /// What paths hang under: the root, or the body of the innermost OpenMP region or task.
    pub(crate) base: &'static PathNode,
    /// The outermost call in progress, while the ledger is inside one. It owns the time: calls made inside it are not
    /// measured.
    pub(crate) open: OpenCall,
    pub(crate) log: LogWriter,
    /// When the call was entered whose callback is in a call that is logged.
    in_callback: Option<u64>,
    /// How many teams and tasks the thread is in. The threading model keeps this up to date. A region can be ended only at
    /// the level at which it was begun.
    pub(crate) nesting_level: usize,
    /// Those that the program has begun and not yet ended.
    pub(crate) regions: RegionStack,
    pub(crate) sampler: &'static ThreadSampler,
    /// The thread's slot outside any team.
    pub(crate) location: LocationId,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct OpenCall {
    return_address: usize,
    /// 0 if the call is known only from a runtime's callback, and so has no frame of popmeter's.
    stack_pointer: usize,
    operation: Option<&'static Operation>,
}

impl OpenCall {
    #[inline(always)]
    pub fn of(site: &EventSite) -> Self {
        let stack_pointer = if site.is_callback() { 0 } else { site.origin.stack_pointer };
        Self { return_address: site.origin.return_address, stack_pointer, operation: Some(site.operation()) }
    }
}

/// A call that was entered.
#[derive(Clone, Copy)]
pub struct Visit {
    path: &'static PathNode,
    stack_pointer: usize,
}

impl Visit {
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
        let is_logging = recorder.logs.lock().is_some();
        Ok(Self {
            recorder,
            clock,
            has_fast_path: matches!(clock, Clock::Cycles) && !recorder.options.check_paths,
            profile,
            locator,
            base,
            open: OpenCall::default(),
            log: LogWriter::new(is_logging, location),
            in_callback: None,
            nesting_level: 0,
            regions: RegionStack::default(),
            sampler,
            location,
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
        self.regions.open.clear();
        self.base = self.profile.path(ROOT, self.location)?;
        Ok(())
    }

    /// To be called on the thread that is to be counted.
    pub(crate) fn open_counters(&mut self) {
        let plan = self.recorder.options.counters;
        self.profile.counter_reader =
            plan.and_then(|plan| Some(Box::new(CounterReader::new(plan.open()?, plan.counters.len(), self.clock))));
    }

    /// Takes their last reading, and gives them back to the system.
    pub fn close_counters(&mut self) {
        self.profile.close_counters(self.clock.now());
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// When the thread entered the call that it is in.
    pub fn entered(&self) -> u64 {
        self.profile.since
    }

    /// Whether the thread is between two measured calls, and its time is its own to count.
    #[inline(always)]
    pub fn is_computing(&self) -> bool {
        !self.profile.inside
    }

    pub fn address_of(&mut self, code: usize) -> Result<Option<Address>, OutOfMemory> {
        self.locator.address_of(code)
    }

    /// Takes the time of `work`, which is popmeter's own, out of the computation.
    pub fn as_overhead<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let began = self.clock.now();
        let result = work();
        self.profile.charge_overhead(self.clock.now().saturating_sub(began));
        result
    }

    /// Finds the path of the call that will start the window. This is slow the first time, so it is done ahead.
    pub fn prepare_start(&mut self, site: &EventSite) -> Result<Visit, OutOfMemory> {
        self.prepare_log();
        Ok(Visit { path: self.locator.locate(site, self.base, &self.regions, &mut self.profile)?, stack_pointer: 0 })
    }

    /// Counts the thread's use of the machine from now on.
    pub fn restart_usage(&self) {
        self.sampler.restart_usage();
    }

    /// Starts the measured window now, and the log with the end of that call.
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

    /// The fast path. It neither allocates nor panics, and changes nothing if it returns `None`.
    #[inline(always)]
    pub(crate) fn try_enter(&mut self, site: &EventSite) -> Option<Visit> {
        if self.profile.inside || !self.has_fast_path {
            return None;
        }
        let path = site.expected(self.base, self.profile.last)?;
        // In this order, the look-up's loads go on while the clock is read.
        self.profile.try_enter(Clock::Cycles.now(), path)?;
        Some(self.note_open_call(site, path))
    }

    /// The same for leaving.
    #[inline(always)]
    pub(crate) fn try_leave(&mut self, visit: Visit) -> Option<CallInterval> {
        if !self.has_fast_path {
            return None;
        }
        let now = Clock::Cycles.now();
        if self.is_in(visit) { self.profile.try_leave(now) } else { None }
    }

    /// `None` for a call made inside another.
    pub fn enter(&mut self, site: &EventSite) -> Result<Option<Visit>, OutOfMemory> {
        if self.is_busy(site)? {
            return Ok(None);
        }
        let now = self.clock.now();
        if !self.regions.open.is_empty()
            && site.origin.stack_pointer != 0
            && self.locator.known(self.profile.last, site, self.base).is_none()
        {
            self.leave_dead_functions(site.origin, now)?;
        }
        let path = self.locator.locate(site, self.base, &self.regions, &mut self.profile)?;
        self.profile.enter(now, path)?;
        Ok(Some(self.note_open_call(site, path)))
    }

    /// Whether the thread's time already belongs to something else. Closes the open call if that is over unseen.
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

    /// Enters a call that a callback of the open call makes. It is logged, but neither timed nor counted.
    /// `None` if it is inside another such call.
    pub fn enter_from_callback(&mut self) -> Option<Visit> {
        let is_nested = self.in_callback.replace(self.profile.since) == Some(self.profile.since);
        (!is_nested).then_some(Visit { path: self.profile.pause_path(), stack_pointer: 0 })
    }

    /// Ends the call in progress, if there is one, as it will not be seen to return.
    pub fn abandon_open_call(&mut self) {
        if self.profile.inside && !self.profile.is_paused() {
            self.profile.totals.abandoned_calls.add(1);
            self.profile.leave(self.clock.now());
        }
    }

    /// The call in progress: what it is, and its return address if the program has made it through popmeter.
    #[inline]
    pub fn open_call(&self) -> Option<(&'static Operation, Option<usize>)> {
        let operation = self.open.operation.filter(|_| self.profile.inside && !self.profile.is_paused())?;
        Some((operation, (self.open.stack_pointer != 0).then_some(self.open.return_address)))
    }

    /// The call in progress, if it is of this class and a runtime's callback has entered it.
    #[inline]
    pub fn open_callback(&self, class: CallClass) -> Option<Visit> {
        matches!(self.open_call(), Some((operation, None)) if operation.class == class)
            .then_some(Visit { path: self.profile.last, stack_pointer: 0 })
    }

    #[inline(always)]
    pub(crate) fn is_in(&self, visit: Visit) -> bool {
        // A coroutine can come back to a call that was given up for lost.
        self.profile.inside
            && std::ptr::eq(self.profile.last, visit.path)
            && self.open.stack_pointer == visit.stack_pointer
    }

    /// Leaves a call that is worth logging only if it was long. It does not panic.
    #[inline(always)]
    pub fn leave(&mut self, visit: Visit) {
        if let Some(CallInterval { node, enter, leave }) = self.end(visit)
            && leave - enter >= LONG_TICKS
        {
            self.log_long(node, enter, leave);
        }
    }

    /// `None` if the call had no time of its own.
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

    /// Leaves an MPI call, and logs it. Of a poll that has found nothing, only the time is kept.
    #[inline(always)]
    pub(crate) fn leave_and_log<const IS_EMPTY_POLL: bool>(&mut self, visit: Visit) {
        #[cold]
        #[inline(never)]
        fn in_full(thread: &mut ThreadCore, visit: Visit, is_empty_poll: bool) {
            let interval = thread.end_in_full(visit);
            if is_empty_poll { thread.log_empty_poll(interval) } else { thread.log_call(interval) }
        }
        match self.try_leave(visit) {
            None => in_full(self, visit, IS_EMPTY_POLL),
            interval if IS_EMPTY_POLL => self.log_empty_poll(interval),
            interval => self.log_call(interval),
        }
    }

    /// The last of the empty polls since the last logged call, and the ticks of all.
    pub fn unlogged_polls(&self) -> (NodeId, u64) {
        (self.log.polls.node, self.log.polls.ticks)
    }

    /// Whether this thread is the one that `tally` was lent to.
    pub fn owns(&self, metrics: &NodeMetrics) -> bool {
        self.profile.owns(metrics)
    }

    /// All threads' totals up to the entry into the call that this thread is in. This thread counts as the master.
    pub fn recording(&self) -> Recording {
        self.recorder.read(self.location, self.profile.since)
    }
}
