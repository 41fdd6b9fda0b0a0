//! Counts the fork and the closing barrier of a team's members, from what those have left in their seats.
//!
//! Each word that a member leaves costs two moves of a cache line, which is as much as a short region takes. So short
//! regions are settled in batches.

use std::sync::atomic::Ordering;

use popmeter_metrics::Count;
use popmeter_primitives::OutOfMemory;

use crate::ledger::Point;
use crate::log::LONG;
use crate::shared::Sum;
use crate::team::BATCH;
use crate::{Team, Thread};

/// One member's part in one execution of a region. Times are ticks.
#[derive(Default)]
#[repr(align(32))]
pub(crate) struct Turn {
    pub started: Sum,
    pub arrived: Sum,
    /// Of the time in the closing barrier.
    pub in_tasks: Sum,
    pub computed: Sum,
}

impl Turn {
    pub fn ready(&self) -> u64 {
        self.arrived.get() + self.in_tasks.get()
    }

    /// Starts to fetch its cache line, which the master has read last.
    #[inline(always)]
    pub fn prepare(&self) {
        popmeter_arch::prepare_to_write(self);
    }
}

/// An execution that has ended.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Joined {
    pub team: &'static Team,
    pub region: &'static Point,
    pub barrier: &'static Point,
    pub size: u32,
    pub forked: u64,
    pub joined: u64,
}

impl Thread {
    #[inline(always)]
    pub(crate) fn close(&mut self, execution: Joined) -> Result<(), OutOfMemory> {
        if self.membership.is_in_team() {
            if execution.size > 1 {
                self.recorder.nested_teams.store(true, Ordering::Relaxed);
            }
            return self.settle(&[execution], false);
        }
        self.joined.try_reserve(1)?;
        self.joined.push(execution);
        // Other threads may be gone before they get to settle.
        let may_wait = execution.joined.saturating_sub(execution.forked) < LONG
            && self.recorder.first_forker.get() == Some(&self.slot);
        if may_wait && self.joined.len() < BATCH { Ok(()) } else { self.settle_regions() }
    }

    /// Counts the outermost regions that this thread has joined. To be called before it takes a recording.
    pub fn settle_regions(&mut self) -> Result<(), OutOfMemory> {
        let mut executions = std::mem::take(&mut self.joined);
        self.settle(&executions, true)?;
        executions.clear();
        self.joined = executions;
        Ok(())
    }

    /// The executions are the latest of one team.
    fn settle(&mut self, executions: &[Joined], are_outermost: bool) -> Result<(), OutOfMemory> {
        let Some(team) = executions.first().map(|first| first.team) else { return Ok(()) };
        let seats = 0..executions.iter().map(|execution| execution.size).max().unwrap_or(0);
        let turns_of = |index: u32| {
            let seat = team.seat(index)?;
            let own = move || executions.iter().enumerate().filter(move |(_, execution)| index < execution.size);
            // A thread that was not recording when it began has left nothing.
            let is_complete = seat.turns_taken.get().wrapping_sub(seat.turns_settled.get()) == own().count() as u64;
            let turns = (seat.turns_settled.get() as usize..).map(|taken| (taken, &seat.turns[taken % BATCH]));
            Ok::<_, OutOfMemory>((seat, own().zip(turns).filter(move |_| is_complete)))
        };
        let mut extremes = [[0; 2]; BATCH];
        for index in seats.clone() {
            for ((number, _), (_, turn)) in turns_of(index)?.1 {
                let [latest, longest] = extremes[number];
                extremes[number] = [turn.arrived.get().max(latest), turn.computed.get().max(longest)];
            }
        }
        for index in seats {
            let ((seat, turns), mut points) = (turns_of(index)?, None::<(&Point, &Point)>);
            for ((number, execution), (taken, turn)) in turns {
                let (start, end) = match points {
                    _ if index == 0 => (execution.region, execution.barrier),
                    Some((start, end)) if start.node == execution.region.node => (start, end),
                    _ => {
                        let mut seated = |own: &Point| self.ledger.point(own.node, seat.slot);
                        *points.insert((seated(execution.region)?, seated(execution.barrier)?))
                    }
                };
                let [latest, longest] = extremes[number];
                end.tally.add(Count::Waiting, latest.min(execution.joined).saturating_sub(turn.ready()));
                if index == 0 {
                    start.tally.add(Count::LongestComputation, if are_outermost { longest } else { 0 });
                    continue;
                }
                self.ledger.charge(start, execution.forked, turn.started.get());
                start.tally.add(Count::Visits, 1);
                self.ledger.charge(end, seat.counted_until(taken), execution.joined);
                end.tally.add(Count::Visits, 1);
            }
            seat.turns_settled.set(seat.turns_taken.get());
        }
        Ok(())
    }
}
