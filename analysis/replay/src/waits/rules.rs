//! The wait-state rules: given the operations that a call finishes, what it has waited for and what it depends on.
//!
//! Each `add_*` method is the rule for one kind of operation. It proposes a [`WaitCause`], of which only the latest
//! counts. It also lists what the call depends on, which matters on an ideal network even if the call has not waited in
//! reality. `docs/waits.md` has the same rules for users.

use popmeter_eventlog::CollectivePattern;
use popmeter_metrics::WaitState;

use crate::ideal::graph::ClockRef;
use crate::matching::matcher::{FenceAccesses, Matcher};
use crate::matching::operation::{FinishMode, OperationKind, PendingOperation};
use crate::model::call::{CallEntry, CallKind, LoggedCall};
use crate::model::in_place::PushInPlace;

/// Says that a call has waited in `state` until `partner`.
#[derive(Clone, Copy)]
pub struct WaitCause {
    pub state: WaitState,
    pub partner: CallEntry,
    /// For a collective operation, when the members of its communicator were last synchronised. It is 0 for any other.
    pub last_synchronised: u64,
    /// For a Late Sender or a Late Receiver, whether the message has zero bytes.
    pub is_empty: bool,
    /// For a Late Receiver, the node and the location of the call that started the send.
    pub send_node: u32,
    pub send_location: u32,
}

impl WaitCause {
    fn new(state: WaitState, partner: CallEntry) -> Self {
        Self { state, partner, last_synchronised: 0, is_empty: false, send_node: 0, send_location: 0 }
    }
}

/// The cause with the latest partner among those that have been proposed for a call.
#[derive(Default)]
struct LatestCause(Option<WaitCause>);

impl LatestCause {
    /// This is where a call is found to have waited: its partner came after the call was entered.
    fn propose(&mut self, cause: WaitCause, call: &LoggedCall) {
        if cause.partner.time > call.enter && self.0.is_none_or(|latest| latest.partner < cause.partner) {
            self.0 = Some(cause);
        }
    }
}

/// An ideal time before which the call cannot end. The flags are those of [`crate::ideal::chunk::IdealDependency`].
pub struct AwaitedClock {
    pub clock: ClockRef,
    pub is_rendezvous: bool,
    pub is_unconfirmed: bool,
}

/// A blocking collective operation in which all members of a communicator were together.
#[derive(Clone, Copy)]
pub struct CollectiveSynchronisation {
    pub members: u32,
    /// When the last member entered.
    pub time: u64,
}

/// What the rules have found for one call. The analyzer resets each field when the call is left, and reuses the value.
#[derive(Default)]
pub struct WaitCauses {
    /// The cause that explains the call's time first, from its entry on. Most wait states compete for this.
    primary: LatestCause,
    /// A Late Receiver, which counts only if there is no primary cause.
    late_receiver: LatestCause,
    /// A cause that explains only the time that those two leave: a probe, a neighbourhood or non-blocking collective,
    /// or Wait for Progress. Ranking these last keeps the other totals comparable with Scalasca's.
    secondary: LatestCause,
    /// Nanoseconds of the call's first wait that go to a more specific wait state: Early Fence or Late Complete.
    pub sub_state: Option<(WaitState, u64)>,
    /// The nanoseconds in a barrier or an N x N operation after its first member has left, with their wait state.
    pub completion: Option<(WaitState, u64)>,
    pub awaited_clocks: Vec<AwaitedClock>,
    /// The start of each send whose message the call has received, for Wrong Order.
    pub received: Vec<CallEntry>,
    pub synchronisation: Option<CollectiveSynchronisation>,
    /// The number of processes that the call has synchronised a window with, although there was no access between the
    /// two.
    pub unneeded_synchronisations: u64,
    /// The number of operations that, by the clocks, ended before the partner that they needed began.
    pub clock_violations: u64,
    /// Whether the call completes an MPI-IO request, and so keeps its length on an ideal network.
    pub keeps_length: bool,
    /// Whether the call goes on beyond the end of the window. An operation whose partner has not come by then has
    /// waited all along.
    pub is_cut: bool,
    /// Whether the replay has begun in the middle of the run, so that a partner may have come before it.
    lacks_start: bool,
}

