//! Follows the OpenMP teams of one rank through its calls, and finds who waits for whom in them.

use ahash::AHashMap;

use super::window::{Dependency, Edge, NO_POINT, PointId, entry, exit};

/// One execution of a parallel region.
struct Region {
    /// The call that has forked it, unless that was before the window.
    fork: Option<u32>,
    /// The threads that have begun it.
    members: Vec<usize>,
    /// For each of its barriers, an index into [`Teams::barriers`].
    barriers: Vec<usize>,
}

struct Membership {
    team: u32,
    /// The number of barriers that the thread has entered in the region.
    barriers: usize,
    has_arrived: bool,
}

#[derive(Default)]
pub struct Teams {
    /// The latest region of each team number.
    regions: AHashMap<u32, Region>,
    /// For each thread that has been in a team, the regions that it is in, the innermost last.
    memberships: AHashMap<usize, Vec<Membership>>,
    /// For each barrier inside a region, the calls of its members.
    pub barriers: Vec<Vec<u32>>,
    /// The edges from each fork to its members, and from those to the join.
    pub edges: Vec<Edge>,
}

impl Teams {
    /// Whether the thread is in the barrier that closes a region, where it does not compute between its tasks.
    pub fn has_arrived(&self, thread: usize) -> bool {
        self.memberships.get(&thread).and_then(|regions| regions.last()).is_some_and(|member| member.has_arrived)
    }

    fn innermost(&mut self, thread: usize) -> Option<&mut Membership> {
        self.memberships.get_mut(&thread)?.last_mut()
    }

    pub fn fork(&mut self, team: u32, call: u32) {
        self.regions.insert(team, Region { fork: Some(call), members: Vec::new(), barriers: Vec::new() });
    }

    /// `previous` is the thread's point before the call.
    pub fn begin(&mut self, team: u32, thread: usize, call: u32, previous: PointId) {
        let region =
            self.regions.entry(team).or_insert(Region { fork: None, members: Vec::new(), barriers: Vec::new() });
        region.members.push(thread);
        let memberships = self.memberships.entry(thread).or_default();
        if let Some(fork) = region.fork.filter(|&fork| exit(fork) != previous) {
            self.edges.push(Edge::immediate(entry(fork), entry(call), Dependency::Fork));
            memberships.clear();
        }
        memberships.push(Membership { team, barriers: 0, has_arrived: false });
    }

    pub fn barrier(&mut self, thread: usize, call: u32) -> Option<()> {
        let member = self.innermost(thread)?;
        let (team, number) = (member.team, member.barriers);
        member.barriers += 1;
        let region = self.regions.get_mut(&team)?;
        if region.barriers.len() == number {
            region.barriers.push(self.barriers.len());
            self.barriers.push(Vec::new());
        }
        self.barriers[*region.barriers.get(number)?].push(call);
        Some(())
    }

    pub fn arrive(&mut self, thread: usize) {
        self.innermost(thread).into_iter().for_each(|member| member.has_arrived = true);
    }

    /// `latest` gives a thread's last point so far. A member has arrived only there, since it may have run tasks.
    pub fn join(&mut self, thread: usize, call: u32, latest: impl Fn(usize) -> PointId) -> Option<()> {
        let team = self.memberships.get_mut(&thread)?.pop()?.team;
        for member in self.regions.remove(&team)?.members.into_iter().filter(|&member| member != thread) {
            if latest(member) != NO_POINT {
                self.edges.push(Edge::immediate(latest(member), entry(call), Dependency::Join));
            }
            self.memberships.entry(member).or_default().pop_if(|membership| membership.team == team);
        }
        Some(())
    }
}
