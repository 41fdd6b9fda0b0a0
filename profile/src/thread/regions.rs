//! Opens and closes regions and instrumented functions on a thread's stack of them.
//!
//! While one is open, it is the thread's base, under which all call paths hang. Any paradigm's call may find that a
//! function has been left unseen, and then closes it here.

use std::sync::atomic::Ordering;

use popmeter_callpath::Origin;
use popmeter_metrics::{CallClass, Count};
use popmeter_primitives::{OutOfMemory, reserve_on_own_stack, try_on_own_stack};
use popmeter_recording::{MAX_REPEATS, Operation};

use crate::accounting::path_node::PathNode;
use crate::thread::region_stack::{OpenRegion, RegionKey};
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;

/// Regions that are nested deeper than this get no call path of their own, and count as part of the region around them.
const MAX_OPEN: usize = 128;

/// For the replay, a function is a part of its caller if it takes on average less than this many times the length from
/// which a call counts as long.
const WORTH_LOGGING: u64 = 16;

impl ThreadCore {
    /// Whether the earlier visits of a function were long enough, on average, for the event log to show it.
    pub(crate) fn is_worth_logging(&self, function: &PathNode) -> bool {
        let earlier = function.metrics.get(Count::Visits).saturating_sub(1);
        function.inclusive.get() >= earlier.saturating_mul(WORTH_LOGGING * self.long_ticks)
    }

    /// Returns whether a region may begin or end now, which it may not inside a measured call. If the thread's time is
    /// not being counted yet, that starts here.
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

    /// Begins a region that was open elsewhere, directly under the thread's base, and adds `visits` to its count.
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
        self.note_stop(key.operation, true);
        self.continue_at(now, self.base)
    }

    /// If `operation` is the region in which the measurement is stopped, and this is the master, tells the other threads.
    pub(crate) fn note_stop(&self, operation: &Operation, is_stopped: bool) {
        if operation.class == CallClass::Stopped && self.is_master() {
            self.recorder.sampling.is_stopped.store(is_stopped, Ordering::Relaxed);
        }
    }

    /// Returns whether this is a recursion so deep that it gets no call path of its own. It has then been counted with
    /// the last visit that has one.
    #[inline(always)]
    pub(crate) fn fold_into_open(&mut self, key: RegionKey, visits: u64) -> bool {
        let last = self.regions.open.iter_mut().filter(|region| region.key.is(&key)).nth(MAX_REPEATS - 1);
        let Some(last) = last else { return false };
        last.folded += 1;
        last.path.metrics.add(Count::Visits, visits);
        self.recorder.note_deep_regions();
        true
    }

    /// Puts a region with the call path `own` on the stack, and makes that the thread's base unless the stack is too
    /// deep.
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
        reserve_on_own_stack(&mut self.regions.open, 1)?;
        self.regions.open.push(OpenRegion { key, path: self.base, outer, level, folded: 0, ceiling });
        Ok(())
    }

    /// Ends the present computation at `path`, starts another after it, and logs that.
    pub(crate) fn continue_at(&mut self, now: u64, path: &'static PathNode) -> Result<(), OutOfMemory> {
        self.profile.switch(now, path, false)?;
        self.log_span(path.node, self.profile.since, self.profile.since);
        Ok(())
    }

    /// Closes the region at `index` of the stack, and all inside it. Returns those inner ones, the outermost first.
    #[inline(always)]
    pub(crate) fn close_regions_from(&mut self, index: usize, now: u64) -> Result<Vec<RegionKey>, OutOfMemory> {
        let end = std::mem::replace(&mut self.base, self.regions.open[index].outer);
        self.profile.switch_through(now, end, self.base, false)?;
        let mut inner = Vec::new();
        if self.regions.open.len() > index + 1 {
            inner = self.regions.keys_from(index + 1)?;
        }
        self.regions.open.truncate(index);
        Ok(inner)
    }

    /// Ends the instrumented functions whose frames are no longer on the stack above `origin`. Their exit hooks were
    /// never called, as happens after `longjmp`, and after an exception in code from Clang.
    #[cold]
    #[inline(never)]
    pub(crate) fn leave_dead_functions(&mut self, origin: Origin, now: u64) -> Result<(), OutOfMemory> {
        match self.regions.innermost_function(self.nesting_level) {
            Some(_) => try_on_own_stack(|| self.unwind_to_live_function(origin, now)),
            None => Ok(()),
        }
    }

    fn unwind_to_live_function(&mut self, origin: Origin, now: u64) -> Result<(), OutOfMemory> {
        while let Some((index, function)) = self.regions.innermost_function(self.nesting_level) {
            // A function that calls the same hook with the same stack pointer has been entered anew.
            let is_again = (function.hook, function.stack_pointer) == (origin.return_address, origin.stack_pointer);
            if !is_again && self.locator.may_return_to(origin, function.stack_pointer + 1, function.caller)? {
                break;
            }
            self.leave_functions_from(index, now)?;
        }
        Ok(())
    }

    /// Ends the instrumented function at `index` of the stack, and all functions inside it.
    pub(crate) fn leave_functions_from(&mut self, index: usize, now: u64) -> Result<(), OutOfMemory> {
        let OpenRegion { path, outer, key, .. } = self.regions.open[index];
        let length = now.saturating_sub(key.function.map_or(now, |function| function.since));
        let is_logged = self.is_worth_logging(path) || length >= WORTH_LOGGING * self.long_ticks;
        path.inclusive.set(path.inclusive.get().saturating_add(length));
        let inner = self.close_regions_from(index, now)?;
        if is_logged {
            self.log_span(path.node, self.profile.since, self.profile.since);
            self.log_span(outer.node, self.profile.since, self.profile.since);
        }
        // A user region may begin in one function and end in another, so those that were open inside go on.
        self.reopen_all(inner, |inner| inner.function.is_none())
    }

    /// Begins anew those of some regions that `should_go_on`. They were open inside one that has ended.
    #[inline(always)]
    pub(crate) fn reopen_all(
        &mut self,
        regions: Vec<RegionKey>,
        should_go_on: impl Fn(&RegionKey) -> bool,
    ) -> Result<(), OutOfMemory> {
        #[cold]
        #[inline(never)]
        fn reopen(
            thread: &mut ThreadCore,
            regions: Vec<RegionKey>,
            is_wanted: &dyn Fn(&RegionKey) -> bool,
        ) -> Result<(), OutOfMemory> {
            try_on_own_stack(|| regions.into_iter().filter(is_wanted).try_for_each(|region| thread.reopen(region, 0)))
        }
        if regions.is_empty() { Ok(()) } else { reopen(self, regions, &should_go_on) }
    }

    /// Forgets the regions that a parallel region's body or a task has left open at its end. `level` is the nesting
    /// level at which the thread goes on.
    #[inline(always)]
    pub(crate) fn drop_regions_above(&mut self, level: usize) {
        while let Some(region) = self.regions.open.pop_if(|region| region.level > level) {
            self.profile.totals.repaired_regions.add(region.key.function.is_none().into());
        }
    }

    /// The open regions, the outermost first, for a measurement that takes over from this one.
    pub fn open_regions(&self) -> Result<Vec<RegionKey>, OutOfMemory> {
        self.regions.keys_from(0)
    }
}
