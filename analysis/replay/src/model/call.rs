//! A logged call, as the replay sees it.

use borsh::{BorshDeserialize, BorshSerialize};
use popmeter_eventlog::TeamEvent;
use serde::{Deserialize, Serialize};

/// How the replay treats the calls of one node of the call tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// An MPI call that needs no special treatment.
    Mpi,
    /// `MPI_Test` and its like, which count as waiting only at the end of a polling loop.
    Test,
    /// `MPI_Sendrecv` and its like, which have no Late Receiver.
    Exchange,
    /// A one-sided put, get or atomic operation. Waiting in these has wait states of its own.
    RmaAccess,
    /// An MPI-IO call, which keeps its length on an ideal network.
    File,
    /// A POSIX call, or an OpenMP construct that is neither `Management` nor `Body`.
    OutsideMpi,
    /// OpenMP's management of threads, such as a fork. Its time is neither waiting nor work.
    Management,
    /// A region in which the program's own code runs, such as a task. Its time is computation.
    Body,
}

impl CallKind {
    pub(crate) fn is_mpi(self) -> bool {
        match self {
            Self::Mpi | Self::Test | Self::Exchange | Self::RmaAccess | Self::File => true,
            Self::OutsideMpi | Self::Management | Self::Body => false,
        }
    }
}

/// The tests and probes between two logged calls that found nothing. The log has only their sum.
#[derive(Clone, Copy, Default)]
pub struct FailedPolls {
    /// The node of the last of them.
    pub node: u32,
    pub nanos: u64,
}

/// One call of one thread. Its times are nanoseconds on the job's clock.
#[derive(Clone, Copy, Default)]
pub struct LoggedCall {
    pub node: u32,
    pub enter: u64,
    pub leave: u64,
    /// The polls since the thread's previous logged call.
    pub polls: FailedPolls,
    /// What the call does to an OpenMP team, if it is an OpenMP construct.
    pub team: Option<TeamEvent>,
    /// Whether it was made from a callback inside another call, so that it has no time in which it could wait.
    pub is_untimed: bool,
    /// Whether it stands for a whole loop that did nothing but poll.
    pub is_polling_loop: bool,
}

/// A point in time on one thread of the job, which is nearly always the entry into a call: what another call waits for.
///
/// These are ordered by time first, so the maximum of several is the one that came last.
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
pub struct CallEntry {
    pub time: u64,
    pub rank: u32,
    pub location: u32,
}
