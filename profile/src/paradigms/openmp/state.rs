//! What one thread keeps about the teams, tasks and barriers that it is in.

use popmeter_primitives::OutOfMemory;

use crate::accounting::path_node::PathNode;
use crate::accounting::totals::NodeMetrics;
use crate::paradigms::openmp::team::{BATCH, MemberRecord, MemberTimes, OmpTeam};
use crate::paradigms::state::ParadigmState;
use crate::thread::state::{OpenCall, ThreadCore};
use crate::throttle::state::UntimedCall;

#[derive(Default)]
pub struct OpenMpState {
    /// The parallel regions that the thread is in, the outermost first.
    pub(super) teams: Vec<TeamMembership>,
    /// The explicit tasks that it is running. Each has interrupted the one before it.
    pub(super) tasks: Vec<RunningTask>,
    /// Those of its tasks that are not timed, and so are not in `tasks`.
    pub(super) untimed_tasks: Vec<UntimedTask>,
    pub(super) pending_barriers: Vec<PendingBarrier>,
    /// How many ticks the thread has run tasks since it arrived at the barrier that it is in.
    pub(super) in_tasks: u64,
    /// The ticks of short tasks that are not in the event log yet.
    pub(super) unlogged_tasks: u64,
    /// The team that the thread last forked from outside any team. It saves the look-up in a loop of regions.
    pub(super) last_forked: Option<&'static OmpTeam>,
    /// Outermost regions that this thread has joined, and whose workers' times it has not counted yet.
    pub(super) joined: Vec<RegionInstance>,
    pub(super) scratch: BatchScratch,
}

/// Room for counting one batch of regions or barriers. It would be too large for the program's stack.
pub(super) struct BatchScratch {
    pub maxima: [TeamMaxima; BATCH],
    pub last_arrivals: [u64; BATCH],
}

impl Default for BatchScratch {
    fn default() -> Self {
        Self { maxima: [TeamMaxima::default(); BATCH], last_arrivals: [0; BATCH] }
    }
}

/// The greatest values among the members of one region instance, in ticks.
#[derive(Clone, Copy, Default)]
pub(super) struct TeamMaxima {
    /// The last arrival at the closing barrier.
    pub arrival: u64,
    pub computation: u64,
}

/// A thread's part in a parallel region that it is in.
#[repr(align(128))]
pub(super) struct TeamMembership {
    pub team: &'static OmpTeam,
    pub record: &'static MemberRecord,
    /// The call path of the region's body, in this member's location.
    pub body: &'static PathNode,
    /// The number of threads in the team. It is 0 until the thread starts on the body.
    pub size: u32,
    /// The number of inner regions that the thread has begun and not ended, and that are not measured.
    pub skipped_forks: u32,
    /// `None` on a worker.
    pub fork: Option<MasterFork>,
    /// The tick at which the thread started on the body.
    pub started: Option<u64>,
    /// Where the thread has left its times. It is set on arrival at the closing barrier.
    pub times: Option<&'static MemberTimes>,
    /// The ticks that the thread had computed before the region.
    pub computed_before: u64,
    /// The number of barriers that the thread has passed in the region.
    pub barriers: usize,
    /// The length of [`OpenMpState::tasks`] when the thread came into the team.
    pub outer_tasks: usize,
    /// The length of [`OpenMpState::pending_barriers`] at that moment.
    pub outer_barriers: usize,
    /// The value of [`OpenMpState::in_tasks`] at that moment.
    pub outer_in_tasks: u64,
}

/// What only the master knows about a parallel region.
#[derive(Clone, Copy)]
pub(super) struct MasterFork {
    /// The call path of the parallel construct.
    pub region: &'static PathNode,
    /// The tick of the fork.
    pub forked: u64,
    /// The base that the master returns to after the join.
    pub outer_base: &'static PathNode,
}

/// An explicit task that the thread is running, with the state to restore when the task ends.
#[repr(align(64))]
pub(super) struct RunningTask {
    /// The runtime's identifier for the task that this one has interrupted.
    pub interrupted: usize,
    /// The address that the task is named after.
    pub code: usize,
    /// The tick at which this task started.
    pub started: u64,
    pub base: &'static PathNode,
    pub last: &'static PathNode,
    pub inside: bool,
    pub open: OpenCall,
    pub untimed: Option<UntimedCall>,
}

/// An explicit task that is counted but not timed. Its time stays with the call path that it has interrupted.
pub(super) struct UntimedTask {
    /// These two are as in [`RunningTask`].
    pub interrupted: usize,
    pub code: usize,
    /// The thread's nesting level, which such a task does not change.
    pub level: usize,
    /// The untimed call that the task has interrupted.
    pub untimed: Option<UntimedCall>,
}

/// A barrier that the thread has left, and whose waiting time is not counted yet.
#[derive(Clone, Copy)]
pub(super) struct PendingBarrier {
    pub metrics: &'static NodeMetrics,
    /// The tick from which waiting counts: the arrival, put off by the time in tasks there.
    pub ready: u64,
    /// The tick at which the thread left the barrier.
    pub left: u64,
}

/// One execution of a parallel region that has ended, as its master saw it.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct RegionInstance {
    pub team: &'static OmpTeam,
    /// The master's call path of the parallel construct.
    pub region: &'static PathNode,
    /// The master's call path of the closing barrier.
    pub barrier: &'static PathNode,
    /// The number of threads in the team.
    pub size: u32,
    /// The tick of the fork.
    pub forked: u64,
    /// The tick of the join.
    pub joined: u64,
}

impl OpenMpState {
    #[inline(always)]
    pub(crate) fn is_in_team(&self) -> bool {
        !self.teams.is_empty()
    }

    /// The innermost team that the thread is in, and whether it is that team's master.
    #[inline]
    pub fn team(&self) -> Option<(&'static OmpTeam, bool)> {
        self.teams.last().map(|membership| (membership.team, membership.fork.is_some()))
    }

    /// The address that the innermost running task is named after.
    pub fn running_task(&self) -> Option<usize> {
        let untimed = self.untimed_tasks.last().filter(|task| task.level == self.nesting_level());
        untimed.map(|task| task.code).or(self.tasks.last().map(|task| task.code))
    }

    /// Forgets the untimed tasks that were not seen to end. `level` is the nesting level at which the thread goes on.
    #[inline(always)]
    pub(super) fn drop_untimed_tasks_above(&mut self, level: usize) {
        while self.untimed_tasks.pop_if(|task| task.level > level).is_some() {}
    }

    /// Whether the thread is a worker that has finished its part of a region. It stays in the team until the next one.
    pub(crate) fn is_idle_worker(&self, thread: &ThreadCore) -> bool {
        thread.profile.is_paused() && self.teams.first().is_some_and(|membership| membership.fork.is_none())
    }

    /// The value that `ThreadCore::nesting_level` must have.
    #[inline(always)]
    pub(super) fn nesting_level(&self) -> usize {
        self.teams.len() + self.tasks.len()
    }

    #[inline(always)]
    pub(super) fn forget_constructs(&mut self) {
        self.teams.clear();
        self.tasks.clear();
        self.untimed_tasks.clear();
        self.pending_barriers.clear();
    }
}

impl ParadigmState for OpenMpState {
    fn flush(&mut self, thread: &mut ThreadCore) -> Result<(), OutOfMemory> {
        self.count_joined_regions(thread)
    }

    fn reset(&mut self) {
        self.forget_constructs();
    }
}
