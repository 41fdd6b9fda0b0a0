//! What a thread does on entering and on leaving a measured call.

use popmeter_callpath::Origin;
use popmeter_counters::Clock;
use popmeter_metrics::CallClass;
use popmeter_primitives::{FastMap, OutOfMemory};
use popmeter_recording::{NodeId, Operation, ROOT, Recording};

use crate::account::Slot;
use crate::closing::Joined;
use crate::ledger::{Ledger, Point, Stay};
use crate::locator::Locator;
use crate::log::{LONG, Writer};
use crate::meter::Meter;
use crate::observation::Observation;
use crate::regions::Region;
use crate::team::Membership;
use crate::{Recorder, Site, Tally};

/// A thread's own state, lent by [`crate::with_thread`].
pub struct Thread {
    pub(crate) recorder: &'static Recorder,
    pub(crate) clock: Clock,
    /// It needs the processor's own clock, and paths that are trusted.
    has_fast_path: bool,
    pub(crate) ledger: Ledger,
    pub(crate) locator: Locator,
    /// What paths hang under: the root, or the body of the innermost OpenMP region or task.
    pub(crate) base: &'static Point,
    /// The outermost call in progress, while the ledger is inside one. It owns the time: calls made inside it are not
    /// measured.
    pub(crate) open: Open,
    pub(crate) log: Writer,
    /// When the call was entered whose callback is in a call that is logged.
    in_callback: Option<u64>,
    pub(crate) membership: Membership,
    /// Those that the program has begun and not yet ended.
    pub(crate) regions: Vec<Region>,
    pub(crate) observation: &'static Observation,
    /// Outermost regions that are not settled yet.
    pub(crate) joined: Vec<Joined>,
    /// The thread's slot outside any team.
    pub(crate) slot: Slot,
    /// Room for a call's private arguments. Take it out while the call runs.
    pub scratch: Vec<u64>,
    /// Ranks in the world, by a communicator's id and a rank in it.
    pub world_ranks: FastMap<(u64, u32), Option<u32>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Open {
    return_address: usize,
    /// 0 if the call is known only from a runtime's callback, and so has no frame of popmeter's.
    stack_pointer: usize,
    operation: Option<&'static Operation>,
}

impl Open {
    #[inline(always)]
    pub fn of(site: &Site) -> Self {
        let stack_pointer = if site.is_callback() { 0 } else { site.origin.stack_pointer };
        Self { return_address: site.origin.return_address, stack_pointer, operation: Some(site.operation()) }
    }
}

/// A call that was entered.
#[derive(Clone, Copy)]
pub struct Visit {
    point: &'static Point,
    stack_pointer: usize,
}

impl Visit {
    #[inline(always)]
    pub fn tally(self) -> &'static Tally {
        self.point.tally
    }

    pub fn node(self) -> NodeId {
        self.point.node
    }
}

impl Thread {
    pub(crate) fn new(recorder: &'static Recorder) -> Result<Self, OutOfMemory> {
        let (account, slot, observation) = recorder.open_account()?;
        let mut ledger = Ledger::new(account, recorder)?;
        let (base, locator) = (ledger.point(ROOT, slot)?, Locator::new(recorder));
        let (open, in_callback, membership, regions, joined, scratch, world_ranks) = Default::default();
        let (clock, log) = (recorder.options.clock, Writer::new(recorder.logs.lock().is_some(), slot));
        Ok(Self {
            recorder,
            clock,
            has_fast_path: matches!(clock, Clock::Cycles) && !recorder.options.check_paths,
            ledger,
            locator,
            base,
            open,
            log,
            in_callback,
            membership,
            regions,
            observation,
            joined,
            slot,
            scratch,
            world_ranks,
        })
    }

    pub(crate) fn is_helper_between_calls(&self) -> bool {
        let is_special = [self.recorder.master(), self.recorder.first_forker.get().copied()].contains(&Some(self.slot));
        !is_special && !self.ledger.inside && !self.membership.is_in_team()
    }

