//! Explicit tasks, which interrupt whatever their thread was doing.

use popmeter_metrics::{CallClass, Count, Paradigm};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{NodeId, Operation};

use super::{BATCH, Member, Membership};
use crate::ledger::Point;
use crate::log::LONG;
use crate::thread::Open;
use crate::{Site, Thread};

static TASK: Operation = Operation { name: "!$omp task", class: CallClass::Task };

/// A task that the thread is running, and what it has interrupted.
#[repr(align(64))]
pub(super) struct Running {
    interrupted: usize,
    started: u64,
    base: &'static Point,
    last: &'static Point,
    inside: bool,
    open: Open,
}

impl Thread {
    /// The thread starts a task that is known by `code`. `interrupted` is the runtime's name for the task that it
    /// leaves. Tasks hang directly below their region, so that tasks which make tasks do not make deep paths.
    #[inline]
    pub fn begin_task(&mut self, code: usize, interrupted: usize) -> Result<bool, OutOfMemory> {
        let in_mpi = self.open_call().is_some_and(|(operation, _)| operation.class.paradigm() != Paradigm::OpenMp);
        let region = match self.membership.teams.last() {
            Some(member) if !in_mpi => member.body,
            None if !in_mpi && !self.ledger.is_paused() => self.ledger.point(popmeter_recording::ROOT, self.slot)?,
            _ => return Ok(false),
        };
        let now = self.clock.now();
        // Not after the call that it interrupts, which has a successor of its own.
        let task = self.locator.locate_after(
            self.ledger.pause_point(),
            &Site::direct(&TASK).with_code(code),
            region,
            &[],
            &mut self.ledger,
        )?;
        let (base, last, inside, open) = (self.base, self.ledger.last, self.ledger.inside, self.open);
        if inside && !self.ledger.is_paused() && now.saturating_sub(self.ledger.since) >= LONG {
            self.log_long(last.node, self.ledger.since, now);
        }
        self.membership.tasks.try_reserve(1)?;
        self.membership.tasks.push(Running { interrupted, started: now, base, last, inside, open });
        task.tally.add(Count::Visits, 1);
        self.base = task;
        self.ledger.switch(now, task, false)?;
        Ok(true)
    }

    /// The thread goes back to the task `resumed`. Returns whether that is one that it had left.
    #[inline]
    pub fn end_task(&mut self, resumed: usize) -> Result<bool, OutOfMemory> {
        let Membership { teams, tasks, in_tasks, .. } = &mut self.membership;
        let outer = teams.last().map_or(0, |member| member.outer_tasks);
        let Some(depth) = tasks[outer..].iter().rposition(|task| task.interrupted == resumed) else { return Ok(false) };
        let now = self.clock.now();
        tasks.truncate(outer + depth + 1);
        let task = tasks.pop().expect("just found");
        self.ledger.switch_through(now, self.base, task.last, task.inside)?;
        let node = self.base.node;
        (self.base, self.open) = (task.base, task.open);
        let length = if depth == 0 { now.saturating_sub(task.started) } else { 0 };
        *in_tasks += length;
        if let Some(&Member { turn: Some(turn), team, seat, computed_before, .. }) = teams.last() {
            if length > 0 {
                let barrier = self.ledger.point(team.barrier.get() as NodeId, seat.slot)?;
                self.ledger.charge(barrier, seat.counted_until(seat.latest_turn()), task.started);
                seat.last_task_ends[seat.latest_turn() % BATCH].set(now);
                turn.in_tasks.add(length);
            }
            turn.computed.set(self.ledger.computed.wrapping_sub(computed_before));
        }
        self.drop_regions_above(self.membership.level());
        // Short tasks are logged together, under the last of them.
        self.log.in_tasks += now.saturating_sub(task.started);
        if self.log.in_tasks >= LONG {
            let ticks = std::mem::take(&mut self.log.in_tasks);
            self.log_long(node, now.saturating_sub(ticks), now);
        }
        Ok(true)
    }
}
