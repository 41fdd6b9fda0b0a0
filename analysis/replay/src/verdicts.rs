//! The rules: what a call has waited for, and what it depends on, given the operations that it finishes.

use popmeter_eventlog::Pattern;
use popmeter_metrics::WaitState;

use crate::CallKind;
use crate::graph::Held;
use crate::intake::How;
use crate::matching::Matching;
use crate::operation::{Entry, Operation, Role};
use crate::steps::Call;

/// A reason for a call to have waited until `cause`.
#[derive(Clone, Copy)]
pub struct Reason {
    pub state: WaitState,
    pub cause: Entry,
    /// When the operation's circle was last in step.
    pub since: u64,
    /// Whether its message has no data.
    pub is_empty: bool,
    /// For a send: the node and the location of its start.
    pub started: (u32, u32),
}

/// What a call's operations add up to.
#[derive(Default)]
pub struct Verdicts {
    /// The latest reason of Scalasca's kinds, and the latest of a kind that explains only what those leave.
    first: Option<Reason>,
    late_receiver: Option<Reason>,
    further: Option<Reason>,
    /// A part of the wait that has a name of its own.
    pub part: Option<(WaitState, u64)>,
    /// The time after the first member of a collective operation has left.
    pub completion: Option<(WaitState, u64)>,
    /// Each with whether it holds only for rendezvous sends, and whether it is doubtful.
    pub dependencies: Vec<(Held, bool, bool)>,
    /// The sends of the messages that it has received.
    pub received: Vec<Entry>,
    /// If it has brought this many ranks in step, at this time.
    pub synchronised: Option<(u32, u64)>,
    pub unneeded: u64,
    pub violations: u64,
    pub keeps_length: bool,
}

fn keep_latest(kept: &mut Option<Reason>, reason: Reason, call: &Call) {
    if reason.cause.time > call.enter && kept.is_none_or(|kept| kept.cause < reason.cause) {
        *kept = Some(reason);
    }
}

fn reason(state: WaitState, cause: Entry) -> Reason {
    Reason { state, cause, since: 0, is_empty: false, started: (0, 0) }
}

impl Verdicts {
    /// In the order in which they explain the call's time. A call with a Late Sender has no Late Receiver.
    pub fn take_reasons(&mut self) -> [Option<Reason>; 2] {
        [self.first.take().or(self.late_receiver.take()), self.further.take()]
    }

    fn depend(&mut self, operation: &Operation, call: &Call) {
        let is_doubtful = operation.partner.get().is_none_or(|partner| partner.time >= call.leave);
        let is_rendezvous = matches!(operation.role, Role::Send { .. });
        self.dependencies.extend(operation.awaited.get().map(|clock| (clock, is_rendezvous, is_doubtful)));
    }

    /// For an operation that cannot finish before its partner starts.
    fn require(&mut self, operation: &Operation, call: &Call) -> Option<Entry> {
        self.violations += u64::from(operation.partner.get().is_none_or(|partner| partner.time > call.leave));
        self.depend(operation, call);
        operation.partner.get()
    }

