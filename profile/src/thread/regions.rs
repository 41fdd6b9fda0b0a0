//! Regions that the program marks itself. Each is a node that later paths hang under.
//!
//! Stopping the measurement is a region too, which reports leave out. So the log goes on, and ranks that stop at
//! different times still match.

use popmeter_callpath::Origin;
use popmeter_metrics::Count;
use popmeter_primitives::OutOfMemory;
use popmeter_recording::MAX_REPEATS;

use crate::accounting::path_node::PathNode;
use crate::thread::logging::LONG_TICKS;
use crate::thread::region_stack::{OpenRegion, RegionKey};
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;

/// Deeper regions are folded into the last.
const MAX_OPEN: usize = 128;

/// In ticks. For the replay, functions that are shorter on average are part of their caller.
const WORTH_LOGGING_TICKS: u64 = 16 * LONG_TICKS;

pub(crate) fn is_worth_logging(function: &PathNode) -> bool {
    function.inclusive.get()
        >= function.metrics.get(Count::Visits).saturating_sub(1).saturating_mul(WORTH_LOGGING_TICKS)
}

impl ThreadCore {
    #[inline(always)]
    pub(crate) fn prepare_for_region(&mut self, site: &EventSite) -> Result<bool, OutOfMemory> {
        if self.is_busy(site)? {
            return Ok(false);
        }
        if self.profile.is_paused() {
            self.recorder.first_to_mark.get_or_init(|| self.location);
            self.profile.open(self.clock.now(), self.base);
        }
        Ok(true)
    }

    /// Begins what was open elsewhere, directly below the present region.
    pub fn reopen(&mut self, mut key: RegionKey, visits: u64) -> Result<(), OutOfMemory> {
        if let Some(function) = &mut key.function {
            function.since = self.clock.now();
        }
        self.begin_at(&EventSite::direct(key.operation).with_code(key.code()), key, visits)
    }

    pub(crate) fn begin_at(&mut self, site: &EventSite, key: RegionKey, visits: u64) -> Result<(), OutOfMemory> {
        if !self.prepare_for_region(site)? || self.fold_into_open(key, visits) {
            return Ok(());
        }
        let now = self.clock.now();
        let path = self.locator.locate(site, self.base, &self.regions, &mut self.profile)?;
        self.push_region(key, path, visits)?;
        self.continue_at(now, self.base)
    }

    /// Returns whether this is a recursion that gets no node of its own.
    #[inline(always)]
    pub(crate) fn fold_into_open(&mut self, key: RegionKey, visits: u64) -> bool {
        let last = self.regions.open.iter_mut().filter(|region| region.key.is(&key)).nth(MAX_REPEATS - 1);
        let Some(last) = last else { return false };
        last.folded += 1;
        last.path.metrics.add(Count::Visits, visits);
        self.recorder.note_deep_regions();
        true
    }

    #[inline(always)]
    pub(crate) fn push_region(
        &mut self,
        key: RegionKey,
        own: &'static PathNode,
        visits: u64,
    ) -> Result<(), OutOfMemory> {
        let outer = self.base;
        let level = self.nesting_level;
        let is_full = self.regions.open.len() >= MAX_OPEN;
        let function = key.function.filter(|_| !is_full);
        let ceiling = function.map_or_else(|| self.regions.ceiling(outer), |function| function.stack_pointer + 1);
        if is_full {
            self.recorder.note_deep_regions();
        } else {
            self.base = own;
        }
        own.metrics.add(Count::Visits, visits);
        self.regions.open.try_reserve(1)?;
        self.regions.open.push(OpenRegion { key, path: self.base, outer, level, folded: 0, ceiling });
        Ok(())
    }

    /// Ends the present stretch of computation at `point`.
    pub(crate) fn continue_at(&mut self, now: u64, path: &'static PathNode) -> Result<(), OutOfMemory> {
        self.profile.switch(now, path, false)?;
        self.log_span(path.node, self.profile.since, self.profile.since);
        Ok(())
    }

    /// The thread goes on outside the region at `index`. Returns what was open inside it.
    #[inline(always)]
    pub(crate) fn close_regions_from(&mut self, index: usize, now: u64) -> Result<Vec<RegionKey>, OutOfMemory> {
        let end = std::mem::replace(&mut self.base, self.regions.open[index].outer);
        self.profile.switch_through(now, end, self.base, false)?;
        let mut inner = Vec::new();
        inner.try_reserve(self.regions.open.len() - index - 1)?;
        inner.extend(self.regions.open.drain(index..).skip(1).map(|region| region.key));
        Ok(inner)
    }

    /// Ends those whose frames are no longer above `origin`, as after `longjmp` or one of Clang's exceptions.
    #[cold]
    pub(crate) fn leave_dead_functions(&mut self, origin: Origin, now: u64) -> Result<(), OutOfMemory> {
        while let Some((index, function)) = self.regions.innermost_function(self.nesting_level) {
            let is_again = (function.hook, function.stack_pointer) == (origin.return_address, origin.stack_pointer);
            if !is_again && self.locator.may_return_to(origin, function.stack_pointer + 1, function.caller)? {
                break;
            }
            self.leave_functions_from(index, now)?;
        }
        Ok(())
    }

    pub(crate) fn leave_functions_from(&mut self, index: usize, now: u64) -> Result<(), OutOfMemory> {
        let OpenRegion { path, outer, key, .. } = self.regions.open[index];
        let length = now.saturating_sub(key.function.map_or(now, |function| function.since));
        let is_logged = is_worth_logging(path) || length >= WORTH_LOGGING_TICKS;
        path.inclusive.set(path.inclusive.get().saturating_add(length));
        let inner = self.close_regions_from(index, now)?;
        if is_logged {
            self.log_span(path.node, self.profile.since, self.profile.since);
            self.log_span(outer.node, self.profile.since, self.profile.since);
        }
        // A region may begin in one function and end in another.
        for inner in inner {
            if inner.function.is_none() {
                self.reopen(inner, 0)?;
            }
        }
        Ok(())
    }

    /// Forgets the regions of a body or a task that has ended. `level` is the one that the thread goes on at.
    #[inline(always)]
    pub(crate) fn drop_regions_above(&mut self, level: usize) {
        while let Some(region) = self.regions.open.pop_if(|region| region.level > level) {
            self.profile.totals.repaired_regions.add(region.key.function.is_none().into());
        }
    }

    /// The outermost first, for a measurement that takes over from this one.
    pub fn open_regions(&self) -> Vec<RegionKey> {
        self.regions.open.iter().map(|region| region.key).collect()
    }
}
