//! Regions that the program marks itself. Each is a node that later paths hang under.
//!
//! Stopping the measurement is a region too, which reports leave out. So the log goes on, and ranks that stop at
//! different times still match.

use popmeter_callpath::Origin;
use popmeter_metrics::{CallClass, Count};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{MAX_REPEATS, Operation};

use crate::ledger::Point;
use crate::{Site, Thread};

pub static STOPPED: Operation = Operation { name: "[measurement off]", class: CallClass::Stopped };
static AFTER_REGION: Operation = Operation { name: "", class: CallClass::Mark };

/// Deeper regions are folded into the last.
const MAX_OPEN: usize = 128;

/// One visit of an instrumented function.
#[derive(Clone, Copy)]
pub(crate) struct Activation {
    pub code: usize,
    /// The return addresses of its frame and of its hook.
    pub caller: usize,
    pub hook: usize,
    pub stack_pointer: usize,
    pub since: u64,
}

/// What has begun.
#[derive(Clone, Copy)]
pub struct Opened {
    pub(crate) operation: &'static Operation,
    pub(crate) function: Option<Activation>,
}

impl Opened {
    pub fn region(operation: &'static Operation) -> Self {
        Self { operation, function: None }
    }

    fn code(&self) -> usize {
        self.function.map_or(0, |function| function.code)
    }

    fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.operation, other.operation) && self.code() == other.code()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub opened: Opened,
    /// Its own node. One that is too deep has that of the region around it.
    pub point: &'static Point,
    pub outer: &'static Point,
    /// How many teams and tasks the thread was in.
    pub level: usize,
    /// How often it has begun again inside itself without getting a node.
    pub folded: u64,
    ceiling: usize,
}

/// The stack from here up is on the path to `base` already, apart from the frame of the innermost function.
pub(crate) fn ceiling(regions: &[Region], base: &Point) -> usize {
    regions.iter().rfind(|region| std::ptr::eq(region.point, base)).map_or(usize::MAX, |region| region.ceiling)
}

impl Thread {
    #[inline(always)]
    pub(crate) fn can_mark(&mut self, site: &Site) -> Result<bool, OutOfMemory> {
        if self.is_busy(site)? {
            return Ok(false);
        }
        if self.ledger.is_paused() {
            self.recorder.first_marker.get_or_init(|| self.slot);
            self.ledger.open(self.clock.now(), self.base);
        }
        Ok(true)
    }

    /// Does nothing inside a measured call.
    pub fn begin_region(&mut self, site: &Site) -> Result<(), OutOfMemory> {
        self.begin_at(site, Opened::region(site.operation()), 1)
    }

    /// Begins what was open elsewhere, directly below the present region.
    pub fn reopen(&mut self, mut opened: Opened, visits: u64) -> Result<(), OutOfMemory> {
        opened.function.iter_mut().for_each(|function| function.since = self.clock.now());
        self.begin_at(&Site::direct(opened.operation).with_code(opened.code()), opened, visits)
    }

    fn begin_at(&mut self, site: &Site, opened: Opened, visits: u64) -> Result<(), OutOfMemory> {
        if !self.can_mark(site)? || self.fold_into_open(opened, visits) {
            return Ok(());
        }
        let now = self.clock.now();
        let point = self.locator.locate(site, self.base, &self.regions, &mut self.ledger)?;
        self.push_region(opened, point, visits)?;
        self.pass(now, self.base)
    }

    /// Returns whether this is a recursion that gets no node of its own.
    #[inline(always)]
    pub(crate) fn fold_into_open(&mut self, opened: Opened, visits: u64) -> bool {
        let last = self.regions.iter_mut().filter(|region| region.opened.is(&opened)).nth(MAX_REPEATS - 1);
        let Some(last) = last else { return false };
        last.folded += 1;
        last.point.tally.add(Count::Visits, visits);
        self.recorder.note_deep_regions();
        true
    }

