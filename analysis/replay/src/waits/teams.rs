//! The waits of OpenMP threads for each other: at barriers, and idle workers for the next fork.
//!
//! The recorder has measured the totals of these already, so nothing is charged here. They go into the timelines only
//! so that delay costs and the critical path can pass from one thread to another.

use crate::model::activity::ActivityId;
use crate::model::call::CallEntry;
use crate::model::findings::DelayKind;
use crate::model::hash::ReplayMap;
use crate::timeline::history::RankHistory;
use crate::timeline::profile::SegmentState;

/// For how many of a region's latest barriers the last arrival is kept. A member that leaves a barrier needs that one
/// and the one before, while another member may already have entered the next.
const BARRIERS_KEPT: usize = 4;

/// One execution of a parallel region.
#[derive(Default)]
struct ParallelRegionState {
    fork: CallEntry,
    /// The activity that gets each member's time from the fork until it starts on the body.
    fork_activity: ActivityId,
    closing_barrier: ActivityId,
    /// The locations that have started on the body.
    members: Vec<u32>,
    /// The last arrival at barrier number `n` is at index `n % BARRIERS_KEPT`. The fork counts as barrier 0.
    last_arrivals: [CallEntry; BARRIERS_KEPT],
}

/// One location's progress through a parallel region.
struct MemberProgress {
    team: u32,
    /// The number of barriers that it has entered inside the region.
    barriers: usize,
    is_in_closing_barrier: bool,
}

/// Follows the OpenMP teams of one rank.
pub struct TeamAnalyzer {
    rank: u32,
    /// The master's workers are the locations from 1 up to and including this.
    workers: u32,
    /// The latest region of each team number.
    regions: ReplayMap<u32, ParallelRegionState>,
    /// For each location, the nested regions that it is in, the innermost last.
    memberships: Vec<Vec<MemberProgress>>,
}

impl TeamAnalyzer {
    pub fn new(rank: u32, locations: usize, workers: u32) -> Self {
        Self { rank, workers, regions: ReplayMap::default(), memberships: (0..locations).map(|_| Vec::new()).collect() }
    }

    pub fn is_worker(&self, location: u32) -> bool {
        (1..=self.workers).contains(&location)
    }

    fn innermost(&mut self, location: u32) -> Option<(&mut MemberProgress, &mut ParallelRegionState)> {
        let member = self.memberships[location as usize].last_mut()?;
        let region = self.regions.get_mut(&member.team)?;
        Some((member, region))
    }

    /// Returns the activity of the closing barrier that `location` is in, if it is in one.
    #[inline]
    pub fn closing_barrier(&self, location: u32) -> Option<ActivityId> {
        let member = self.memberships[location as usize].last().filter(|member| member.is_in_closing_barrier)?;
        Some(self.regions.get(&member.team)?.closing_barrier)
    }

    pub fn fork(&mut self, team: u32, fork: CallEntry, fork_activity: ActivityId, closing_barrier: ActivityId) {
        let region = self.regions.entry(team).or_default();
        region.fork = fork;
        region.fork_activity = fork_activity;
        region.closing_barrier = closing_barrier;
        region.members.clear();
        region.last_arrivals = [fork; BARRIERS_KEPT];
    }

    /// Makes `location` idle from the end of its timeline until `until`. Only a worker's idleness has a delay cost.
    pub fn idle_until(&self, location: u32, until: CallEntry, history: &mut RankHistory) {
        let delay = self.is_worker(location).then_some(DelayKind::IdleThreads);
        history.add_wait(location, SegmentState::IDLE, until.time, until, delay, history.end(location));
    }

    /// `location` starts on the region's body at `time`. Unless it has forked the team itself, it was idle until the
    /// fork.
    pub fn begin(&mut self, team: u32, location: u32, time: u64, history: &mut RankHistory) {
        let Some(region) = self.regions.get_mut(&team) else { return };
        region.members.push(location);
        let ParallelRegionState { fork, fork_activity, .. } = *region;
        if location != fork.location {
            self.memberships[location as usize].clear();
            self.idle_until(location, fork, history);
        }
        history.add_management(location, fork_activity, time);
        self.memberships[location as usize].push(MemberProgress { team, barriers: 0, is_in_closing_barrier: false });
    }

    pub fn enter_barrier(&mut self, location: u32, time: u64) {
        let rank = self.rank;
        let Some((member, region)) = self.innermost(location) else { return };
        member.barriers += 1;
        let last = &mut region.last_arrivals[member.barriers % BARRIERS_KEPT];
        *last = CallEntry { time, rank, location }.max(*last);
    }

    /// Records the member's wait for the last arrival. The two were last synchronised at the barrier before.
    pub fn leave_barrier(&mut self, location: u32, activity: ActivityId, time: u64, history: &mut RankHistory) {
        let Some((member, region)) = self.innermost(location) else { return };
        let last = region.last_arrivals[member.barriers % BARRIERS_KEPT];
        let previous = region.last_arrivals[(member.barriers + BARRIERS_KEPT - 1) % BARRIERS_KEPT];
        let waiting = SegmentState::waiting(activity);
        history.add_wait(location, waiting, last.time.min(time), last, Some(DelayKind::TeamBarrier), previous.time);
    }

    pub fn enter_closing_barrier(&mut self, location: u32) {
        if let Some((member, _)) = self.innermost(location) {
            member.is_in_closing_barrier = true;
        }
    }

    /// Ends the closing barrier for all members, when `master` leaves the region at `time`.
    ///
    /// Members can run tasks in that barrier, so each counts as arriving where its timeline ends: after its last task.
    pub fn join(&mut self, master: u32, time: u64, history: &mut RankHistory) {
        let Some(MemberProgress { team, barriers, .. }) = self.memberships[master as usize].pop() else { return };
        let Some(region) = self.regions.get(&team) else { return };
        let arrival = |&location: &u32| CallEntry { time: history.end(location).min(time), rank: self.rank, location };
        let Some(last) = region.members.iter().map(arrival).max() else { return };
        let waiting = SegmentState::waiting(region.closing_barrier);
        let last_synchronised = region.last_arrivals[barriers % BARRIERS_KEPT].time;
        for &member in &region.members {
            history.add_wait(member, waiting, last.time, last, Some(DelayKind::TeamBarrier), last_synchronised);
            history.add_work(member, region.closing_barrier, time);
            self.memberships[member as usize].pop_if(|progress| progress.team == team);
        }
    }

    /// Makes the workers that have no team idle until `time`, the end of the measurement window.
    pub fn end_run(&self, time: u64, history: &mut RankHistory) {
        for worker in (1..=self.workers).filter(|&worker| self.memberships[worker as usize].is_empty()) {
            self.idle_until(worker, CallEntry { time, rank: self.rank, location: 0 }, history);
        }
    }
}