/// The rank of a partner that comes only after the window has ended.
pub const UNKNOWN_RANK: u32 = u32::MAX;

/// Stands for a partner that has not come by the time at which `call` is cut short.
fn partner_after(call: &LoggedCall) -> CallEntry {
    CallEntry { time: call.leave, rank: UNKNOWN_RANK, location: 0 }
}

/// Returns the operation's partner, unless that came only after the call had ended.
fn partner_before_leave(operation: &PendingOperation, call: &LoggedCall) -> Option<CallEntry> {
    operation.partner.get().filter(|partner| partner.time <= call.leave)
}

impl WaitCauses {
    pub fn new(lacks_start: bool) -> Self {
        Self { lacks_start, ..Self::default() }
    }

    /// Takes the next of the call's causes, in the order in which they explain its time.
    #[inline]
    pub fn take_next_cause(&mut self) -> Option<WaitCause> {
        if self.primary.0.is_some() {
            self.late_receiver.0 = None;
        }
        let mut causes = [&mut self.primary.0, &mut self.late_receiver.0, &mut self.secondary.0].into_iter();
        causes.find(|cause| cause.is_some())?.take()
    }

    /// Notes that, on an ideal network, the call cannot end before the operation's partner has begun.
    fn depend_on(&mut self, operation: &PendingOperation, call: &LoggedCall) {
        if let Some(clock) = operation.awaited_clock.get() {
            self.awaited_clocks.push_with(|| AwaitedClock {
                clock,
                is_rendezvous: matches!(operation.kind, OperationKind::Send { .. }),
                is_unconfirmed: operation.partner.get().is_none_or(|partner| partner.time >= call.leave),
            });
        }
    }

    /// Like `depend_on`, for an operation that MPI cannot complete before its partner has begun. If the times say
    /// otherwise, that is a clock violation.
    fn require_partner(&mut self, operation: &PendingOperation, call: &LoggedCall) {
        let is_violated = operation.partner.get().map_or(!self.lacks_start, |partner| partner.time > call.leave);
        self.clock_violations += u64::from(is_violated && !self.is_cut);
        self.depend_on(operation, call);
    }

    /// Applies the rule for one of the operations that `call` finishes.
    #[inline]
    pub fn add(
        &mut self,
        operation: &PendingOperation,
        mode: FinishMode,
        call: &LoggedCall,
        kind: CallKind,
        matcher: &mut Matcher,
    ) {
        let in_transfer = kind == CallKind::RmaAccess;
        if self.is_cut && operation.partner.get().is_none() {
            match operation.kind {
                OperationKind::Receive => operation.partner.set(Some(partner_after(call))),
                OperationKind::Send { is_synchronous, .. } if is_synchronous || mode == FinishMode::Blocking => {
                    operation.partner.set(Some(partner_after(call)))
                }
                _ => {}
            }
        }
        match operation.kind {
            OperationKind::Receive if mode == FinishMode::Observing => self.add_probe(operation, call),
            OperationKind::Receive => self.add_receive(operation, call),
            OperationKind::Send { .. } => self.add_send(operation, call, kind),
            OperationKind::Neighbour => self.add_neighbourhood_collective(operation, mode, call),
            OperationKind::Collective { .. } => self.add_collective(operation, mode, call, matcher),
            OperationKind::WinPost => self.add_awaited_posts(operation, mode, call, in_transfer),
            OperationKind::WinComplete => self.add_awaited_completes(operation, call),
            OperationKind::Lock { .. } => self.add_lock(operation, call, in_transfer),
            OperationKind::Progress { .. } => self.add_progress(operation, call, in_transfer),
            OperationKind::FileAccess => self.keeps_length = true,
        }
    }

    /// Late Sender: a call that completes a receive waits until the matching send starts.
    #[inline]
    fn add_receive(&mut self, operation: &PendingOperation, call: &LoggedCall) {
        self.require_partner(operation, call);
        let Some(sender) = operation.partner.get() else { return };
        self.received.push(sender);
        let is_empty = operation.detail.get() == 0;
        self.primary.propose(WaitCause { is_empty, ..WaitCause::new(WaitState::LateSender, sender) }, call);
    }

