//! An operation between its start and its completion, and what ranks tell each other about it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use borsh::{BorshDeserialize, BorshSerialize};
use popmeter_eventlog::Pattern;
use serde::{Deserialize, Serialize};

use crate::epochs::Epochs;
use crate::graph::{Address, Graph, Held, Port};
use crate::meetings::{Arrival, Verdict};
use crate::targets::{Query, Release};

/// The same on all ranks for one channel, communicator or collective operation.
pub type Key = u64;

/// A hash that is the same on all hosts.
pub fn mix(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0x243f_6a88_85a3_08d3, |hash: u64, word| {
        let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
        (product as u64 ^ (product >> 64) as u64).wrapping_add(hash.rotate_left(29))
    })
}

/// A communicator or a window.
#[derive(Default)]
pub struct Circle {
    pub id: u64,
    pub rank: u32,
    pub size: u32,
    pub side: u8,
    /// How many blocking and non-blocking collective operations have started on it. One kind never matches the other,
    /// and libraries let ranks interleave them differently.
    pub collectives: [Cell<u64>; 2],
    /// When all its members last waited for each other.
    pub synchronised: Cell<u64>,
    /// Peers, and whether each is a source.
    pub neighbours: RefCell<Vec<(u32, bool)>>,
    pub epochs: RefCell<Epochs>,
    /// The sources and tags of wildcard receives that are not seen to complete. Each may have taken a message.
    pub wildcards: RefCell<BTreeSet<(Option<u32>, Option<u64>)>>,
}

impl Circle {
    /// Whether such a wildcard may have taken a message with this source and tag.
    #[inline]
    pub fn has_rival(&self, source: u32, tag: u64) -> bool {
        let wildcards = self.wildcards.borrow();
        !wildcards.is_empty()
            && [(None, None), (Some(source), None), (None, Some(tag))].iter().any(|key| wildcards.contains(key))
    }
}

/// The entry into a call, by whoever made it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    BorshSerialize,
    BorshDeserialize,
    Serialize,
    Deserialize,
)]
pub struct Entry {
    pub time: u64,
    pub rank: u32,
    pub location: u32,
}

pub enum Role {
    /// `node` and `location` are those of its start.
    Send {
        serial: u64,
        is_empty: bool,
        is_synchronous: bool,
        node: u32,
        location: u32,
    },
    Receive,
    /// One neighbour's part in a neighbourhood collective.
    Neighbour,
    Meeting {
        key: Key,
        host: u32,
        pattern: Pattern,
        circle: Rc<Circle>,
        receives: bool,
        serial: u64,
    },
    /// A target's `MPI_Win_post`, as an origin awaits it.
    Exposure,
    /// An origin's `MPI_Win_complete`, as a target awaits it.
    Completion,
    Lock {
        serial: u64,
    },
    Progress {
        serial: u64,
    },
    FileAccess,
}

pub struct Operation {
    pub role: Role,
    /// The call that it may have waited for.
    pub partner: Cell<Option<Entry>>,
    /// For a receive, its bytes. For a completion, the end of that origin's last access, or 0.
    pub detail: Cell<u64>,
    pub verdict: Cell<Verdict>,
    /// The ideal time that its completion depends on.
    pub awaited: Cell<Option<Held>>,
    /// For a receive: the ideal time of its posting, once a send may depend on that.
    pub posted: Cell<Option<Held>>,
    /// Another part of the same request.
    pub sibling: Option<Rc<Operation>>,
}

impl Operation {
    pub fn new(role: Role) -> Rc<Self> {
        Self::beside(None, role)
    }

    pub fn beside(sibling: Option<Rc<Self>>, role: Role) -> Rc<Self> {
        let (partner, detail, verdict, awaited, posted) = Default::default();
        Rc::new(Self { role, partner, detail, verdict, awaited, posted, sibling })
    }

    /// This and its siblings.
    pub fn parts(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |part| part.sibling.as_deref())
    }

    /// It outlasts the stretch.
    pub fn keep(&self, graph: &Graph) {
        let times = self.parts().flat_map(|part| [&part.awaited, &part.posted]);
        times.for_each(|held| held.update(|held| held.map(|held| graph.keep(held))));
    }

    /// What replies know it by.
    pub fn serial(&self) -> Option<u64> {
        match self.role {
            Role::Send { serial, .. }
            | Role::Meeting { serial, .. }
            | Role::Lock { serial }
            | Role::Progress { serial } => Some(serial),
            _ => None,
        }
    }
}

/// What a sender wants to hear of the receive.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Interest {
    pub serial: u64,
    /// A receive that is posted later than this after the send does not matter.
    pub within: Option<u64>,
    pub is_rendezvous: bool,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Message {
    Sent {
        channel: Key,
        time: u64,
        location: u32,
        detail: u64,
        port: Port,
        interest: Option<Interest>,
    },
    /// Names the call that operation `serial` may have waited for.
    Partner {
        serial: u64,
        entry: Entry,
        port: Option<Port>,
    },
    Arrived(Arrival),
    Departed {
        meeting: Key,
        serial: u64,
        rank: u32,
        time: u64,
        is_firm: bool,
        port: Port,
    },
    Verdict {
        serial: u64,
        latest: Option<Entry>,
        verdict: Verdict,
    },
    /// Before this fence, the sender's last access to the receiver ended at `time`.
    Accessed {
        fence: Key,
        time: u64,
    },
    Query(Query),
    Release(Release),
    /// The ideal time at `port` is to go to `to`.
    Feed {
        port: Port,
        to: Address,
    },
    /// `port` will get one more ideal time.
    Expect {
        port: Port,
    },
    /// The sender has waited for the receiver until `time`.
    Waited {
        time: u64,
    },
}
