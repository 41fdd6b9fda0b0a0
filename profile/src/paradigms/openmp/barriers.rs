//! Barriers inside a parallel region, and the waiting in them.
//!
//! A thread waits from its own arrival until the last member's. Each member notes its arrivals in its `MemberRecord`,
//! and reads those of the others once per batch of barriers and at the end of the region.

use popmeter_eventlog::{Event, TeamEvent};
use popmeter_metrics::Count;
use popmeter_primitives::OutOfMemory;

use crate::paradigms::openmp::state::{OpenMpState, PendingBarrier};
use crate::paradigms::openmp::team::BATCH;
use crate::thread::state::{ThreadCore, Visit};

impl OpenMpState {
    /// Notes that the call which the thread has just entered is a barrier. It neither allocates nor panics.
    #[inline(always)]
    pub fn arrive_at_barrier(&mut self, thread: &ThreadCore) {
        self.in_tasks = 0;
        if let Some(membership) = self.teams.last() {
            let arrivals = &membership.record.arrivals;
            arrivals[membership.barriers % (2 * BATCH)].set(thread.profile.since);
            // Starts to fetch a cache line that a later barrier will write, and that other members have read last.
            popmeter_arch::prepare_to_write(&arrivals[(membership.barriers + 16) % (2 * BATCH)]);
        }
    }

    /// Leaves and logs the barrier that the thread has entered as `visit`.
    #[inline]
    pub fn leave_barrier(&mut self, thread: &mut ThreadCore, visit: Visit) -> Result<(), OutOfMemory> {
        thread.end(visit);
        let Some(membership) = self.teams.last_mut() else { return Ok(()) };
        let ready = membership.record.arrivals[membership.barriers % (2 * BATCH)].get() + self.in_tasks;
        let left = thread.profile.since;
        self.pending_barriers.push(PendingBarrier { metrics: visit.metrics(), ready, left });
        membership.barriers += 1;
        let is_batch_full = membership.barriers.is_multiple_of(BATCH);
        thread.log_span(visit.node(), ready.max(thread.log.latest_exit()).min(left), left);
        thread.log(Event::Team(TeamEvent::Barrier));
        if is_batch_full { self.count_barrier_waits() } else { Ok(()) }
    }

    /// Counts the waiting in the pending barriers of the innermost team.
    #[inline(never)]
    pub(super) fn count_barrier_waits(&mut self) -> Result<(), OutOfMemory> {
        let pending = &mut self.pending_barriers;
        let Some(membership) = self.teams.last().filter(|membership| pending.len() > membership.outer_barriers) else {
            return Ok(());
        };
        let barriers = pending.drain(membership.outer_barriers..);
        let first = (membership.barriers - barriers.len()) % (2 * BATCH);
        let last_arrivals = &mut self.scratch.last_arrivals;
        last_arrivals.fill(0);
        for number in 0..membership.size {
            let arrivals = &membership.team.member(number)?.arrivals[first..first + barriers.len()];
            for (last, arrival) in last_arrivals.iter_mut().zip(arrivals) {
                *last = arrival.get().max(*last);
            }
        }
        for (barrier, &last_arrival) in barriers.zip(&*last_arrivals) {
            barrier.metrics.add(Count::Waiting, last_arrival.min(barrier.left).saturating_sub(barrier.ready));
        }
        Ok(())
    }
}
