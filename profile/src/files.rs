//! Calls on files. A program may make them anywhere: inside MPI, in a signal handler, on threads of no interest.

use popmeter_callpath::is_in_signal_handler;
use popmeter_metrics::Count;
use popmeter_primitives::OutOfMemory;

use crate::ledger::Point;
use crate::{Site, Tally, Thread, Visit};

impl Thread {
    #[inline(always)]
    pub fn is_computing(&self) -> bool {
        !self.ledger.inside
    }

    #[inline(always)]
    fn locate_file_call(&mut self, last: &Point, site: &Site) -> Result<Option<&'static Point>, OutOfMemory> {
        match self.locator.known(last, site, self.base) {
            None if !is_in_signal_handler() && !self.locator.is_from_runtime(site.origin)? => {
                self.leave_dead_functions(site.origin, self.clock.now())?;
                self.locator.locate(site, self.base, &self.regions, &mut self.ledger).map(Some)
            }
            known => Ok(known),
        }
    }

    /// For a thread that is computing. `None` in a signal handler, and for the OpenMP runtime's own calls.
    #[inline]
    pub fn enter_file_call(&mut self, site: &Site) -> Result<Option<Visit>, OutOfMemory> {
        let now = self.clock.now();
        let Some(point) = self.locate_file_call(self.ledger.last, site)? else { return Ok(None) };
        self.ledger.enter(now, point)?;
        Ok(Some(self.opened(site, point)))
    }

    /// The same for a call that is too short to time, and stays part of the computation.
    #[inline]
    pub fn find_file_call(&mut self, site: &Site) -> Result<Option<&'static Tally>, OutOfMemory> {
        Ok(self.locate_file_call(self.ledger.pause_point(), site)?.map(|point| point.tally))
    }

    /// The call has turned out to be on no file, so it was computation all along.
    pub fn disown(&mut self, visit: Visit) {
        if self.is_in(visit) {
            visit.tally().add(Count::Visits, 1u64.wrapping_neg());
            self.ledger.resume(self.ledger.since, self.ledger.last, false);
        }
    }
}
