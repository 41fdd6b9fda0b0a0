//! OpenMP teams, as far as the critical path and the causes of waiting need them. The recorder has their totals.

use crate::history::History;
use crate::operation::Entry;
use crate::timeline::State;
use crate::totals::ActivityId;
use crate::{Delay, FastMap};

/// One execution of a parallel region.
#[derive(Default)]
struct Region {
    fork: Entry,
    activity: ActivityId,
    closing_barrier: ActivityId,
    members: Vec<u32>,
    /// The last arrivals at the latest barriers. A member can be one barrier ahead of another that looks back by one.
    arrivals: [Entry; 4],
}

struct Membership {
    team: u32,
    barriers: usize,
    has_arrived: bool,
}

pub struct Teams {
    rank: u32,
    /// Locations from 1 up to this are the master's workers.
    workers: u32,
    regions: FastMap<u32, Region>,
    /// By location, the innermost last.
    memberships: Vec<Vec<Membership>>,
}

impl Teams {
    pub fn new(rank: u32, locations: usize, workers: u32) -> Self {
        Self { rank, workers, regions: FastMap::default(), memberships: (0..locations).map(|_| Vec::new()).collect() }
    }

    pub fn is_worker(&self, location: u32) -> bool {
        (1..=self.workers).contains(&location)
    }

    fn innermost(&mut self, location: u32) -> Option<(&mut Membership, &mut Region)> {
        let membership = self.memberships[location as usize].last_mut()?;
        let region = self.regions.get_mut(&membership.team)?;
        Some((membership, region))
    }

    /// The closing barrier that the location is in, if it is.
    #[inline]
    pub fn closing_barrier(&self, location: u32) -> Option<ActivityId> {
        let membership = self.memberships[location as usize].last().filter(|membership| membership.has_arrived)?;
        Some(self.regions.get(&membership.team)?.closing_barrier)
    }

    pub fn fork(&mut self, team: u32, fork: Entry, activity: ActivityId, closing_barrier: ActivityId) {
        let region = self.regions.entry(team).or_default();
        region.members.clear();
        (region.fork, region.activity, region.closing_barrier, region.arrivals) =
            (fork, activity, closing_barrier, [fork; 4]);
    }

    pub fn idle(&self, location: u32, until: Entry, history: &mut History) {
        let delay = self.is_worker(location).then_some(Delay::IdleThreads);
        history.wait(location, State::IDLE, until.time, until, delay, history.end(location));
    }

    pub fn begin(&mut self, team: u32, location: u32, time: u64, history: &mut History) {
        let Some(region) = self.regions.get_mut(&team) else { return };
        region.members.push(location);
        let (fork, activity) = (region.fork, region.activity);
        if location != fork.location {
            self.memberships[location as usize].clear();
            self.idle(location, fork, history);
        }
        history.manage(location, activity, time);
        self.memberships[location as usize].push(Membership { team, barriers: 0, has_arrived: false });
    }

    pub fn enter_barrier(&mut self, location: u32, time: u64) {
        let rank = self.rank;
        let Some((membership, region)) = self.innermost(location) else { return };
        membership.barriers += 1;
        let latest = &mut region.arrivals[membership.barriers % 4];
        *latest = Entry { time, rank, location }.max(*latest);
    }

    pub fn leave_barrier(&mut self, location: u32, activity: ActivityId, time: u64, history: &mut History) {
        let Some((membership, region)) = self.innermost(location) else { return };
        let [latest, before] = [0, 3].map(|back| region.arrivals[(membership.barriers + back) % 4]);
        history.wait(
            location,
            State::waiting(activity),
            latest.time.min(time),
            latest,
            Some(Delay::TeamBarrier),
            before.time,
        );
    }

    pub fn arrive(&mut self, location: u32) {
        self.innermost(location).into_iter().for_each(|(membership, _)| membership.has_arrived = true);
    }

    /// Ends the closing barrier for all members. The last to arrive is the one whose last task ends last.
    pub fn join(&mut self, master: u32, time: u64, history: &mut History) {
        let Some(Membership { team, barriers, .. }) = self.memberships[master as usize].pop() else { return };
        let Some(region) = self.regions.get(&team) else { return };
        let arrival = |&location: &u32| Entry { time: history.end(location).min(time), rank: self.rank, location };
        let Some(latest) = region.members.iter().map(arrival).max() else { return };
        let (state, since) = (State::waiting(region.closing_barrier), region.arrivals[barriers % 4].time);
        for &member in &region.members {
            history.wait(member, state, latest.time, latest, Some(Delay::TeamBarrier), since);
            history.work(member, region.closing_barrier, time);
            self.memberships[member as usize].pop_if(|membership| membership.team == team);
        }
    }

    /// Workers without a team are idle up to the end of the window.
    pub fn end(&self, time: u64, history: &mut History) {
        for worker in (1..=self.workers).filter(|&worker| self.memberships[worker as usize].is_empty()) {
            self.idle(worker, Entry { time, rank: self.rank, location: 0 }, history);
        }
    }
}