    /// Wait at Probe: a probe waits until the send starts whose message it finds.
    fn add_probe(&mut self, operation: &PendingOperation, call: &LoggedCall) {
        // A probe without a partner is no clock violation, because the send that it saw may have been cancelled later.
        let Some(sender) = operation.partner.get() else { return };
        self.require_partner(operation, call);
        self.secondary.propose(WaitCause::new(WaitState::Probe, sender), call);
    }

    /// Late Receiver: a call that completes a send waits until the receive is posted, if that happens during the call.
    #[inline]
    fn add_send(&mut self, operation: &PendingOperation, call: &LoggedCall, kind: CallKind) {
        let OperationKind::Send { is_empty, is_synchronous, node, location, .. } = operation.kind else { return };
        let Some(receiver) = operation.partner.get() else { return };
        if is_synchronous {
            self.require_partner(operation, call);
        } else if receiver.time <= call.leave {
            self.depend_on(operation, call);
        }
        if (receiver.time < call.leave || self.is_cut) && kind != CallKind::Exchange {
            let cause = WaitCause::new(WaitState::LateReceiver, receiver);
            self.late_receiver.propose(WaitCause { is_empty, send_node: node, send_location: location, ..cause }, call);
        }
    }

    /// A neighbourhood collective waits for the last of its sources that enters before the call ends.
    fn add_neighbourhood_collective(&mut self, operation: &PendingOperation, mode: FinishMode, call: &LoggedCall) {
        let state = if mode == FinishMode::Blocking { WaitState::Neighbours } else { WaitState::NonBlocking };
        for part in operation.parts() {
            if let Some(neighbour) = partner_before_leave(part, call) {
                self.depend_on(part, call);
                self.secondary.propose(WaitCause::new(state, neighbour), call);
            }
        }
    }

    /// Wait at Barrier, Wait at N x N, Late Broadcast, Early Reduce and their like: a collective call waits for the
    /// last member that it depends on. The instance's coordinator has made that member the operation's partner.
    fn add_collective(
        &mut self,
        operation: &PendingOperation,
        mode: FinishMode,
        call: &LoggedCall,
        matcher: &mut Matcher,
    ) {
        let OperationKind::Collective { instance, pattern, ref communicator, receives, .. } = operation.kind else {
            return;
        };
        let overlap = operation.overlap.get();
        self.clock_violations += u64::from(overlap.is_violated);
        self.depend_on(operation, call);
        if pattern == CollectivePattern::Fence {
            // Early Fence is the part of Wait at Fence until the last access to this rank has ended.
            let FenceAccesses { origins, last_end } = matcher.fence_accesses.remove(&instance).unwrap_or_default();
            let closes_epoch = receives;
            if closes_epoch {
                self.unneeded_synchronisations += u64::from(communicator.size.saturating_sub(origins));
            }
            self.sub_state =
                (last_end <= call.leave).then(|| (WaitState::EarlyFence, last_end.saturating_sub(call.enter)));
        }
        let awaited = (self.is_cut && overlap.lacks_contribution).then(|| partner_after(call));
        let Some(latest) = awaited.or(operation.partner.get()) else { return };
        let all_inside = overlap.all_inside_for.is_some();
        let (state, can_wait) = match pattern {
            CollectivePattern::Barrier => (WaitState::Barrier, true),
            CollectivePattern::AllToAll => (WaitState::AllToAll, receives || all_inside),
            CollectivePattern::Irregular | CollectivePattern::Neighbours => {
                (WaitState::Irregular, receives || all_inside)
            }
            CollectivePattern::OneToAll => (WaitState::LateBroadcast, receives),
            CollectivePattern::AllToOne => (WaitState::EarlyReduce, receives),
            CollectivePattern::Scan => (WaitState::EarlyScan, receives),
            CollectivePattern::NewCommunicator => (WaitState::NewCommunicator, true),
            CollectivePattern::NewWindow => (WaitState::NewWindow, all_inside),
            CollectivePattern::FreeWindow => (WaitState::FreeWindow, all_inside),
            CollectivePattern::Fence => (WaitState::Fence, all_inside),
            CollectivePattern::Finalize => (WaitState::Finalize, true),
        };
        let is_blocking = mode == FinishMode::Blocking;
        let cause = |state| WaitCause {
            last_synchronised: communicator.last_synchronised.get(),
            ..WaitCause::new(state, latest)
        };
        if can_wait && is_blocking {
            self.primary.propose(cause(state), call);
        } else if can_wait {
            self.secondary.propose(cause(WaitState::NonBlocking), call);
        }

        // The operation is a synchronisation point of all members if they were in it together, or must have been.
        let is_symmetric =
            !matches!(pattern, CollectivePattern::OneToAll | CollectivePattern::AllToOne | CollectivePattern::Scan);
        if is_symmetric && is_blocking && (all_inside || overlap.is_violated) {
            communicator.last_synchronised.set(latest.time);
            self.synchronisation = Some(CollectiveSynchronisation { members: communicator.size, time: latest.time });
            let first_leave = latest.time + overlap.all_inside_for.unwrap_or(0);
            let after_first_leave = call.leave.saturating_sub(call.enter.max(first_leave));
            self.completion = match state {
                WaitState::Barrier => Some((WaitState::BarrierCompletion, after_first_leave)),
                WaitState::AllToAll => Some((WaitState::AllToAllCompletion, after_first_leave)),
                _ => None,
            };
        }
    }

