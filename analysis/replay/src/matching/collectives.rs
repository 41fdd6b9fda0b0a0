//! Matches the calls of a collective operation, on its coordinator.
//!
//! An *instance* is one execution of a collective operation by all members of a communicator. One rank, which need not
//! be a member, is its *coordinator*. That role rotates from instance to instance, so that all ranks share the work.
//!
//! Each member reports when it enters. One that others can depend on is a *contributor*: in a broadcast only the root
//! is, and in a barrier all are. A member that can depend on others also reports when it leaves. The coordinator sorts
//! the contributors by their entry, or in a scan by their rank, so that each leaving member depends on the first so
//! many of them. It replies with the latest of those, and connects their ideal clocks to the member's.

use std::collections::hash_map::Entry;

use popmeter_eventlog::CollectivePattern;

use crate::exchange::batches::SendBuffers;
use crate::ideal::graph::{ClockGraph, ClockRef};
use crate::messages::{
    ClockAddress, CollectiveEnter, CollectiveLeave, CollectiveOverlap, Contribution, ForwardMessage,
};
use crate::model::call::CallEntry;
use crate::model::hash::{MatchKey, ReplayMap};

/// The number of children of each clock in the trees that carry ideal times through a large instance.
const TREE_FAN_OUT: usize = 8;

/// An instance is kept for reuse only up to this many members. Otherwise all would grow to the largest in time.
const MAX_SPARE_CAPACITY: usize = 8;

/// Returns the world rank that coordinates instance number `ordinal` on a communicator of `size` members. On a small
/// communicator, one rank coordinates several instances in a row, which makes fewer and larger batches.
pub fn coordinator(comm_id: MatchKey, size: u32, ordinal: u64, ranks: u32) -> u32 {
    let turn = ordinal / u64::from(256 / size.max(1)).max(1);
    (comm_id.wrapping_add(turn) % u64::from(ranks)) as u32
}

/// Whether MPI's semantics order a member's part in the operation: if the leaving member and all contributors are
/// binding, it cannot have left before those that it depends on had entered. `has_data` says whether the member sends
/// data (for a contributor) or receives some (for a leaving member).
///
/// Otherwise the replay goes by the clocks, and a member depends only on those that entered before it left.
pub fn is_binding(pattern: CollectivePattern, has_data: bool) -> bool {
    use CollectivePattern::*;
    match pattern {
        Barrier | Finalize => true,
        AllToAll | OneToAll | AllToOne | Scan => has_data,
        Irregular | Neighbours | NewCommunicator | NewWindow | FreeWindow | Fence => false,
    }
}

/// A member that others can depend on.
struct Contributor {
    entry: CallEntry,
    contribution: Contribution,
    /// The coordinator's copy of the member's ideal entry time. It is made only if the instance outlasts the chunk in
    /// which the member entered, as the member's own clock does not.
    copy: Option<ClockRef>,
}

impl Contributor {
    /// The member's own clock, which exists only in the chunk in which it entered.
    fn member_clock(&self) -> ClockAddress {
        ClockAddress { rank: self.entry.rank, clock: self.contribution.clock }
    }

    /// A clock of the present chunk that has the member's ideal entry time.
    fn clock(&self, graph: &mut ClockGraph) -> ClockAddress {
        match self.copy {
            Some(copy) => {
                let clock = graph.clock_in_chunk(copy);
                graph.address(clock)
            }
            None => self.member_clock(),
        }
    }
}

/// The latest entries among the first so many contributors.
#[derive(Clone, Copy, Default)]
struct LatestEntries {
    of_all: Option<CallEntry>,
    /// This leaves out the contributors that have no data for the others.
    of_senders: Option<CallEntry>,
}

/// The ideal clock of a leaving member, which depends on the first `contributors` contributors.
#[derive(Clone, Copy)]
struct DependentClock {
    contributors: usize,
    clock: ClockAddress,
}

/// What the coordinator has heard of one instance.
#[derive(Default)]
struct CollectiveInstance {
    comm_id: MatchKey,
    /// The number of members, and how many of them have entered.
    size: u32,
    entered: u32,
    /// The number of members that have entered, and have yet to report that they have left.
    yet_to_leave: u32,
    /// The earliest time at which a member has left.
    first_leave: Option<u64>,
    contributors: Vec<Contributor>,
    /// The members that have left in the present chunk and await their reply, each with its rank in `MPI_COMM_WORLD`.
    leaving: Vec<(u32, CollectiveLeave)>,
    /// Whether the instance is listed in [`Coordinator::changed`].
    has_changed: bool,
}

/// The unfinished instances that this rank coordinates.
#[derive(Default)]
pub struct Coordinator {
    open: ReplayMap<MatchKey, CollectiveInstance>,
    /// The number of calls that have entered those instances which some member has not entered.
    pub queued: usize,
    /// The instances that a member has entered or left in the present chunk. Once they have been resolved, only those
    /// that go on are listed.
    changed: Vec<MatchKey>,
    /// Finished instances whose lists still have their memory, which saves allocating for each new one.
    spare: Vec<CollectiveInstance>,
    scratch: ReplyScratch,
}

