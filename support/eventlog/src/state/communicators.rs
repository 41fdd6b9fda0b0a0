//! The state of a process's communicators and windows.

use std::collections::BTreeMap;

use popmeter_primitives::FastMap;
use serde::{Deserialize, Serialize};

use super::tally::{GROUPS, MessageTally, NEIGHBOUR_TAG, WIN_COMPLETE_TAG, WIN_POST_TAG, tag_group};
use super::undo::{UndoKind, UndoRecord};
use crate::event::{CollectivePattern, Event, Rma};

/// A process's point-to-point sends to one other process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SentTotals {
    pub messages: u64,
    pub bytes: u64,
}

/// The messages of one group of tags, in one direction, between this process and another on one communicator.
#[derive(Clone, Copy, Debug)]
pub struct GroupTally {
    pub comm_id: u64,
    /// This process's rank in the communicator, or `None` for made-up messages, which name ranks in `MPI_COMM_WORLD`.
    pub own_rank: Option<u32>,
    /// The destination or the source, as [`Event::Send`] or [`Event::Receive`] has it.
    pub peer: u32,
    pub group: u64,
    /// A send counts when it starts, and a receive when it completes.
    pub is_sent: bool,
    pub tally: MessageTally,
}

/// All that is known of a communicator apart from its messages. The first four fields are those of its definition.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct CommHeader {
    id: u64,
    rank: u32,
    size: u32,
    side: u8,
    /// The numbers of blocking and of non-blocking collective operations that have started.
    collectives: [u64; 2],
    /// Each neighbour's rank in `MPI_COMM_WORLD`, and whether it is a source.
    neighbours: Vec<(u32, bool)>,
    /// For a window, the locks that this process holds, by their target.
    locks: BTreeMap<Option<u32>, Rma>,
}

/// A peer, a group of tags and a direction, packed into one word.
type GroupKey = u64;

#[derive(Default)]
struct GroupState {
    tally: MessageTally,
    bytes: u64,
    used_in: u64,
}

#[derive(Default)]
pub(super) struct Communicator {
    header: CommHeader,
    groups: FastMap<GroupKey, GroupState>,
    used_in: u64,
}

impl Communicator {
    /// Adds `count` messages of `bytes` each. A negative count takes messages back.
    #[inline(always)]
    pub fn count(&mut self, is_sent: bool, peer: u32, tag: u64, count: i64, bytes: u64, undo: &mut UndoRecord) {
        let key = u64::from(peer) << 8 | tag_group(tag) << 1 | u64::from(is_sent);
        let group = self.groups.entry(key).or_default();
        if undo.is_first_use(&mut group.used_in) {
            undo.save(UndoKind::Group, (self.header.id, key, group.tally));
        }
        group.tally.add(MessageTally::of(count, tag));
        group.bytes = group.bytes.wrapping_add(bytes.wrapping_mul(count as u64));
    }

    pub fn add_neighbour(&mut self, peer: u32, is_source: bool) {
        self.header.neighbours.push((peer, is_source));
    }

    pub fn start_collective(&mut self, pattern: CollectivePattern, is_nonblocking: bool, undo: &mut UndoRecord) {
        if pattern != CollectivePattern::Neighbours {
            return self.header.collectives[usize::from(is_nonblocking)] += 1;
        }
        for index in 0..self.header.neighbours.len() {
            let (peer, is_source) = self.header.neighbours[index];
            self.count(!is_source, peer, NEIGHBOUR_TAG, 1, 0, undo);
        }
    }

    /// Both made-up messages of an active-target epoch count at its start, since a replay that has not seen the start
    /// ignores the rest of the epoch.
    pub fn one_sided(&mut self, action: Rma, peer: Option<u32>, undo: &mut UndoRecord) {
        match (action, peer) {
            (Rma::Post | Rma::Start, Some(peer)) => {
                self.count(action == Rma::Post, peer, WIN_POST_TAG, 1, 0, undo);
                self.count(action == Rma::Start, peer, WIN_COMPLETE_TAG, 1, 0, undo);
            }
            (Rma::LockShared | Rma::LockExclusive, _) => _ = self.header.locks.insert(peer, action),
            (Rma::Unlock, _) => _ = self.header.locks.remove(&peer),
            _ => {}
        }
    }

    fn tallies(&self) -> impl Iterator<Item = (GroupTally, u64)> {
        self.groups.iter().map(|(&key, &GroupState { tally, bytes, .. })| {
            let (peer, group, is_sent) = ((key >> 8) as u32, key >> 1 & 0x7f, key & 1 == 1);
            let own_rank = (group < GROUPS).then_some(self.header.rank);
            (GroupTally { comm_id: self.header.id, own_rank, peer, group, is_sent, tally }, bytes)
        })
    }

