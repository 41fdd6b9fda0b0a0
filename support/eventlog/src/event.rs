//! The events of a log.
//!
//! An [`Event::Call`] comes first, and the events up to the next `Call` say what that call did. These fields recur:
//!
//! - `node` is a node of the recorder's call tree, which stands for one call path.
//! - `comm` is the small number by which this process knows a communicator or a window. An [`Event::Communicator`]
//!   defines it, and may later define it anew.
//! - `peer` is a rank in `MPI_COMM_WORLD`, whereas `source` is a rank in the communicator, as in an `MPI_Status`.
//! - `request` is `None` for a blocking call.

use serde::{Deserialize, Serialize};

/// Declares an enum without fields, together with `ALL`, so that the list by which the codec decodes it cannot miss a
/// variant.
macro_rules! enum_with_list {
    ($(#[$attribute:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            /// All variants, in the order of their declaration. `variant as usize` is the index.
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}

/// Identifies a request within its process. Unlike an `MPI_Request` handle, an id is never used again.
pub type RequestId = u64;

/// One record of a thread's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The thread was in a call from `enter` to `leave`, in ticks. The calls of one thread never overlap.
    Call { node: u32, enter: u64, leave: u64 },
    /// The call was made from a callback inside another call, so it has no time of its own.
    Untimed,
    /// Between the previous logged call and this one, the thread spent `ticks` in tests and probes that found nothing.
    /// `node` is the last of those.
    Polled { node: u32, ticks: u64 },
    /// The call was a test or a probe that ended a loop which did nothing but poll. Its `enter` is that of the loop's
    /// first poll, so it stands for the whole loop.
    PollingLoop,
    /// The call created a communicator or a window, in which this process has `rank`. `id` is the same on all members.
    /// In an inter-communicator, `size` counts both groups and `side` is 1 or 2 by group. Otherwise `side` is 0.
    Communicator { comm: u32, id: u64, rank: u32, size: u32, side: u8 },
    /// So many collective operations had been started on the communicator before this log begins. Only the log of a
    /// window has this event.
    EarlierCollectives { comm: u32, blocking: u64, nonblocking: u64 },
    /// Adds a source or a destination to this process's neighbours in the communicator's virtual topology.
    Neighbour { comm: u32, peer: u32, is_source: bool },
    /// The call started a send.
    Send { request: Option<RequestId>, comm: u32, peer: u32, tag: u64, bytes: u64, mode: SendMode },
    /// The call posted a receive. `None` stands for `MPI_ANY_SOURCE` or `MPI_ANY_TAG`.
    Receive { request: Option<RequestId>, comm: u32, source: Option<u32>, tag: Option<u64> },
    /// The call's blocking receive or probe was for `MPI_ANY_SOURCE`. Its own event has the source that it got.
    AnySource,
    /// A probe found a message. A matching probe (`MPI_Mprobe`) also takes the message, and names it `message`.
    Probe { comm: u32, source: u32, tag: u64, message: Option<RequestId> },
    /// The call (`MPI_Mrecv` or `MPI_Imrecv`) started to receive the message that a matching probe has taken.
    MatchedReceive { request: Option<RequestId>, message: RequestId },
    /// The call started a collective operation.
    Collective { request: Option<RequestId>, comm: u32, what: Collective },
    /// The call completed a request.
    Completed { request: RequestId },
    /// The call completed a receive that was posted with a wildcard, and this is the envelope of its message.
    WildcardCompleted { request: RequestId, source: u32, tag: u64 },
    /// The request was cancelled, so it has sent or received nothing.
    Cancelled { request: RequestId },
    /// The call completed a non-blocking MPI-IO request.
    FileAccess,
    /// The call was a one-sided call on a window. `peer` is `None` if it names no single process, as
    /// `MPI_Win_lock_all`.
    Rma { comm: u32, action: Rma, peer: Option<u32> },
    /// The call started an operation that the replay cannot follow: its partner is outside `MPI_COMM_WORLD`, or the
    /// creation of its communicator was not seen.
    Foreign,
    /// The call was an OpenMP construct, not an MPI call.
    Team(TeamEvent),
}

enum_with_list! {
    /// MPI's send modes, as far as they differ in whether the sender can wait for the receiver.
    pub enum SendMode {
        Standard,
        Synchronous,
        Buffered,
        /// Some partitions of a partitioned send became ready. The request's last such event starts its message.
        Partitions,
    }
}

/// One rank's part in a collective operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collective {
    pub pattern: CollectivePattern,
    pub is_root: bool,
    /// Whether the rank has data for others.
    pub sends: bool,
    /// Whether the rank gets data. For a fence, this says instead whether the fence closes an epoch.
    pub receives: bool,
    /// The size of the larger of the rank's two buffers.
    pub bytes: u64,
}

impl Collective {
    pub const fn without_data(pattern: CollectivePattern) -> Self {
        Self { pattern, is_root: false, sends: false, receives: false, bytes: 0 }
    }
}

enum_with_list! {
    /// The kinds of collective operation, which differ in who depends on whom and in the wait state that results.
    pub enum CollectivePattern {
        Barrier,
        /// Every rank needs data from every other, as in `MPI_Allreduce`. Scalasca calls these N x N.
        AllToAll,
        /// `MPI_Alltoallv` and `MPI_Alltoallw`, in which a rank need not hear from all others.
        Irregular,
        OneToAll,
        AllToOne,
        Scan,
        /// The neighbourhood collectives of a virtual topology.
        Neighbours,
        NewCommunicator,
        NewWindow,
        FreeWindow,
        Fence,
        Finalize,
    }
}

enum_with_list! {
    /// The one-sided calls, apart from those that are collective.
    pub enum Rma {
        /// `MPI_Win_post`, which is logged once for each origin in its group.
        Post,
        /// `MPI_Win_start`, which is logged once for each target in its group.
        Start,
        Complete,
        Wait,
        /// A put, a get or an atomic operation.
        Access,
        LockShared,
        LockExclusive,
        Flush,
        Unlock,
    }
}

/// A step in the execution of an OpenMP parallel region. A `team` number is used again only after its region has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TeamEvent {
    /// The thread forks a team. `barrier` is the node of the implicit barrier that closes the region.
    Fork { team: u32, barrier: u32 },
    /// The thread starts on the region's body, and its time now counts in the location that has the id `location_id`.
    Begin { team: u32, location_id: u32 },
    /// The call was a barrier inside the region.
    Barrier,
    /// The thread has reached the closing barrier.
    Arrive,
    /// The thread that forked the team has left the region.
    Join,
    /// The thread goes on outside any team, and its time counts in the location that has the id `location_id` again.
    Leave { location_id: u32 },
}