/// Scratch space for [`CollectiveInstance::reply`].
#[derive(Default)]
struct ReplyScratch {
    /// Entry `n` is for the first `n` contributors.
    latest: Vec<LatestEntries>,
    dependents: Vec<DependentClock>,
}

impl Coordinator {
    fn change(&mut self, key: MatchKey) -> &mut CollectiveInstance {
        let instance = self.open.entry(key).or_insert_with(|| self.spare.pop().unwrap_or_default());
        if !std::mem::replace(&mut instance.has_changed, true) {
            self.changed.push(key);
        }
        instance
    }

    pub fn enter(&mut self, from: u32, entered: CollectiveEnter) {
        let instance = self.change(entered.instance);
        let queued_before = instance.queued();
        instance.comm_id = entered.comm_id;
        instance.size = entered.size;
        instance.entered += 1;
        instance.yet_to_leave += u32::from(entered.will_leave);
        if let Some(contribution) = entered.contribution {
            let entry = CallEntry { time: contribution.time, rank: from, location: contribution.location };
            instance.contributors.push(Contributor { entry, contribution, copy: None });
        }
        let queued = instance.queued();
        self.queued = self.queued + queued - queued_before;
    }

    pub fn leave(&mut self, from: u32, left: CollectiveLeave) {
        let instance = self.change(left.instance);
        instance.yet_to_leave = instance.yet_to_leave.saturating_sub(1);
        instance.first_leave = Some(instance.first_leave.map_or(left.time, |first| first.min(left.time)));
        instance.leaving.push((from, left));
    }

    /// Replies to all members that have left in this chunk, and forgets the instances that all members have left.
    pub fn resolve_all(&mut self, graph: &mut ClockGraph, outgoing: &mut SendBuffers) {
        self.changed.retain(|&key| {
            let Entry::Occupied(mut entry) = self.open.entry(key) else { return false };
            let instance = entry.get_mut();
            instance.has_changed = false;
            let goes_on = instance.entered < instance.size || instance.yet_to_leave > 0;
            if goes_on {
                for contributor in instance.contributors.iter_mut().filter(|contributor| contributor.copy.is_none()) {
                    contributor.copy = Some(graph.import(contributor.member_clock(), outgoing));
                }
            }
            if !instance.leaving.is_empty() {
                instance.reply(&mut self.scratch, graph, outgoing);
            }
            if !goes_on {
                let CollectiveInstance { mut contributors, leaving, .. } = entry.remove();
                contributors.clear();
                if contributors.capacity().max(leaving.capacity()) <= MAX_SPARE_CAPACITY {
                    self.spare.push(CollectiveInstance { contributors, leaving, ..CollectiveInstance::default() });
                }
            }
            goes_on
        });
    }

    /// At the end of a chunk, replaces the copies of the contributors' ideal clocks by their values.
    pub fn carry_over(&mut self, graph: &ClockGraph) {
        for key in self.changed.drain(..) {
            let Some(instance) = self.open.get_mut(&key) else { continue };
            for copy in instance.contributors.iter_mut().filter_map(|contributor| contributor.copy.as_mut()) {
                *copy = graph.carry_over(*copy);
            }
        }
    }

    /// Passes to `note` pairs of a contributor and a member that cannot have left before that one entered, with the
    /// nanoseconds between those two moments. Each member is paired with the lowest rank, in both directions.
    pub fn transit_times(&self, mut note: impl FnMut(u32, u32, i64)) {
        for CollectiveInstance { contributors, leaving, .. } in self.open.values() {
            let is_usable = |contribution: Contribution| contribution.is_binding && contribution.scan_rank.is_none();
            let entries = contributors.iter().filter(|other| is_usable(other.contribution)).map(|other| other.entry);
            let leaves = leaving.iter().filter(|(_, left)| left.is_binding).map(|(rank, left)| (*rank, left.time));
            let (Some(lowest_entry), Some(lowest_leave)) =
                (entries.clone().min_by_key(|entry| entry.rank), leaves.clone().min())
            else {
                continue;
            };
            let pairs = entries.map(|entry| (entry, lowest_leave)).chain(leaves.map(|leave| (lowest_entry, leave)));
            for (entry, (rank, left)) in pairs {
                note(entry.rank, rank, left as i64 - entry.time as i64);
            }
        }
    }

    /// For each instance that some member has not entered: its communicator's id, and how many members have entered.
    pub fn unmatched(&self) -> impl Iterator<Item = (MatchKey, usize)> {
        self.open.values().map(|instance| (instance.comm_id, instance.queued())).filter(|&(_, count)| count > 0)
    }
}

impl CollectiveInstance {
    /// The number of members that have entered, or 0 once all have.
    fn queued(&self) -> usize {
        if self.entered < self.size { self.entered as usize } else { 0 }
    }

