//! What a thread does on entering and on leaving a measured call.

use popmeter_callpath::{Origin, OutOfMemory};
use popmeter_counters::Clock;

use crate::ledger::{Ledger, Point};
use crate::locator::Locator;
use crate::{NodeId, Operation, Recorder, Recording, Tally};

/// A thread's own state, lent by [`crate::with_thread`].
pub struct Thread {
    recorder: &'static Recorder,
    clock: Clock,
    ledger: Ledger,
    locator: Locator,
    /// The outermost call in progress. It owns the time: calls made inside it are not measured.
    open: Option<(Origin, &'static Point)>,
    /// Room for a call's private arguments. Take it out while the call runs.
    pub scratch: Vec<u64>,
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
        let ledger = Ledger::new(recorder.open_account()?);
        Ok(Self {
            recorder,
            clock: recorder.options.clock,
            ledger,
            locator: Locator::new(recorder),
            open: None,
            scratch: Vec::new(),
        })
    }

    /// Finds the path of the call that will start the window. This is slow the first time, so it is done ahead.
    pub fn prepare_start(&mut self, origin: Origin, operation: &'static Operation) -> Result<Visit, OutOfMemory> {
        let point = self.locator.locate(origin, operation, &mut self.ledger)?;
        Ok(Visit { point, stack_pointer: origin.stack_pointer })
    }

    /// Starts the measured window now.
    pub fn start_after(&mut self, call: Visit) {
        self.ledger.open(self.recorder.start(), call.point);
    }

    /// `None` for a call made inside another.
    #[inline(always)]
    pub fn enter(&mut self, origin: Origin, operation: &'static Operation) -> Result<Option<Visit>, OutOfMemory> {
        if self.open.is_some() && self.is_nested(origin)? {
            return Ok(None);
        }
        let now = self.clock.now();
        let point = self.locator.locate(origin, operation, &mut self.ledger)?;
        self.ledger.enter(now, point)?;
        self.open = Some((origin, point));
        Ok(Some(Visit { point, stack_pointer: origin.stack_pointer }))
    }

    /// Closes the open call if the program has jumped out of it.
    #[inline(never)]
    fn is_nested(&mut self, origin: Origin) -> Result<bool, OutOfMemory> {
        let Some((outer, _)) = self.open else { return Ok(false) };
        let nested = self.locator.is_inside(origin, outer)?;
        if !nested {
            self.abandon_open_call();
        }
        Ok(nested)
    }

    /// Ends the call in progress, if there is one, as it will not be seen to return.
    pub fn abandon_open_call(&mut self) {
        if let Some((origin, point)) = self.open {
            self.ledger.account.abandoned_calls.add(1);
            self.leave(Visit { point, stack_pointer: origin.stack_pointer });
        }
    }

    #[inline(always)]
    pub fn leave(&mut self, visit: Visit) {
        // A coroutine can come back to a call that was given up for lost.
        if self.open.is_some_and(|(origin, _)| origin.stack_pointer == visit.stack_pointer) {
            self.open = None;
            self.ledger.leave(self.clock.now(), visit.point);
        }
    }

    /// Whether this thread is the one that `tally` was lent to.
    pub fn owns(&self, tally: &Tally) -> bool {
        self.ledger.owns(tally)
    }

    /// All threads' totals up to the entry into the call that this thread is in. This thread counts as the master.
    pub fn recording(&self) -> Recording {
        self.recorder.read(self.ledger.account, self.ledger.since())
    }
}
