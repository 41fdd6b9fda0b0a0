//! Operations between their start and their completion, and the communicators and windows that they use.
//!
//! An operation is shared by the call or request that will complete it and by the queue or table in which it awaits its
//! partner. That is why it lives in an `Rc`, and why what the matching fills in are `Cell`s. Operations and windows
//! refer to each other, so they are in one file.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use popmeter_eventlog::CollectivePattern;

use crate::ideal::graph::{ClockGraph, ClockRef};
use crate::messages::CollectiveOverlap;
use crate::model::call::CallEntry;
use crate::model::hash::MatchKey;

/// What an operation is. Those with a `serial` get a reply from another rank, which repeats that number.
#[derive(Default)]
pub enum OperationKind {
    /// `node` and `location` are those of the call that started the send. `is_empty` is for a message of zero bytes.
    Send { serial: u64, is_empty: bool, is_synchronous: bool, node: u32, location: u32 },
    /// A receive or a probe.
    #[default]
    Receive,
    /// The data from one source in a neighbourhood collective.
    Neighbour,
    /// This rank's part in a collective instance. `receives` is as in [`popmeter_eventlog::Collective`].
    Collective {
        instance: MatchKey,
        coordinator: u32,
        pattern: CollectivePattern,
        communicator: Rc<CommState>,
        receives: bool,
        serial: u64,
    },
    /// An origin's dependency on one target's `MPI_Win_post`.
    WinPost,
    /// A target's dependency on one origin's `MPI_Win_complete`.
    WinComplete,
    /// A passive-target call's possible wait for another origin to release its lock.
    Lock { serial: u64 },
    /// A passive-target call's possible wait for the target to call MPI.
    Progress { serial: u64 },
    /// A non-blocking MPI-IO request. It has no partner, but the call that completes it keeps its length on an ideal
    /// network.
    FileAccess,
}

/// How a call relates to an operation that it may have waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FinishMode {
    /// The call blocks until the operation is complete, and no request is involved.
    Blocking,
    /// The call completes the operation's request, as `MPI_Wait` does.
    Completing,
    /// The call leaves the operation's completion to a later call, as a probe does.
    Observing,
}

/// An operation that has started, and that the wait-state analyzer has not finished with.
#[derive(Default)]
pub struct PendingOperation {
    pub kind: OperationKind,
    /// The call that this operation may have waited for, once that is known.
    pub partner: Cell<Option<CallEntry>>,
    /// For a receive, the size of its message in bytes. For a `WinComplete`, the time at which that origin's last
    /// access ended, or 0 if it made none.
    pub detail: Cell<u64>,
    /// When the call that has completed the operation was left, or `u64::MAX` until then.
    pub completed_at: Cell<u64>,
    /// For a collective operation, what its coordinator has replied.
    pub overlap: Cell<CollectiveOverlap>,
    /// The ideal time before which this operation cannot complete.
    pub awaited_clock: Cell<Option<ClockRef>>,
    /// For a receive, the ideal time at which it was posted. It is set only if a rendezvous send may depend on that.
    pub posted_clock: Cell<Option<ClockRef>>,
    /// Whether it has started in an earlier chunk, and has no clock of the present one.
    pub is_carried_over: Cell<bool>,
    /// The next part of an operation that has several partners, such as a neighbourhood collective.
    pub sibling: Option<Rc<PendingOperation>>,
}

impl PendingOperation {
    /// Turns a finished operation into a new one.
    #[inline(always)]
    pub(super) fn restart(&mut self, sibling: Option<Rc<Self>>, kind: impl FnOnce() -> OperationKind) {
        // Assigning a whole `Self` would build it on the stack and copy it, which takes several times as long.
        let Self {
            kind: old_kind,
            partner,
            detail,
            completed_at,
            overlap,
            awaited_clock,
            posted_clock,
            is_carried_over,
            sibling: old_sibling,
        } = self;
        drop(std::mem::replace(old_kind, kind()));
        partner.set(None);
        detail.set(0);
        completed_at.set(u64::MAX);
        overlap.set(CollectiveOverlap::default());
        awaited_clock.set(None);
        posted_clock.set(None);
        is_carried_over.set(false);
        *old_sibling = sibling;
    }

