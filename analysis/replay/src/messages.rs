//! What ranks send each other in the first three rounds of a chunk of the forward pass (see `forward/mod.rs`).
//!
//! No message names its sender, because the receiver learns that from the batch in which it arrives. A rank that wants
//! a reply about an operation gives that operation a *serial* number, which the reply repeats.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::model::call::CallEntry;
use crate::model::hash::MatchKey;

/// The index of an ideal clock on its rank (see `ideal/graph.rs`). It is valid only in the present chunk.
pub type ClockId = u32;

/// Names an ideal clock on any rank.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct ClockAddress {
    pub rank: u32,
    pub clock: ClockId,
}

/// A message of the forward pass. `Matcher::receive` acts on all but the last kind.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum ForwardMessage {
    /// Tells a receiver that `location` entered a call at `time` that started a send on `channel`.
    SendStarted {
        channel: MatchKey,
        time: u64,
        location: u32,
        /// The value for `PendingOperation::detail`, which for an ordinary message is its size in bytes.
        detail: u64,
        /// The sender's clock that will get the ideal time of that entry.
        clock: ClockId,
        reply: Option<ReplyRequest>,
    },
    /// Names the call that the operation `serial` may have waited for: the posting of a send's receive, the release of
    /// a lock, or a target's return to MPI. For a rendezvous send, `clock` will get the ideal time of that call's
    /// entry.
    PartnerFound { serial: u64, entry: CallEntry, clock: Option<ClockId> },
    /// Tells the coordinator of a collective instance that a member has started it.
    CollectiveEntered(CollectiveEnter),
    /// Tells the coordinator that a member has completed it.
    CollectiveLeft(CollectiveLeave),
    /// The coordinator's reply to `CollectiveLeft`. `latest` is the last entry that the member may have waited for.
    CollectiveResolved { serial: u64, latest: Option<CallEntry>, overlap: CollectiveOverlap },
    /// Tells a target that the sender's last access to it, in the epoch that `fence` closes, ended at `time`.
    AccessedBeforeFence { fence: MatchKey, time: u64 },
    /// Asks a target what a call in a passive-target epoch has waited for.
    PassiveCall(PassiveCall),
    /// Tells a target that the sender has released its lock.
    LockReleased(LockRelease),
    /// Adds an edge from the receiver's `clock` to the clock `to`.
    AddEdge { clock: ClockId, to: ClockAddress },
    /// Tells the receiver that an edge to its `clock` has been added, so that the clock must await one more input.
    ExpectInput { clock: ClockId },
    /// The sender has waited for the receiver until `time`, which makes that a synchronisation point of the two.
    Waited { time: u64 },
}

/// A sender's request to be told when the matching receive was posted, which it needs to find a Late Receiver.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct ReplyRequest {
    pub serial: u64,
    /// The length of the call, if the send is blocking and not synchronous. A receive that was posted later than this
    /// after the send began cannot have held it up, and needs no reply.
    pub within: Option<u64>,
    /// Whether the send waits for its receive on an ideal network, so that the reply must name a clock.
    pub is_rendezvous: bool,
}

/// A member's start of a collective instance.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct CollectiveEnter {
    pub instance: MatchKey,
    /// The id of the communicator.
    pub comm_id: MatchKey,
    /// The number of the communicator's members, each of which sends one of these.
    pub size: u32,
    /// Whether this member can depend on others, and will therefore send a [`CollectiveLeave`].
    pub will_leave: bool,
    /// `None` if no other member can depend on this one, as for the receivers of a broadcast.
    pub contribution: Option<Contribution>,
}

/// The entry into a collective operation of a member that others can depend on.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Contribution {
    pub time: u64,
    pub location: u32,
    /// In a scan, the member's rank in the communicator. Only higher ranks depend on it.
    pub scan_rank: Option<u32>,
    /// This is false only for a member of an all-to-all operation that has no data for the others.
    pub sends: bool,
    /// Whether MPI's semantics rule out that a member which needs this one leaves earlier, whatever the clocks say.
    pub is_binding: bool,
    /// The member's clock that will get the ideal time of this entry.
    pub clock: ClockId,
}

/// A member's completion of a collective instance.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct CollectiveLeave {
    pub instance: MatchKey,
    pub serial: u64,
    /// The member's rank in the communicator.
    pub comm_rank: u32,
    /// When the member left the call that completed the operation.
    pub time: u64,
    /// Whether MPI's semantics rule out that this member leaves before the binding contributions have been made.
    pub is_binding: bool,
    /// Whether it depends on all other members, and not only on a root or on the lower ranks.
    pub needs_all: bool,
    /// The member's clock that is to get the latest ideal time of the contributions that it depends on.
    pub clock: ClockId,
}

/// How the members' calls of one collective instance lie to each other in time.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct CollectiveOverlap {
    /// If no member left before the last contributor entered: the time from that entry until the first member left.
    pub all_inside_for: Option<u64>,
    /// Whether this member, by the clocks, left before a contribution that it must have waited for.
    pub is_violated: bool,
    /// Whether a member that this one must wait for has not entered yet.
    pub lacks_contribution: bool,
}

/// An origin's call in a passive-target epoch: a lock, an access, a flush or an unlock.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct PassiveCall {
    pub window: MatchKey,
    /// A reply about a conflicting lock carries this number, and one about the target's progress carries `serial + 1`.
    pub serial: u64,
    pub enter: u64,
    pub leave: u64,
    /// Whether the origin's lock is exclusive.
    pub is_exclusive: bool,
    /// Whether the call is the unlock that ends the epoch.
    pub unlocks: bool,
}

/// An origin's call that releases its lock on a window.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct LockRelease {
    pub window: MatchKey,
    pub enter: u64,
    pub leave: u64,
    pub location: u32,
    pub is_exclusive: bool,
}
