//! Explicit tasks. A task interrupts whatever its thread was doing, such as waiting in a barrier, and is computation.

use popmeter_metrics::{CallClass, Count, Paradigm};
use popmeter_primitives::{OutOfMemory, reserve_on_own_stack};
use popmeter_recording::{NodeId, Operation, ROOT};

use crate::accounting::thread_profile::ThreadProfile;
use crate::paradigms::openmp::state::{OpenMpState, RunningTask, TeamMembership, UntimedTask};
use crate::paradigms::openmp::team::BATCH;
use crate::thread::region_stack::RegionStack;
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;

static TASK: Operation = Operation { name: "!$omp task", class: CallClass::Task };

/// Whether a task that starts inside a call of this class is measured. An OpenMP construct lends its thread to tasks.
/// Any other call owns all time until it returns, even if it uses OpenMP inside, as an MPI callback may.
#[inline(always)]
fn may_be_interrupted_by_task(class: CallClass) -> bool {
    class.paradigm() == Paradigm::OpenMp
}

impl OpenMpState {
    /// The thread starts a task that is to be named after the address `code`. `interrupted` is the runtime's identifier
    /// for the task that the thread leaves. Returns whether the new task is measured.
    ///
    /// Tasks hang directly below their parallel region, so that tasks which create tasks do not make deep call paths.
    ///
    /// A task may go untimed only if it interrupts what counts as computation, such as an untimed `taskwait`. One that ends
    /// a timed wait is always timed, or its work would count as waiting.
    #[inline]
    pub fn begin_task(
        &mut self,
        thread: &mut ThreadCore,
        code: usize,
        interrupted: usize,
    ) -> Result<bool, OutOfMemory> {
        if thread.open_operation().is_some_and(|operation| !may_be_interrupted_by_task(operation.class)) {
            return Ok(false);
        }
        let region = match self.teams.last() {
            Some(membership) => membership.body,
            None if thread.profile.is_paused() => return Ok(false),
            None => thread.profile.path(ROOT, thread.location)?,
        };
        let untimed = thread.interrupt_untimed();
        if thread.count_untimed(&TASK, code, region).is_some() {
            reserve_on_own_stack(&mut self.untimed_tasks, 1)?;
            self.untimed_tasks.push(UntimedTask { interrupted, code, level: thread.nesting_level, untimed });
            return Ok(true);
        }
        let now = thread.clock.now();
        // The task's path is remembered as the successor of the pause path, because the interrupted call needs its own
        // successor for the call that follows it.
        let site = EventSite::direct(&TASK).with_code(code);
        let task = thread.locator.locate_after(
            thread.profile.pause_path(),
            &site,
            region,
            RegionStack::EMPTY,
            &mut thread.profile,
        )?;
        let ThreadProfile { last, inside, .. } = thread.profile;
        if inside && !thread.profile.is_paused() && now.saturating_sub(thread.profile.since) >= thread.long_ticks {
            thread.log_long(last.node, thread.profile.since, now);
        }
        reserve_on_own_stack(&mut self.tasks, 1)?;
        let ThreadCore { base, open, .. } = *thread;
        self.tasks.push(RunningTask { interrupted, code, started: now, base, last, inside, open, untimed });
        thread.nesting_level += 1;
        task.metrics.add(Count::Visits, 1);
        thread.base = task;
        thread.profile.switch(now, task, false)?;
        thread.note_located(&site, region, task, false)?;
        Ok(true)
    }

    /// The thread goes back to the task with the identifier `resumed`, which ends the tasks that it has begun since.
    /// Returns `false`, and does nothing, if it has not interrupted that task in its present team.
    #[inline]
    pub fn end_task(&mut self, thread: &mut ThreadCore, resumed: usize) -> Result<bool, OutOfMemory> {
        let level = thread.nesting_level;
        if let Some(task) = self.untimed_tasks.pop_if(|task| (task.interrupted, task.level) == (resumed, level)) {
            thread.resume_untimed(task.untimed);
            return Ok(true);
        }
        let outer = self.teams.last().map_or(0, |membership| membership.outer_tasks);
        let Some(depth) = self.tasks[outer..].iter().rposition(|task| task.interrupted == resumed) else {
            return Ok(false);
        };
        let now = thread.clock.now();
        self.tasks.truncate(outer + depth + 1);
        let task = self.tasks.pop().expect("just found");
        thread.profile.switch_through(now, thread.base, task.last, task.inside)?;
        let node = thread.base.node;
        thread.base = task.base;
        thread.open = task.open;
        thread.resume_untimed(task.untimed);
        // Only the outermost task counts as time in tasks, since it includes those that have interrupted it.
        let length = if depth == 0 { now.saturating_sub(task.started) } else { 0 };
        self.in_tasks += length;
        // A task in the closing barrier changes the times that the thread has left for its master.
        if let Some(&TeamMembership { times: Some(times), team, record, computed_before, .. }) = self.teams.last() {
            if length > 0 {
                let barrier = thread.profile.path(team.barrier.get() as NodeId, record.location)?;
                thread.profile.charge(barrier, record.counted_until(record.latest_instance()), task.started);
                record.last_task_ends[record.latest_instance() % BATCH].set(now);
                times.in_tasks.add(length);
            }
            times.computed.set(thread.profile.computed.wrapping_sub(computed_before));
        }
        thread.nesting_level = self.nesting_level();
        thread.drop_regions_above(thread.nesting_level);
        self.drop_untimed_tasks_above(thread.nesting_level);
        // Short tasks are logged together, under the call path of the last of them.
        self.unlogged_tasks += now.saturating_sub(task.started);
        if self.unlogged_tasks >= thread.long_ticks {
            let ticks = std::mem::take(&mut self.unlogged_tasks);
            thread.log_long(node, now.saturating_sub(ticks), now);
        }
        Ok(true)
    }
}