    #[inline]
    pub fn add(&mut self, operation: &Operation, how: How, call: &Call, kind: CallKind, matching: &mut Matching) {
        let in_time = |operation: &Operation| operation.partner.get().filter(|partner| partner.time <= call.leave);
        let in_transfer = kind == CallKind::Transfer;
        match operation.role {
            // The message that a probe has seen can still be cancelled.
            Role::Receive if how == How::Looking && operation.partner.get().is_none() => {}
            Role::Receive => {
                let Some(sender) = self.require(operation, call) else { return };
                if how == How::Looking {
                    return keep_latest(&mut self.further, reason(WaitState::Probe, sender), call);
                }
                self.received.push(sender);
                let is_empty = operation.detail.get() == 0;
                keep_latest(&mut self.first, Reason { is_empty, ..reason(WaitState::LateSender, sender) }, call);
            }
            Role::Send { is_empty, is_synchronous, node, location, .. } => {
                let Some(receiver) = operation.partner.get() else { return };
                if is_synchronous {
                    self.require(operation, call);
                } else if receiver.time <= call.leave {
                    self.depend(operation, call);
                }
                if receiver.time < call.leave && kind != CallKind::Exchange {
                    let late =
                        Reason { is_empty, started: (node, location), ..reason(WaitState::LateReceiver, receiver) };
                    keep_latest(&mut self.late_receiver, late, call);
                }
            }
            Role::Neighbour => {
                let state = if how == How::Blocking { WaitState::Neighbours } else { WaitState::NonBlocking };
                for (part, neighbour) in operation.parts().filter_map(|part| Some((part, in_time(part)?))) {
                    self.depend(part, call);
                    keep_latest(&mut self.further, reason(state, neighbour), call);
                }
            }
            Role::Meeting { .. } => self.meeting(operation, how, call, matching),
            Role::Exposure => {
                let all_posted =
                    operation.parts().try_fold(Entry::default(), |latest, part| Some(latest.max(in_time(part)?)));
                let late = all_posted.filter(|latest| latest.time > call.enter);
                let state = if in_transfer { WaitState::EarlyTransfer } else { WaitState::LatePost };
                late.inspect(|&latest| keep_latest(&mut self.first, reason(state, latest), call));
                if late.is_some() || how == How::Blocking {
                    operation.parts().filter(|part| in_time(part).is_some()).for_each(|part| self.depend(part, call));
                }
            }
            Role::Completion => {
                for (part, origin) in operation.parts().filter_map(|part| Some((part, part.partner.get()?))) {
                    self.require(part, call);
                    self.unneeded += u64::from(part.detail.get() == 0);
                    keep_latest(&mut self.first, reason(WaitState::EarlyWait, origin), call);
                }
                let last_access = operation.parts().map(|part| part.detail.get()).fold(call.enter, u64::max);
                let idle = |wait: Reason| {
                    (WaitState::LateComplete, wait.cause.time.min(call.leave).saturating_sub(last_access))
                };
                self.part = self.first.map(idle);
            }
            Role::Lock { .. } => {
                let state = if in_transfer { WaitState::LockInTransfer } else { WaitState::LockInSynchronisation };
                in_time(operation).inspect(|&holder| keep_latest(&mut self.first, reason(state, holder), call));
            }
            Role::Progress { .. } => {
                let state =
                    if in_transfer { WaitState::ProgressInTransfer } else { WaitState::ProgressInSynchronisation };
                in_time(operation).inspect(|&target| keep_latest(&mut self.further, reason(state, target), call));
            }
            Role::FileAccess => self.keeps_length = true,
        }
    }

    fn meeting(&mut self, operation: &Operation, how: How, call: &Call, matching: &mut Matching) {
        let Role::Meeting { key, pattern, ref circle, receives, .. } = operation.role else { return };
        let verdict = operation.verdict.get();
        self.violations += u64::from(verdict.is_violated);
        self.depend(operation, call);
        if pattern == Pattern::Fence {
            let (origins, last_access) = matching.accessed.remove(&key).unwrap_or_default();
            self.unneeded += if receives { circle.size.saturating_sub(origins).into() } else { 0 };
            self.part =
                (last_access <= call.leave).then(|| (WaitState::EarlyFence, last_access.saturating_sub(call.enter)));
        }
        let Some(latest) = operation.partner.get() else { return };
        let together = verdict.together.is_some();
        let (state, waits) = match pattern {
            Pattern::Barrier => (WaitState::Barrier, true),
            Pattern::AllToAll => (WaitState::AllToAll, receives || together),
            Pattern::Irregular | Pattern::Neighbours => (WaitState::Irregular, receives || together),
            Pattern::OneToAll => (WaitState::LateBroadcast, receives),
            Pattern::AllToOne => (WaitState::EarlyReduce, receives),
            Pattern::Scan => (WaitState::EarlyScan, receives),
            Pattern::NewCommunicator => (WaitState::NewCommunicator, true),
            Pattern::NewWindow => (WaitState::NewWindow, together),
            Pattern::FreeWindow => (WaitState::FreeWindow, together),
            Pattern::Fence => (WaitState::Fence, together),
            Pattern::Finalize => (WaitState::Finalize, true),
        };
        let found = |state| Reason { since: circle.synchronised.get(), ..reason(state, latest) };
        match how {
            _ if !waits => {}
            How::Blocking => keep_latest(&mut self.first, found(state), call),
            _ => keep_latest(&mut self.further, found(WaitState::NonBlocking), call),
        }
        let all_meet =
            !matches!(pattern, Pattern::OneToAll | Pattern::AllToOne | Pattern::Scan) && how == How::Blocking;
        if all_meet && (together || verdict.is_violated) {
            circle.synchronised.set(latest.time);
            self.synchronised = Some((circle.size, latest.time));
            let after = call.leave.saturating_sub(call.enter.max(latest.time + verdict.together.unwrap_or(0)));
            self.completion = match state {
                WaitState::Barrier => Some((WaitState::BarrierCompletion, after)),
                WaitState::AllToAll => Some((WaitState::AllToAllCompletion, after)),
                _ => None,
            };
        }
    }
}
