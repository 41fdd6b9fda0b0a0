//! What a replay gives. Times are nanoseconds.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use popmeter_metrics::{IdealNetwork, WaitState};
use serde::{Deserialize, Serialize};

/// The kinds of waiting whose causes are told apart.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, BorshSerialize, BorshDeserialize,
)]
pub enum Delay {
    LateSender,
    LateReceiver,
    Barrier,
    AllToAll,
    OneToAll,
    AllToOne,
    OtherMpi,
    TeamBarrier,
    IdleThreads,
}

impl Delay {
    pub(crate) fn of(state: WaitState) -> Self {
        match state {
            WaitState::LateSender => Self::LateSender,
            WaitState::LateReceiver => Self::LateReceiver,
            WaitState::Barrier => Self::Barrier,
            WaitState::AllToAll => Self::AllToAll,
            WaitState::LateBroadcast => Self::OneToAll,
            WaitState::EarlyReduce => Self::AllToOne,
            _ => Self::OtherMpi,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Measure {
    Wait(WaitState),
    /// Instances of Late Sender, for messages with data or without.
    LateSenders {
        is_empty: bool,
        wrong_order: bool,
    },
    /// These count where the send has started.
    LateReceivers {
        is_empty: bool,
    },
    /// Instances of any wait state.
    Waits,
    UnneededSynchronisations,
    /// What a master's MPI calls still take on an ideal network, apart from calls that keep their whole length.
    Ideal(IdealNetwork),
    CriticalPath,
    /// Time that is neither waiting nor the management of threads.
    Work,
    ShortTermCost(Delay),
    LongTermCost(Delay),
}

/// An activity is known by the number that [`crate::Input::identify`] gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub measure: Measure,
    pub activity: u64,
    pub location: u32,
    pub value: u64,
}

/// What one rank has had to do with another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pair {
    pub messages_sent: u64,
    pub bytes_sent: u64,
    pub waited_for: u64,
}

/// How many of each wait state's longest instances are kept.
pub const WORST_KEPT: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub length: u64,
    /// From the start of the window.
    pub start: u64,
    pub location: u32,
    pub partner: u32,
    pub activity: u64,
}

/// What could not be replayed as it was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubts {
    /// Sends, receives and collective calls that lack their counterpart. Only the end of a run shows that.
    pub unmatched: u64,
    /// Those and all others of their channels or communicators, and receives that a wildcard may have got ahead of.
    pub left_out: u64,
    /// Operations with other worlds, or on communicators that were not seen to be made.
    pub foreign: u64,
    /// Operations that another thread's call on the same channel may have overtaken.
    pub ambiguous: u64,
    /// Operations that, by the clocks, ended before their counterpart began.
    pub violations: u64,
    /// Dependencies that the ideal network had to ignore, as they formed a cycle.
    pub ignored: u64,
}

impl Doubts {
    pub(crate) fn add(&mut self, other: Self) {
        self.unmatched += other.unmatched;
        self.left_out += other.left_out;
        self.foreign += other.foreign;
        self.ambiguous += other.ambiguous;
        self.violations += other.violations;
        self.ignored += other.ignored;
    }
}

/// The figures of the whole job, which all ranks have alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The length of the window, and of the part at its start that was replayed.
    pub span: u64,
    pub covered: u64,
    /// Why that is not all of it.
    pub cut: Option<String>,
    /// Why there are no critical path and long-term costs.
    pub no_path: Option<String>,
    /// For the covered part: its length by [`IdealNetwork`], and the most time that a master spent outside MPI.
    pub ideal: [u64; 3],
    pub most_outside_mpi: u64,
    /// Logged calls and OpenMP steps that were replayed, and the size of the logs.
    pub events: u64,
    pub log_bytes: u64,
    pub instances: BTreeMap<WaitState, u64>,
    pub doubts: Doubts,
}

impl Summary {
    pub(crate) fn merge(&mut self, other: Self) {
        self.ideal = std::array::from_fn(|variant| self.ideal[variant].max(other.ideal[variant]));
        self.most_outside_mpi = self.most_outside_mpi.max(other.most_outside_mpi);
        self.events += other.events;
        self.log_bytes += other.log_bytes;
        other.instances.into_iter().for_each(|(state, count)| *self.instances.entry(state).or_default() += count);
        self.doubts.add(other.doubts);
    }
}

/// One rank's results.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub values: Vec<Value>,
    /// By the other rank.
    pub pairs: BTreeMap<u32, Pair>,
    /// The longest first. Those in the wrong order count as Late Sender.
    pub worst: BTreeMap<WaitState, Vec<Instance>>,
    pub summary: Summary,
}
