//! The results of a replay. Times are nanoseconds.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use popmeter_metrics::{IdealNetwork, WaitState};
use serde::{Deserialize, Serialize};

use super::per_network::PerNetwork;

/// The kinds of waiting for which delay costs are reported separately.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, BorshSerialize, BorshDeserialize,
)]
pub enum DelayKind {
    LateSender,
    LateReceiver,
    Barrier,
    AllToAll,
    OneToAll,
    AllToOne,
    OtherMpi,
    /// Waiting at an OpenMP barrier.
    TeamBarrier,
    /// OpenMP workers without a team, which count as waiting for their master's next fork.
    IdleThreads,
}

impl DelayKind {
    pub(crate) fn of(state: WaitState) -> Self {
        match state {
            WaitState::LateSender => Self::LateSender,
            WaitState::LateReceiver => Self::LateReceiver,
            WaitState::Barrier => Self::Barrier,
            WaitState::AllToAll => Self::AllToAll,
            WaitState::LateBroadcast => Self::OneToAll,
            WaitState::EarlyReduce => Self::AllToOne,
            WaitState::Probe
            | WaitState::Polling
            | WaitState::EarlyScan
            | WaitState::Irregular
            | WaitState::Neighbours
            | WaitState::NonBlocking
            | WaitState::NewCommunicator
            | WaitState::Finalize
            | WaitState::NewWindow
            | WaitState::FreeWindow
            | WaitState::Fence
            | WaitState::LatePost
            | WaitState::EarlyTransfer
            | WaitState::EarlyWait
            | WaitState::LockInSynchronisation
            | WaitState::LockInTransfer
            | WaitState::ProgressInSynchronisation
            | WaitState::ProgressInTransfer => Self::OtherMpi,
            // These never have costs of their own. They are parts of a wait above, or no waiting at all.
            WaitState::WrongOrderDifferentSource
            | WaitState::WrongOrderSameSource
            | WaitState::EarlyFence
            | WaitState::LateComplete
            | WaitState::BarrierCompletion
            | WaitState::AllToAllCompletion => Self::OtherMpi,
        }
    }

    /// Whether this is waiting in MPI, as opposed to waiting for another thread of an OpenMP team.
    pub(crate) fn is_mpi(self) -> bool {
        match self {
            Self::LateSender
            | Self::LateReceiver
            | Self::Barrier
            | Self::AllToAll
            | Self::OneToAll
            | Self::AllToOne
            | Self::OtherMpi => true,
            Self::TeamBarrier | Self::IdleThreads => false,
        }
    }
}

/// A quantity that the replay computes for each activity and location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Measure {
    /// The time in a wait state, without the parts that have a wait state of their own.
    Wait(WaitState),
    /// The number of Late Sender instances. `is_empty` is for messages of zero bytes.
    LateSenders { is_empty: bool, wrong_order: bool },
    /// The number of Late Receiver instances. Each counts in the call that started the send, not the one that waited.
    LateReceivers { is_empty: bool },
    /// The number of instances of any wait state.
    Waits,
    /// The number of pairwise one-sided synchronisations with a process, although no access was made between the two.
    UnneededSynchronisations,
    /// The time that a master's MPI calls still take on an ideal network. The caller must add what the replay does not
    /// re-time: MPI-IO calls, and calls in parallel regions on a network that leaves those as they are.
    Ideal(IdealNetwork),
    /// The time on the critical path.
    CriticalPath,
    /// The time that is neither waiting nor the management of threads. Critical-path imbalance refers to its mean.
    Work,
    /// The waiting elsewhere that a delay in this activity has caused directly.
    ShortTermCost(DelayKind),
    /// The further waiting that those direct waits have caused in turn. The kind is that of the direct wait.
    LongTermCost(DelayKind),
    /// For an estimate from windows: the sum of the standard deviations of the wait states' times.
    WaitError,
    /// For an estimate from windows: the standard deviation of the time on the usual ideal network.
    IdealError,
}

/// The value of one measure for one activity on one location. "Severity" is Cube's word for such a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Severity {
    pub measure: Measure,
    /// The identity that [`crate::ReplayInput::identify`] has given the activity.
    pub activity: u64,
    pub location: u32,
    pub value: u64,
}

