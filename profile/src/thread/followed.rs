//! The start and the end of a followed thread's time.

use popmeter_metrics::Count;
use popmeter_primitives::{OutOfMemory, try_on_own_stack};

use crate::accounting::path_node::PathNode;
use crate::thread::state::ThreadCore;

impl ThreadCore {
    pub(crate) fn is_followed(&self) -> bool {
        self.profile.totals.is_followed.get() > 0
    }

    pub(crate) fn is_master(&self) -> bool {
        self.recorder.master() == Some(self.location)
    }

    /// Counts all of the thread's time from now on, under the call path `path`.
    pub(crate) fn begin_followed(&mut self, path: &'static PathNode) -> Result<(), OutOfMemory> {
        self.base = path;
        self.profile.totals.is_followed.set(1);
        self.profile.totals.was_followed.set(1);
        path.metrics.add(Count::Visits, 1);
        if self.profile.is_paused() {
            self.profile.open(self.clock.now(), path);
        }
        self.profile.switch(self.clock.now(), path, false)
    }

    /// Ends the last computation of a followed thread, which is about to exit.
    pub(crate) fn end_followed(&mut self) -> Result<(), OutOfMemory> {
        if self.is_followed() && self.is_computing() && self.nesting_level == 0 && !self.is_master() {
            self.close_counters();
            self.profile.switch_through(self.clock.now(), self.base, self.profile.pause_path(), true)?;
        }
        self.profile.totals.is_followed.set(0);
        Ok(())
    }

    /// To be called inside the first call of MPI or OpenMP that a followed thread makes.
    #[cold]
    #[inline(never)]
    pub(super) fn note_first_call(&mut self) -> Result<(), OutOfMemory> {
        self.has_made_calls = true;
        try_on_own_stack(|| {
            self.open_counters();
            Ok(())
        })
    }
}