    fn add_sends_to(&self, totals: &mut BTreeMap<u32, SentTotals>) {
        let is_real_send = |(group, _): &(GroupTally, u64)| group.is_sent && group.own_rank.is_some();
        for (GroupTally { peer, tally, .. }, bytes) in self.tallies().filter(is_real_send) {
            let total = totals.entry(peer).or_default();
            total.messages += tally.count as u64;
            total.bytes += bytes;
        }
    }
}

/// The communicators and windows of one process.
#[derive(Default)]
pub(super) struct Communicators {
    /// The recorder gives out numbers from 0 up, and uses them again.
    by_number: Vec<Option<Box<Communicator>>>,
    /// In a state that is restored from undo records: the number of each of those by its id, and the communicators that
    /// get their number only later in the window, by their id.
    restored_numbers: FastMap<u64, u32>,
    defined_later: FastMap<u64, Communicator>,
    /// The sends on communicators whose numbers have been given to others, by destination.
    earlier_sends: BTreeMap<u32, SentTotals>,
}

impl Communicators {
    fn place(&mut self, number: u32) -> &mut Option<Box<Communicator>> {
        self.by_number.resize_with(self.by_number.len().max(number as usize + 1), || None);
        &mut self.by_number[number as usize]
    }

    fn numbered(&self) -> impl Iterator<Item = (u32, &Communicator)> {
        (0..).zip(&self.by_number).filter_map(|(number, communicator)| Some((number, communicator.as_deref()?)))
    }

    /// Follows an [`Event::Communicator`].
    pub fn define(&mut self, number: u32, id: u64, rank: u32, size: u32, side: u8) {
        let header = CommHeader { id, rank, size, side, ..CommHeader::default() };
        let mut groups = self.defined_later.remove(&id).unwrap_or_default().groups;
        match self.place(number).take() {
            Some(restored) if restored.header.id == id => groups = restored.groups,
            Some(freed) => freed.add_sends_to(&mut self.earlier_sends),
            None => {}
        }
        *self.place(number) = Some(Box::new(Communicator { header, groups, used_in: 0 }));
    }

    /// Returns the communicator that an event uses, if it has been defined.
    #[inline(always)]
    pub fn used(&mut self, number: u32, undo: &mut UndoRecord) -> Option<&mut Communicator> {
        let communicator = self.by_number.get_mut(number as usize)?.as_deref_mut()?;
        if undo.is_first_use(&mut communicator.used_in) {
            undo.save(UndoKind::Communicator, (number, &communicator.header));
        }
        Some(communicator)
    }

    /// Applies an entry of an undo record, unless an earlier one has been about the same communicator.
    pub fn restore(&mut self, (number, header): (u32, CommHeader)) {
        let id = header.id;
        let communicator = Communicator { header, ..Communicator::default() };
        if self.place(number).as_ref().is_none_or(|first| first.header.id == id) {
            self.restored_numbers.insert(id, number);
            self.place(number).get_or_insert(Box::new(communicator));
        } else {
            self.defined_later.entry(id).or_insert(communicator);
        }
    }

    /// Applies an entry of an undo record, unless an earlier one has been about the same group.
    pub fn restore_group(&mut self, (id, key, tally): (u64, GroupKey, MessageTally)) {
        let numbered =
            self.restored_numbers.get(&id).and_then(|&number| self.by_number[number as usize].as_deref_mut());
        if let Some(communicator) = numbered.or(self.defined_later.get_mut(&id)) {
            communicator.groups.entry(key).or_insert(GroupState { tally, ..GroupState::default() });
        }
    }

    /// Events that tell a replay of all communicators as they are now.
    pub fn definitions(&self) -> impl Iterator<Item = Event> {
        self.numbered().flat_map(|(comm, Communicator { header, .. })| {
            let CommHeader { id, rank, size, side, collectives: [blocking, nonblocking], .. } = *header;
            let neighbours =
                header.neighbours.iter().map(move |&(peer, is_source)| Event::Neighbour { comm, peer, is_source });
            let locks = header.locks.iter().map(move |(&peer, &action)| Event::Rma { comm, action, peer });
            [
                Event::Communicator { comm, id, rank, size, side },
                Event::EarlierCollectives { comm, blocking, nonblocking },
            ]
            .into_iter()
            .chain(neighbours)
            .chain(locks)
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.numbered().map(|(_, communicator)| communicator.header.id)
    }

    pub fn tallies(&self) -> Vec<GroupTally> {
        self.numbered()
            .map(|(_, communicator)| communicator)
            .chain(self.defined_later.values())
            .flat_map(Communicator::tallies)
            .map(|(group, _)| group)
            .collect()
    }

    /// All sends so far, by their destination's rank in `MPI_COMM_WORLD`.
    pub fn sent(&self) -> BTreeMap<u32, SentTotals> {
        let mut totals = self.earlier_sends.clone();
        for (_, communicator) in self.numbered() {
            communicator.add_sends_to(&mut totals);
        }
        totals.retain(|_, total| total.messages > 0);
        totals
    }
}
