//! Barriers inside a region, and the waiting in them.

use popmeter_eventlog::{Event, Team as Step};
use popmeter_metrics::Count;
use popmeter_primitives::OutOfMemory;

use super::{BATCH, Membership};
use crate::{Tally, Thread, Visit};

/// A barrier whose last arrival is not known yet.
#[derive(Clone, Copy)]
pub(super) struct Unsettled {
    tally: &'static Tally,
    /// The arrival plus the time in tasks there: waiting starts to count from this.
    ready: u64,
    left: u64,
}

impl Thread {
    /// The call that the thread has just entered is a barrier inside a region.
    #[inline(always)]
    pub fn arrive_at_barrier(&mut self) {
        let Membership { teams, in_tasks, .. } = &mut self.membership;
        *in_tasks = 0;
        if let Some(member) = teams.last() {
            member.seat.arrivals[member.barriers % (2 * BATCH)].set(self.ledger.since);
            popmeter_arch::prepare_to_write(&member.seat.arrivals[(member.barriers + 16) % (2 * BATCH)]);
        }
    }

    #[inline]
    pub fn leave_barrier(&mut self, visit: Visit) -> Result<(), OutOfMemory> {
        self.end(visit);
        let Membership { teams, unsettled, in_tasks, .. } = &mut self.membership;
        let Some(member) = teams.last_mut() else { return Ok(()) };
        let ready = member.seat.arrivals[member.barriers % (2 * BATCH)].get() + *in_tasks;
        unsettled.push(Unsettled { tally: visit.tally(), ready, left: self.ledger.since });
        member.barriers += 1;
        let (is_due, left) = (member.barriers.is_multiple_of(BATCH), self.ledger.since);
        self.log_span(visit.node(), ready.max(self.log.latest()).min(left), left);
        self.log(Event::Team(Step::Barrier));
        if is_due { self.settle_barriers() } else { Ok(()) }
    }

    #[inline(never)]
    pub(super) fn settle_barriers(&mut self) -> Result<(), OutOfMemory> {
        let Membership { teams, unsettled, .. } = &mut self.membership;
        let Some(member) = teams.last().filter(|member| unsettled.len() > member.outer_unsettled) else {
            return Ok(());
        };
        let barriers = unsettled.drain(member.outer_unsettled..);
        let first = (member.barriers - barriers.len()) % (2 * BATCH);
        let mut latest = [0; BATCH];
        for index in 0..member.size {
            let arrivals = &member.team.seat(index)?.arrivals[first..first + barriers.len()];
            latest.iter_mut().zip(arrivals).for_each(|(latest, arrival)| *latest = arrival.get().max(*latest));
        }
        for (barrier, latest) in barriers.zip(latest) {
            barrier.tally.add(Count::Waiting, latest.min(barrier.left).saturating_sub(barrier.ready));
        }
        Ok(())
    }
}
