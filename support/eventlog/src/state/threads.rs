//! Where each thread stands: its last call, and the OpenMP teams that it is in.

use serde::{Deserialize, Serialize};

use crate::event::{Event, TeamEvent};

/// A call of no length that has taken a step in a parallel region.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct TeamStep {
    node: u32,
    tick: u64,
    event: TeamEvent,
}

/// A thread's progress through one parallel region.
#[derive(Default, Serialize, Deserialize)]
struct RegionProgress {
    team: u32,
    /// This is `None` for a worker.
    fork: Option<TeamStep>,
    begin: Option<TeamStep>,
    /// The number of barriers inside the region that the thread has left.
    barriers: u64,
    has_arrived: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ThreadState {
    /// The node of the last call, and the tick at which that was left. The node is `None` before the first call.
    pub node: Option<u32>,
    pub tick: u64,
    /// The regions that the thread is in, the innermost last. A worker stays in its region until it begins the next.
    regions: Vec<RegionProgress>,
    #[serde(skip)]
    pub used_in: u64,
}

impl ThreadState {
    #[inline]
    pub fn follow(&mut self, event: TeamEvent) {
        let step = Some(TeamStep { node: self.node.unwrap_or(0), tick: self.tick, event });
        match (event, self.regions.last_mut()) {
            (TeamEvent::Fork { team, .. }, _) => {
                self.regions.push(RegionProgress { team, fork: step, ..RegionProgress::default() })
            }
            (TeamEvent::Begin { team, .. }, Some(region)) if region.team == team && region.begin.is_none() => {
                region.begin = step
            }
            (TeamEvent::Begin { team, .. }, _) => {
                self.regions.clear();
                self.regions.push(RegionProgress { team, begin: step, ..RegionProgress::default() });
            }
            (TeamEvent::Barrier, Some(region)) => region.barriers += 1,
            (TeamEvent::Arrive, Some(region)) => region.has_arrived = true,
            (TeamEvent::Join, _) => _ = self.regions.pop(),
            (TeamEvent::Leave { .. }, _) => self.regions.clear(),
            (TeamEvent::Barrier | TeamEvent::Arrive, None) => {}
        }
    }
}

/// For each thread, calls of no length at `time` that bring a replay to where the thread stands. A thread gets none if
/// it has made no call yet, or is a worker whose region has ended.
pub(super) fn resume_all(threads: &[ThreadState], time: u64) -> Vec<Vec<Event>> {
    let regions = || threads.iter().flat_map(|thread| &thread.regions);
    let masters = Vec::from_iter(regions().filter_map(|region| Some((region.team, region.fork?.tick))));
    // The same team number is used for one region after another.
    let is_open = |region: &&RegionProgress| {
        let since = region.fork.or(region.begin).map_or(0, |step| step.tick);
        masters.iter().any(|&(team, forked)| team == region.team && forked <= since)
    };
    let call = |node| Event::Call { node, enter: time, leave: time };
    let resume = |thread: &ThreadState| {
        let mut events = Vec::new();
        let Some(node) = thread.node.filter(|_| thread.regions.iter().all(|region| is_open(&region))) else {
            return events;
        };
        for region in &thread.regions {
            for TeamStep { node, event, .. } in region.fork.into_iter().chain(region.begin) {
                events.extend([call(node), Event::Team(event)]);
            }
            // A member is at most one barrier ahead of the others.
            let mut members = regions().filter(is_open).filter(|other| other.team == region.team);
            if members.any(|other| other.barriers < region.barriers) {
                events.extend([call(node), Event::Team(TeamEvent::Barrier)]);
            }
            if region.has_arrived {
                events.extend([call(node), Event::Team(TeamEvent::Arrive)]);
            }
        }
        events.push(call(node));
        events
    };
    threads.iter().map(resume).collect()
}