    /// Late Post and Early Transfer: an origin waits for the last target's `MPI_Win_post`. MPI may block for that in
    /// `MPI_Win_start`, in an access or in `MPI_Win_complete`, so the wait goes to the call during which that post
    /// comes.
    fn add_awaited_posts(&mut self, posts: &PendingOperation, mode: FinishMode, call: &LoggedCall, in_transfer: bool) {
        // This is `None` unless all targets have posted by the end of the call.
        let last_post = posts
            .parts()
            .try_fold(CallEntry::default(), |last, post| Some(last.max(partner_before_leave(post, call)?)));
        let late_post = last_post.filter(|last| last.time > call.enter);
        if let Some(late_post) = late_post {
            let state = if in_transfer { WaitState::EarlyTransfer } else { WaitState::LatePost };
            self.primary.propose(WaitCause::new(state, late_post), call);
        }
        if late_post.is_some() || mode == FinishMode::Blocking {
            for post in posts.parts().filter(|post| partner_before_leave(post, call).is_some()) {
                self.depend_on(post, call);
            }
        }
    }

    /// Early Wait: a target's `MPI_Win_wait` waits for the last origin's `MPI_Win_complete`. Late Complete is the part
    /// of that after the last access has ended.
    fn add_awaited_completes(&mut self, completes: &PendingOperation, call: &LoggedCall) {
        for complete in completes.parts() {
            let Some(origin) = complete.partner.get() else { continue };
            self.require_partner(complete, call);
            self.unneeded_synchronisations += u64::from(complete.detail.get() == 0);
            self.primary.propose(WaitCause::new(WaitState::EarlyWait, origin), call);
        }
        let last_access = completes.parts().map(|complete| complete.detail.get()).fold(call.enter, u64::max);
        let after_last_access = |wait: WaitCause| wait.partner.time.min(call.leave).saturating_sub(last_access);
        self.sub_state = self.primary.0.map(|wait| (WaitState::LateComplete, after_last_access(wait)));
    }

    /// Lock Contention: a passive-target call waits until another origin releases a conflicting lock.
    fn add_lock(&mut self, operation: &PendingOperation, call: &LoggedCall, in_transfer: bool) {
        if let Some(release) = partner_before_leave(operation, call) {
            let state = if in_transfer { WaitState::LockInTransfer } else { WaitState::LockInSynchronisation };
            self.primary.propose(WaitCause::new(state, release), call);
        }
    }

    /// Wait for Progress: a passive-target call waits until its target, which was outside MPI, enters an MPI call.
    fn add_progress(&mut self, operation: &PendingOperation, call: &LoggedCall, in_transfer: bool) {
        if let Some(target) = partner_before_leave(operation, call) {
            let state = if in_transfer { WaitState::ProgressInTransfer } else { WaitState::ProgressInSynchronisation };
            self.secondary.propose(WaitCause::new(state, target), call);
        }
    }
}
