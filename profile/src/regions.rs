//! Regions that the program marks itself. Each is a node that later paths hang under.
//!
//! Stopping the measurement is a region too, which reports leave out. So the log goes on, and ranks that stop at
//! different times still match.

use popmeter_callpath::{Origin, OutOfMemory};

use crate::ledger::Point;
use crate::{Class, Count, MAX_REPEATS, Operation, Site, Thread};

pub static STOPPED: Operation = Operation { name: "[measurement off]", class: Class::Stopped };
static AFTER_REGION: Operation = Operation { name: "", class: Class::Mark };

/// Deeper regions are folded into the last.
const MAX_OPEN: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct Region {
    operation: &'static Operation,
    /// Its own node. One that is too deep has that of the region around it.
    point: &'static Point,
    outer: &'static Point,
    /// How many teams and tasks the thread was in.
    level: usize,
    /// How often it has begun again inside itself without getting a node.
    folded: u64,
}

impl Thread {
    fn can_mark(&mut self, site: &Site) -> Result<bool, OutOfMemory> {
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
        if self.can_mark(site)? { self.push_region(site, 1) } else { Ok(()) }
    }

    fn push_region(&mut self, site: &Site, visits: u64) -> Result<(), OutOfMemory> {
        let (operation, level, is_full) = (site.operation(), self.membership.level(), self.regions.len() >= MAX_OPEN);
        let mut same = self.regions.iter_mut().filter(|region| std::ptr::eq(region.operation, operation));
        if let Some(last) = same.nth(MAX_REPEATS - 1) {
            last.folded += 1;
            last.point.tally.add(Count::Visits, visits);
            self.recorder.note_deep_regions();
            return Ok(());
        }
        let (now, outer) = (self.clock.now(), self.base);
        let point = if is_full { outer } else { self.locator.locate(site, outer, &mut self.ledger)? };
        self.regions.try_reserve(1)?;
        self.regions.push(Region { operation, point, outer, level, folded: 0 });
        if is_full {
            self.recorder.note_deep_regions();
            return Ok(());
        }
        point.tally.add(Count::Visits, visits);
        self.base = point;
        self.pass(now, point)
    }

    /// Ends the present stretch of computation at `point`.
    fn pass(&mut self, now: u64, point: &'static Point) -> Result<(), OutOfMemory> {
        self.ledger.switch(now, point, false)?;
        self.log_span(point.node, self.ledger.since, self.ledger.since);
        Ok(())
    }

    fn innermost(&self, operation: &'static Operation) -> Option<usize> {
        let found = self.regions.iter().rposition(|region| std::ptr::eq(region.operation, operation));
        found.filter(|&index| self.regions[index].level == self.membership.level())
    }

    /// Also ends the regions that have begun inside it and are still open.
    pub fn end_region(&mut self, operation: &'static Operation, origin: Origin) -> Result<(), OutOfMemory> {
        if !self.can_mark(&Site::call(operation, origin))? {
            return Ok(());
        }
        let Some(index) = self.innermost(operation) else {
            // Starting what runs already is no mistake.
            let is_stopped = self.regions.iter().any(|region| region.operation.class == Class::Stopped);
            self.ledger.account.repaired_regions.add((operation.class != Class::Stopped || is_stopped).into());
            return Ok(());
        };
        if self.regions[index].folded > 0 {
            self.regions[index].folded -= 1;
            return Ok(());
        }
        let now = self.clock.now();
        self.pass(now, self.base)?;
        self.base = self.regions[index].outer;
        let after = self.locator.locate(&Site::call(&AFTER_REGION, origin), self.base, &mut self.ledger)?;
        self.pass(now, after)?;
        // Stopping and starting need not nest with regions.
        let mut inner = Vec::new();
        inner.try_reserve(self.regions.len() - index - 1)?;
        inner.extend(self.regions.drain(index..).skip(1).map(|region| region.operation));
        for inner in inner {
            match [operation, inner].iter().any(|operation| operation.class == Class::Stopped) {
                true => self.push_region(&Site::direct(inner), 0)?,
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
        while self.regions.pop_if(|region| region.level > level).is_some() {
            self.ledger.account.repaired_regions.add(1);
        }
    }

    /// The outermost first, for a measurement that takes over from this one.
    pub fn open_regions(&self) -> Vec<&'static Operation> {
        self.regions.iter().map(|region| region.operation).collect()
    }
}