/// This rank's point-to-point sends to one other rank, and its waiting for that rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PartnerTotals {
    pub messages_sent: u64,
    pub bytes_sent: u64,
    /// The nanoseconds in all wait states whose cause was on the other rank.
    pub waited_for: u64,
}

/// How many of each wait state's longest instances are kept.
pub const WORST_KEPT: usize = 5;

/// One occurrence of a wait state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitInstance {
    pub length: u64,
    /// When the wait began. In the findings, that is counted from the start of the measurement window.
    pub start: u64,
    pub location: u32,
    /// The rank that was waited for.
    pub partner: u32,
    /// The identity of the activity that waited.
    pub activity: u64,
}

/// Counts the operations that could not be replayed exactly. The report has a note for each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QualityCounts {
    /// Sends and receives that lack their counterpart, and in an exact replay also such collective calls.
    pub unmatched: u64,
    /// Operations that the replay has skipped: all on a channel or communicator that has an unmatched one, and receives
    /// whose message may have gone to an earlier wildcard receive that was not seen to complete.
    pub left_out: u64,
    /// Operations with a process outside `MPI_COMM_WORLD`, or on a communicator whose creation was not seen.
    pub foreign: u64,
    /// Operations that overlapped another thread's on the same channel, so that their order is not known.
    pub ambiguous: u64,
    /// Clock condition violations: operations that, by the clocks, ended before their counterpart began.
    pub violations: u64,
    /// Dependencies that the ideal networks had to ignore, as they formed a cycle.
    pub ignored: u64,
}

impl QualityCounts {
    pub(crate) fn add(&mut self, other: Self) {
        self.unmatched += other.unmatched;
        self.left_out += other.left_out;
        self.foreign += other.foreign;
        self.ambiguous += other.ambiguous;
        self.violations += other.violations;
        self.ignored += other.ignored;
    }
}

/// What the estimates of a replay rest on, and how good they are. Errors are one standard deviation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleSummary {
    /// Why the whole run was not replayed, and what would help.
    pub reason: String,
    /// The number of windows around sample points.
    pub windows: usize,
    /// The time that has been counted in those, and in the windows around silences.
    pub covered: u64,
    /// The error of the runtime on the usual ideal network.
    pub ideal_error: u64,
    /// The error of each wait state's time on all ranks together, which includes the states that are a part of it.
    pub wait_errors: BTreeMap<WaitState, u64>,
}

/// The figures of the whole job. All ranks get the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplaySummary {
    /// The length of the measurement window.
    pub span: u64,
    /// `None` if the whole run was replayed. Otherwise all results but the pairs' messages and bytes are estimates.
    pub sample: Option<SampleSummary>,
    /// Why there are no critical path and no long-term costs, if there are none.
    pub no_path: Option<String>,
    /// How long the run would take on each ideal network.
    pub ideal: PerNetwork<u64>,
    /// The most time that any master spent outside MPI.
    pub most_outside_mpi: u64,
    /// The number of logged calls and OpenMP constructs that were replayed.
    pub events: u64,
    /// The size of all ranks' logs.
    pub log_bytes: u64,
    /// The number of instances of each wait state.
    pub instances: BTreeMap<WaitState, u64>,
    pub quality: QualityCounts,
}

impl ReplaySummary {
    /// Adds another rank's figures. The first three fields are the same on all ranks already.
    pub(crate) fn merge(&mut self, other: Self) {
        self.ideal = PerNetwork::from_fn(|network| self.ideal[network].max(other.ideal[network]));
        self.most_outside_mpi = self.most_outside_mpi.max(other.most_outside_mpi);
        self.events += other.events;
        self.log_bytes += other.log_bytes;
        for (state, count) in other.instances {
            *self.instances.entry(state).or_default() += count;
        }
        self.quality.add(other.quality);
    }
}

/// One rank's results.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    /// All values that are not zero, sorted by measure, activity and location.
    pub values: Vec<Severity>,
    /// The totals for each rank that this one has sent to or waited for.
    pub pairs: BTreeMap<u32, PartnerTotals>,
    /// The longest instances of each wait state, the longest first. Those in the wrong order count as Late Sender.
    pub worst: BTreeMap<WaitState, Vec<WaitInstance>>,
    pub summary: ReplaySummary,
}
