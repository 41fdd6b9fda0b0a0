//! What is logged. A [`Event::Call`] comes first, and the events up to the next one say what that call did.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// Tells a request from all others of its process. Unlike a handle, it is never used again.
pub type RequestId = u64;

/// Communicators and windows are *circles*, known by a small number that a [`Event::Circle`] defines.
/// A `peer` is a rank in the world, a `source` one in the circle. A call without a `request` blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Times are ticks. A thread's calls never overlap.
    Call {
        node: u32,
        enter: u64,
        leave: u64,
    },
    /// The call was made from a callback inside another, so it has no time of its own.
    Untimed,
    /// Since the call before, the thread has spent this long in polls that found nothing, the last of them at `node`.
    Polled {
        node: u32,
        ticks: u64,
    },
    /// `id` is the same on all members. In an inter-communicator, `size` counts both groups, and `side` is 1 or 2.
    Circle {
        circle: u32,
        id: u64,
        rank: u32,
        size: u32,
        side: u8,
    },
    /// Adds to the circle's neighbourhood.
    Neighbour {
        circle: u32,
        peer: u32,
        is_source: bool,
    },
    Send {
        request: Option<RequestId>,
        circle: u32,
        peer: u32,
        tag: u64,
        bytes: u64,
        mode: SendMode,
    },
    /// `None` for a wildcard.
    Receive {
        request: Option<RequestId>,
        circle: u32,
        source: Option<u32>,
        tag: Option<u64>,
    },
    /// A probe that has found a message. If it has taken it, it gives it a number.
    Probe {
        circle: u32,
        source: u32,
        tag: u64,
        message: Option<RequestId>,
    },
    /// The receive of a message that a probe has taken.
    Claim {
        request: Option<RequestId>,
        message: RequestId,
    },
    Collective {
        request: Option<RequestId>,
        circle: u32,
        what: Collective,
    },
    Completed {
        request: RequestId,
    },
    /// Completes a receive that was posted with a wildcard.
    Arrived {
        request: RequestId,
        source: u32,
        tag: u64,
    },
    Cancelled {
        request: RequestId,
    },
    /// The call has completed a file access.
    FileAccess,
    /// `peer` is `None` if the call concerns all targets.
    Rma {
        circle: u32,
        action: Rma,
        peer: Option<u32>,
    },
    /// An operation whose partner is not in this world, or whose communicator was not seen to be made.
    Foreign,
    Team(Team),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum SendMode {
    Standard,
    Synchronous,
    Buffered,
    /// Some partitions are ready. The last such event of a request starts its message.
    Partitions,
}

/// One rank's part in a collective operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective {
    pub pattern: Pattern,
    pub is_root: bool,
    /// Whether it has data for others.
    pub sends: bool,
    /// Whether it gets data. For a fence: whether it closes an epoch.
    pub receives: bool,
}

impl Collective {
    pub const fn without_data(pattern: Pattern) -> Self {
        Self { pattern, is_root: false, sends: false, receives: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
pub enum Pattern {
    Barrier,
    AllToAll,
    /// `MPI_Alltoallv` and `MPI_Alltoallw`, in which a rank need not hear from all others.
    Irregular,
    OneToAll,
    AllToOne,
    Scan,
    Neighbours,
    NewCommunicator,
    NewWindow,
    FreeWindow,
    Fence,
    Finalize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Rma {
    /// These two come once for each member of the call's group.
    Post,
    Start,
    Complete,
    Wait,
    /// A put, get or atomic operation.
    Access,
    LockShared,
    LockExclusive,
    Flush,
    Unlock,
}

/// A step in the life of an OpenMP team. Executions that have one number do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Team {
    /// `barrier` is the node of the region's closing barrier.
    Fork {
        team: u32,
        barrier: u32,
    },
    /// The thread starts on the body, and its time now counts in `slot`.
    Begin {
        team: u32,
        slot: u32,
    },
    Barrier,
    /// The thread has come to the closing barrier.
    Arrive,
    Join,
    /// The thread goes on outside any team.
    Leave {
        slot: u32,
    },
}
