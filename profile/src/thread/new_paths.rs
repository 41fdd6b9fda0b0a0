//! What a thread does when a call's path is not in its cache. Unwinding is slow, so its time counts as overhead, and it has a
//! budget. Beyond that, new call paths are pooled.

use popmeter_metrics::CallClass;
use popmeter_primitives::{OutOfMemory, try_on_own_stack};

use crate::accounting::path_node::PathNode;
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;

impl ThreadCore {
    /// Finds the call path of `site`, which the cache does not have. The search has begun at the tick `began`. Returns the
    /// path, and the ticks that have passed since then.
    #[cold]
    #[inline(never)]
    pub(crate) fn find_new_path(
        &mut self,
        site: &EventSite,
        began: u64,
    ) -> Result<(&'static PathNode, u64), OutOfMemory> {
        try_on_own_stack(|| self.unwind_or_pool(site, began))
    }

    #[inline(never)]
    fn unwind_or_pool(&mut self, site: &EventSite, began: u64) -> Result<(&'static PathNode, u64), OutOfMemory> {
        if !self.regions.open.is_empty() && site.origin.stack_pointer != 0 {
            self.leave_dead_functions(site.origin, began)?;
        }
        // Other call paths hang under a parallel region, and both of these settings ask for unwinding at each call.
        let options = &self.recorder.options;
        let may_pool = site.operation().class != CallClass::Parallel && !options.check_paths && !options.is_portable;
        let is_pooled = may_pool && self.throttle.unwinding_budget.excess(began) > 0;
        let path = match is_pooled {
            true => self.locator.pooled(site, self.base, &mut self.profile)?,
            false => self.locator.locate(site, self.base, &self.regions, &mut self.profile)?,
        };
        let ticks = self.clock.now().saturating_sub(began);
        self.throttle.unwinding_budget.spend(if is_pooled { 0 } else { ticks });
        self.throttle.last_unwinding = ticks;
        Ok((path, ticks))
    }

    /// Enters the call at `path` at the tick `now`. Its first `unwinding` ticks count as overhead.
    #[inline(always)]
    pub(crate) fn enter_path(&mut self, now: u64, path: &'static PathNode, unwinding: u64) -> Result<(), OutOfMemory> {
        // The rule for polling loops needs the true start of a call that follows an empty poll.
        let is_overhead = unwinding > 0 && !self.polls.is_in_gap(&self.profile);
        self.profile.enter(now, path)?;
        if is_overhead {
            self.profile.count_start_as_overhead(unwinding);
        }
        Ok(())
    }
}