    pub(crate) fn move_to_this_thread(&mut self) -> Result<(), OutOfMemory> {
        self.locator.move_to_this_thread();
        self.membership.clear();
        self.ledger.pause();
        self.regions.clear();
        self.base = self.ledger.point(ROOT, self.slot)?;
        Ok(())
    }

    /// To be called on the thread that is to be counted.
    pub(crate) fn open_counters(&mut self) {
        let plan = self.recorder.options.counters;
        self.ledger.meter =
            plan.and_then(|plan| Some(Box::new(Meter::new(plan.open()?, plan.counters.len(), self.clock))));
    }

    /// Takes their last reading, and gives them back to the system.
    pub fn close_counters(&mut self) {
        self.ledger.close_meter(self.clock.now());
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// When the thread entered the call that it is in.
    pub fn entered(&self) -> u64 {
        self.ledger.since
    }

    /// Finds the path of the call that will start the window. This is slow the first time, so it is done ahead.
    pub fn prepare_start(&mut self, site: &Site) -> Result<Visit, OutOfMemory> {
        self.prepare_log();
        Ok(Visit { point: self.locator.locate(site, self.base, &self.regions, &mut self.ledger)?, stack_pointer: 0 })
    }

    /// Counts the thread's use of the machine from now on.
    pub fn restart_usage(&self) {
        self.observation.restart_usage();
    }

    /// Starts the measured window now, and the log with the end of that call.
    pub fn start_after(&mut self, call: Visit) {
        self.recorder.starter.get_or_init(|| self.slot);
        self.ledger.open(self.recorder.start(), call.point);
        self.log_span(call.node(), self.ledger.since, self.ledger.since);
    }

    #[inline(always)]
    pub(crate) fn opened(&mut self, site: &Site, point: &'static Point) -> Visit {
        self.open = Open::of(site);
        Visit { point, stack_pointer: self.open.stack_pointer }
    }

    /// The fast path. It neither allocates nor panics, and changes nothing if it returns `None`.
    #[inline(always)]
    pub(crate) fn try_enter(&mut self, site: &Site) -> Option<Visit> {
        (!self.ledger.inside && self.has_fast_path).then_some(())?;
        let point = site.expected(self.base, self.ledger.last)?;
        // In this order, the look-up's loads go on while the clock is read.
        self.ledger.try_enter(Clock::Cycles.now(), point).map(|()| self.opened(site, point))
    }

    /// The same for leaving.
    #[inline(always)]
    pub(crate) fn try_leave(&mut self, visit: Visit) -> Option<Stay> {
        let now = self.has_fast_path.then(|| Clock::Cycles.now())?;
        if self.is_in(visit) { self.ledger.try_leave(now) } else { None }
    }

    /// `None` for a call made inside another.
    pub fn enter(&mut self, site: &Site) -> Result<Option<Visit>, OutOfMemory> {
        if self.is_busy(site)? {
            return Ok(None);
        }
        let now = self.clock.now();
        if !self.regions.is_empty()
            && site.origin.stack_pointer != 0
            && self.locator.known(self.ledger.last, site, self.base).is_none()
        {
            self.leave_dead_functions(site.origin, now)?;
        }
        let point = self.locator.locate(site, self.base, &self.regions, &mut self.ledger)?;
        self.ledger.enter(now, point)?;
        Ok(Some(self.opened(site, point)))
    }

    /// Whether the thread's time already belongs to something else. Closes the open call if that is over unseen.
    #[inline(always)]
    pub(crate) fn is_busy(&mut self, site: &Site) -> Result<bool, OutOfMemory> {
        if !self.ledger.inside {
            return Ok(false);
        }
        if self.ledger.is_paused() {
            return Ok(self.membership.is_in_team());
        }
        if site.is_callback() || site.origin.stack_pointer == 0 {
            return Ok(true);
        }
        let Open { return_address, stack_pointer, .. } = self.open;
        let nested = self.locator.is_inside(site.origin, Origin { return_address, stack_pointer, registers: 0 })?;
        if !nested {
            self.abandon_open_call();
        }
        Ok(nested)
    }

    /// Enters a call that a callback of the open call makes. It is logged, but neither timed nor counted.
    /// `None` if it is inside another such call.
    pub fn enter_from_callback(&mut self) -> Option<Visit> {
        let is_nested = self.in_callback.replace(self.ledger.since) == Some(self.ledger.since);
        (!is_nested).then_some(Visit { point: self.ledger.pause_point(), stack_pointer: 0 })
    }

    /// Ends the call in progress, if there is one, as it will not be seen to return.
    pub fn abandon_open_call(&mut self) {
        if self.ledger.inside && !self.ledger.is_paused() {
            self.ledger.account.abandoned_calls.add(1);
            self.ledger.leave(self.clock.now());
        }
    }

    /// The call in progress: what it is, and its return address if the program has made it through popmeter.
    #[inline]
    pub fn open_call(&self) -> Option<(&'static Operation, Option<usize>)> {
        let operation = self.open.operation.filter(|_| self.ledger.inside && !self.ledger.is_paused())?;
        Some((operation, (self.open.stack_pointer != 0).then_some(self.open.return_address)))
    }

    /// The call in progress, if it is of this class and a runtime's callback has entered it.
    #[inline]
    pub fn open_callback(&self, class: CallClass) -> Option<Visit> {
        matches!(self.open_call(), Some((operation, None)) if operation.class == class)
            .then_some(Visit { point: self.ledger.last, stack_pointer: 0 })
    }

    #[inline(always)]
    pub(crate) fn is_in(&self, visit: Visit) -> bool {
        // A coroutine can come back to a call that was given up for lost.
        self.ledger.inside
            && std::ptr::eq(self.ledger.last, visit.point)
            && self.open.stack_pointer == visit.stack_pointer
    }

    /// Leaves a call that is worth logging only if it was long. It does not panic.
    #[inline(always)]
    pub fn leave(&mut self, visit: Visit) {
        if let Some(Stay { node, enter, leave }) = self.end(visit)
            && leave - enter >= LONG
        {
            self.log_long(node, enter, leave);
        }
    }

    /// `None` if the call had no time of its own.
    #[inline(always)]
    pub(crate) fn end(&mut self, visit: Visit) -> Option<Stay> {
        self.try_leave(visit).or_else(|| self.end_in_full(visit))
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn end_in_full(&mut self, visit: Visit) -> Option<Stay> {
        if !self.is_in(visit) {
            self.in_callback = None;
            return None;
        }
        Some(self.ledger.leave(self.clock.now()))
    }

    /// Leaves an MPI call, and logs it. Of a poll that has found nothing, only the time is kept.
    #[inline(always)]
    pub(crate) fn leave_and_log<const IS_EMPTY_POLL: bool>(&mut self, visit: Visit) {
        #[cold]
        #[inline(never)]
        fn in_full(thread: &mut Thread, visit: Visit, is_empty_poll: bool) {
            let stay = thread.end_in_full(visit);
            if is_empty_poll { thread.log_empty_poll(stay) } else { thread.log_call(stay) }
        }
        match self.try_leave(visit) {
            None => in_full(self, visit, IS_EMPTY_POLL),
            stay if IS_EMPTY_POLL => self.log_empty_poll(stay),
            stay => self.log_call(stay),
        }
    }

    /// The last of the empty polls since the last logged call, and the ticks of all.
    pub fn unlogged_polls(&self) -> (NodeId, u64) {
        self.log.polls
    }

    /// Whether this thread is the one that `tally` was lent to.
    pub fn owns(&self, tally: &Tally) -> bool {
        self.ledger.owns(tally)
    }

    /// All threads' totals up to the entry into the call that this thread is in. This thread counts as the master.
    pub fn recording(&self) -> Recording {
        self.recorder.read(self.slot, self.ledger.since)
    }
}