    #[inline(always)]
    pub(crate) fn push_region(&mut self, opened: Opened, own: &'static Point, visits: u64) -> Result<(), OutOfMemory> {
        let (outer, level, is_full) = (self.base, self.membership.level(), self.regions.len() >= MAX_OPEN);
        let function = opened.function.filter(|_| !is_full);
        let ceiling = function.map_or_else(|| ceiling(&self.regions, outer), |function| function.stack_pointer + 1);
        if is_full {
            self.recorder.note_deep_regions();
        } else {
            self.base = own;
        }
        own.tally.add(Count::Visits, visits);
        self.regions.try_reserve(1)?;
        self.regions.push(Region { opened, point: self.base, outer, level, folded: 0, ceiling });
        Ok(())
    }

    /// Ends the present stretch of computation at `point`.
    fn pass(&mut self, now: u64, point: &'static Point) -> Result<(), OutOfMemory> {
        self.ledger.switch(now, point, false)?;
        self.log_span(point.node, self.ledger.since, self.ledger.since);
        Ok(())
    }

    fn innermost(&self, operation: &'static Operation) -> Option<usize> {
        let found = self.regions.iter().rposition(|region| std::ptr::eq(region.opened.operation, operation));
        found.filter(|&index| self.regions[index].level == self.membership.level())
    }

    /// The thread goes on outside the region at `index`. Returns what was open inside it.
    #[inline(always)]
    pub(crate) fn close_regions_from(&mut self, index: usize, now: u64) -> Result<Vec<Opened>, OutOfMemory> {
        let end = std::mem::replace(&mut self.base, self.regions[index].outer);
        self.ledger.switch_through(now, end, self.base, false)?;
        let mut inner = Vec::new();
        inner.try_reserve(self.regions.len() - index - 1)?;
        inner.extend(self.regions.drain(index..).skip(1).map(|region| region.opened));
        Ok(inner)
    }

    /// Also ends the regions that have begun inside it and are still open.
    pub fn end_region(&mut self, operation: &'static Operation, origin: Origin) -> Result<(), OutOfMemory> {
        if !self.can_mark(&Site::call(operation, origin))? {
            return Ok(());
        }
        let Some(index) = self.innermost(operation) else {
            // Starting what runs already is no mistake.
            let is_stopped = self.regions.iter().any(|region| region.opened.operation.class == CallClass::Stopped);
            self.ledger.account.repaired_regions.add((operation.class != CallClass::Stopped || is_stopped).into());
            return Ok(());
        };
        if self.regions[index].folded > 0 {
            self.regions[index].folded -= 1;
            return Ok(());
        }
        let (now, last) = (self.clock.now(), self.base);
        let inner = self.close_regions_from(index, now)?;
        self.log_span(last.node, self.ledger.since, self.ledger.since);
        let after =
            self.locator.locate(&Site::call(&AFTER_REGION, origin), self.base, &self.regions, &mut self.ledger)?;
        self.pass(now, after)?;
        // Neither functions nor stopping and starting need nest with regions.
        for inner in inner {
            match [operation, inner.operation].iter().any(|operation| operation.class != CallClass::Region) {
                true => self.reopen(inner, 0)?,
                false => self.ledger.account.repaired_regions.add(1),
            }
        }
        Ok(())
    }

    pub fn stop_measuring(&mut self, origin: Origin) -> Result<(), OutOfMemory> {
        if self.innermost(&STOPPED).is_some() { Ok(()) } else { self.begin_region(&Site::call(&STOPPED, origin)) }
    }

    /// Forgets the regions of a body or a task that has ended. `level` is the one that the thread goes on at.
    #[inline(always)]
    pub(crate) fn drop_regions_above(&mut self, level: usize) {
        while let Some(region) = self.regions.pop_if(|region| region.level > level) {
            self.ledger.account.repaired_regions.add(region.opened.function.is_none().into());
        }
    }

    /// The outermost first, for a measurement that takes over from this one.
    pub fn open_regions(&self) -> Vec<Opened> {
        self.regions.iter().map(|region| region.opened).collect()
    }
}