    /// Tells each leaving member whom it may have waited for, and connects the ideal clocks accordingly.
    fn reply(&mut self, scratch: &mut ReplyScratch, graph: &mut ClockGraph, outgoing: &mut SendBuffers) {
        let ReplyScratch { latest, dependents } = scratch;
        let contributors = &mut self.contributors[..];
        contributors.sort_unstable_by_key(|contributor| (contributor.contribution.scan_rank, contributor.entry));
        let mut so_far = LatestEntries::default();
        latest.clear();
        latest.push(so_far);
        for contributor in &*contributors {
            so_far.of_all = so_far.of_all.max(Some(contributor.entry));
            if contributor.contribution.sends {
                so_far.of_senders = so_far.of_senders.max(Some(contributor.entry));
            }
            latest.push(so_far);
        }
        let last_entry = so_far.of_all.filter(|_| self.entered == self.size);
        let all_inside_for = last_entry.zip(self.first_leave).and_then(|(last, first)| first.checked_sub(last.time));
        let is_scan = contributors.iter().any(|contributor| contributor.contribution.scan_rank.is_some());
        let all_are_binding = contributors.iter().all(|contributor| contributor.contribution.is_binding);

        dependents.clear();
        for (rank, left) in self.leaving.drain(..) {
            let is_binding = left.is_binding && all_are_binding;
            // The member depends on this many of the sorted contributors.
            let count = match (is_scan, is_binding) {
                (true, true) => {
                    contributors.partition_point(|other| other.contribution.scan_rank < Some(left.comm_rank))
                }
                (true, false) => 0,
                (false, true) => contributors.len(),
                (false, false) => contributors.partition_point(|other| other.entry.time <= left.time),
            };
            let LatestEntries { of_all, of_senders } = latest[count];
            let is_violated = is_binding && of_all.is_some_and(|entry| entry.time > left.time);
            // A contributor without data is taken to have held the others up only if none of them left before it came.
            let latest = if all_inside_for.is_some() { of_all } else { of_senders };
            let lacks_contribution = is_binding && self.entered < self.size && (left.needs_all || count == 0);
            let overlap = CollectiveOverlap { all_inside_for, is_violated, lacks_contribution };
            outgoing.send(rank, ForwardMessage::CollectiveResolved { serial: left.serial, latest, overlap });
            if count > 0 {
                dependents
                    .push(DependentClock { contributors: count, clock: ClockAddress { rank, clock: left.clock } });
            }
        }
        if dependents.iter().all(|dependent| dependent.contributors == contributors.len())
            && contributors.iter().all(|contributor| contributor.copy.is_none())
        {
            connect_as_trees(contributors, dependents, graph, outgoing);
        } else {
            connect_as_chain(contributors, dependents, graph, outgoing);
        }
    }
}

/// Connects the clocks in the usual case, where all depend on all contributors and the instance lies within one chunk.
///
/// The contributors' own clocks form a tree that reduces to the latest time, and the dependent clocks form one that
/// broadcasts it. So no rank handles more than a few ideal times, however large the communicator is.
fn connect_as_trees(
    contributors: &[Contributor],
    dependents: &[DependentClock],
    graph: &mut ClockGraph,
    outgoing: &mut SendBuffers,
) {
    // The last contributor to enter is the root, because its ideal time is likely to be known last.
    let contributor = |index: usize| contributors[contributors.len() - 1 - index].member_clock();
    for index in 1..contributors.len() {
        graph.connect(contributor(index), contributor((index - 1) / TREE_FAN_OUT), outgoing);
    }
    for (index, dependent) in dependents.iter().enumerate() {
        let parent = match (index / TREE_FAN_OUT).checked_sub(1) {
            Some(parent) => dependents[parent].clock,
            None => contributor(0),
        };
        graph.connect(parent, dependent.clock, outgoing);
    }
}

/// Connects the clocks in the general case. The coordinator gets one clock for each number of contributors that some
/// member depends on. Each of those takes the maximum of the one before it and of the further contributors.
fn connect_as_chain(
    contributors: &[Contributor],
    dependents: &mut [DependentClock],
    graph: &mut ClockGraph,
    outgoing: &mut SendBuffers,
) {
    dependents.sort_by_key(|dependent| dependent.contributors);
    let mut included = 0;
    let mut previous = None;
    for group in dependents.chunk_by(|a, b| a.contributors == b.contributors) {
        let clock = graph.add_clock(0);
        let maximum = graph.address(clock);
        if let Some(previous) = previous {
            graph.connect(previous, maximum, outgoing);
        }
        for contributor in &contributors[included..group[0].contributors] {
            let from = contributor.clock(graph);
            graph.connect(from, maximum, outgoing);
        }
        for dependent in group {
            graph.connect(maximum, dependent.clock, outgoing);
        }
        included = group[0].contributors;
        previous = Some(maximum);
    }
}