    /// Iterates over this operation and its siblings.
    pub fn parts(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |part| part.sibling.as_deref())
    }

    /// At the end of a chunk, replaces the clocks by their values, which stay valid in later chunks.
    pub(super) fn carry_over(&self, graph: &ClockGraph) {
        for clock in [&self.awaited_clock, &self.posted_clock] {
            clock.update(|clock| clock.map(|clock| graph.carry_over(clock)));
        }
        self.is_carried_over.set(true);
    }

    /// The number by which replies name this operation, if it can get any.
    pub fn serial(&self) -> Option<u64> {
        match self.kind {
            OperationKind::Send { serial, .. }
            | OperationKind::Collective { serial, .. }
            | OperationKind::Lock { serial }
            | OperationKind::Progress { serial } => Some(serial),
            OperationKind::Receive
            | OperationKind::Neighbour
            | OperationKind::WinPost
            | OperationKind::WinComplete
            | OperationKind::FileAccess => None,
        }
    }
}

/// What one rank knows of a communicator or a window during the replay.
#[derive(Default)]
pub struct CommState {
    /// The id that all members have in common.
    pub id: MatchKey,
    /// This process's rank in the communicator.
    pub rank: u32,
    /// The number of members, which in an inter-communicator counts both groups.
    pub size: u32,
    /// This process's group in an inter-communicator, 1 or 2. It is 0 in any other.
    pub side: u8,
    /// The numbers of collective operations that have started. The two kinds are counted apart, because one never
    /// matches the other, and MPI libraries let ranks interleave them differently.
    pub blocking_collectives: Cell<u64>,
    pub nonblocking_collectives: Cell<u64>,
    /// The last time at which all members were in one blocking collective call together.
    pub last_synchronised: Cell<u64>,
    /// The neighbours in the virtual topology: each one's rank in `MPI_COMM_WORLD`, and whether it is a source.
    pub neighbours: RefCell<Vec<(u32, bool)>>,
    /// For a window, its open epochs.
    pub epochs: RefCell<WindowEpochs>,
    /// The source and tag of each wildcard receive that was not seen to complete. Each may have taken some message.
    pub unresolved_wildcards: RefCell<BTreeSet<(Option<u32>, Option<u64>)>>,
}

impl CommState {
    /// Whether an earlier wildcard receive, which was not seen to complete, may have taken a message with this
    /// envelope.
    #[inline]
    pub fn has_unresolved_wildcard(&self, source: u32, tag: u64) -> bool {
        let wildcards = self.unresolved_wildcards.borrow();
        !wildcards.is_empty()
            && [(None, None), (Some(source), None), (None, Some(tag))].iter().any(|key| wildcards.contains(key))
    }
}

/// This rank's open access and exposure epochs on one window. Targets are ranks in `MPI_COMM_WORLD`.
#[derive(Default)]
pub struct WindowEpochs {
    /// The group of the open `MPI_Win_start`.
    pub started_targets: Vec<u32>,
    /// A list with one `WinPost` part for each of those targets.
    pub awaited_posts: Option<Rc<PendingOperation>>,
    /// A list with one `WinComplete` part for each origin in the group of the open `MPI_Win_post`.
    pub awaited_completes: Option<Rc<PendingOperation>>,
    /// For each target that the epoch has accessed, the time at which the last access ended.
    pub last_accesses: BTreeMap<u32, u64>,
    /// Under `MPI_Win_lock_all`, the targets that have been accessed since they were last flushed.
    pub unflushed: BTreeSet<u32>,
    /// For each target that `MPI_Win_lock` has locked, whether the lock is exclusive.
    pub locks: BTreeMap<u32, bool>,
    /// Whether an `MPI_Win_lock_all` is open.
    pub locks_all: bool,
}
