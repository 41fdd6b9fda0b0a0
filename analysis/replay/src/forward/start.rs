//! Starts the point-to-point and collective operations of one call, and announces them to the ranks that match them.
//!
//! A send is announced to its receiver, a receive is queued on this rank, and a collective call is announced to the
//! coordinator of its instance. One-sided calls are in `rma_origin.rs`.

use std::collections::BTreeSet;
use std::rc::Rc;

use popmeter_eventlog::{Collective, CollectivePattern, Event, NEIGHBOUR_TAG, RequestId, SendMode, tag_group};

use super::open_call::{Finishing, ThreadInCall};
use super::steps::NEVER_COMPLETED;
use crate::exchange::batches::SendBuffers;
use crate::matching::collectives::{coordinator, is_binding};
use crate::matching::matcher::Matcher;
use crate::matching::operation::{CommState, FinishMode, OperationKind, PendingOperation};
use crate::matching::p2p::{MATCHED_PROBE_TAG, ReceiveMode, channel_key};
use crate::messages::{ClockId, CollectiveEnter, Contribution, ForwardMessage, ReplyRequest};
use crate::model::call::CallEntry;
use crate::model::context::ReplayContext;
use crate::model::hash::{MatchKey, ReplayMap, stable_hash};
use crate::model::in_place::PushInPlace;
use crate::model::totals::RankTotals;
use crate::waits::analyzer::AnalysisStep;

/// Borrows all that it takes to start the operation of one event. Most fields are the dispatcher's.
pub struct OperationStarter<'a> {
    /// The entry into the call that the event belongs to.
    pub entry: CallEntry,
    pub open: &'a mut ThreadInCall,
    pub matcher: &'a mut Matcher,
    pub outgoing: &'a mut SendBuffers,
    pub context: &'a ReplayContext,
    pub excluded: &'a BTreeSet<MatchKey>,
    pub requests: &'a mut ReplayMap<RequestId, Rc<PendingOperation>>,
    pub analysis_steps: &'a mut Vec<AnalysisStep>,
    pub totals: &'a mut RankTotals,
}

impl OperationStarter<'_> {
    /// Acts on `event`. Returns `None` if its operation is foreign: it was logged as such, or `find_comm` does not know
    /// the number of its communicator.
    #[inline]
    pub fn start<'c>(&mut self, event: &Event, find_comm: impl Fn(u32) -> Option<&'c Rc<CommState>>) -> Option<()> {
        let own = self.entry.rank;
        match *event {
            Event::Neighbour { comm, peer, is_source } => {
                find_comm(comm)?.neighbours.borrow_mut().push((peer, is_source))
            }
            Event::EarlierCollectives { comm, blocking, nonblocking } => {
                let communicator = find_comm(comm)?;
                communicator.blocking_collectives.set(blocking);
                communicator.nonblocking_collectives.set(nonblocking);
            }
            Event::Send { request, comm, peer, tag, bytes, mode } => {
                let communicator = find_comm(comm)?;
                self.start_send(request, channel_key(communicator.id, communicator.rank, peer, tag), peer, bytes, mode);
            }
            Event::Receive { request, comm, source: Some(source), tag: Some(tag) } => {
                let communicator = find_comm(comm)?;
                let channel = channel_key(communicator.id, source, own, tag);
                let unknown_groups = &self.context.under_way.unknown_groups;
                if !unknown_groups.is_empty()
                    && unknown_groups.contains_key(&channel_key(communicator.id, source, own, tag_group(tag)))
                {
                    self.matcher.channels.match_by_time(channel);
                }
                self.start_receive(request, channel, communicator.has_unresolved_wildcard(source, tag));
            }
            // The pre-pass has resolved all wildcards but those that were not seen to complete.
            Event::Receive { comm, source, tag, .. } => {
                find_comm(comm)?.unresolved_wildcards.borrow_mut().insert((source, tag));
            }
            Event::MatchedReceive { request, message } => {
                if !self.matcher.left_out_messages.remove(&message) {
                    self.start_receive(request, channel_key(message, own, own, MATCHED_PROBE_TAG), false);
                }
            }
            Event::Probe { comm, source, tag, message } => self.probe(find_comm(comm)?, source, tag, message),
            Event::Completed { request } | Event::WildcardCompleted { request, .. } => {
                self.open.finishing.push_with(|| Finishing::Request(request));
            }
            Event::Collective { request, comm, what } if what.pattern == CollectivePattern::Neighbours => {
                self.start_neighbourhood_collective(request, find_comm(comm)?);
            }
            Event::Collective { request, comm, what } => self.start_collective(request, find_comm(comm)?, what),
            Event::Rma { comm, action, peer } => self.start_one_sided(find_comm(comm)?, action, peer),
            Event::FileAccess => {
                let access = self.matcher.operations.start(|| OperationKind::FileAccess);
                self.finish_in_this_call(Some(access), FinishMode::Completing);
            }
            Event::Foreign => return None,
            // The step reader and the dispatcher have dealt with these, and a cancelled request was never started.
            Event::Call { .. }
            | Event::Untimed
            | Event::PollingLoop
            | Event::Polled { .. }
            | Event::Team(_)
            | Event::Communicator { .. }
            | Event::Cancelled { .. } => {}
            // Only the trace has a use for this.
            Event::AnySource => {}
        }
        Some(())
    }

    /// Notes that the present call may have waited for `operation`, if there is one.
    #[inline]
    pub fn finish_in_this_call(&mut self, operation: Option<Rc<PendingOperation>>, mode: FinishMode) {
        if let Some(operation) = operation {
            self.open.finishing.push_with(|| Finishing::Operation(operation, mode));
        }
    }

    /// Keeps an operation for the call that completes it, which is the present one if there is no request.
    #[inline]
    fn keep_until_completion(&mut self, request: Option<RequestId>, operation: Rc<PendingOperation>) {
        match request {
            None => self.finish_in_this_call(Some(operation), FinishMode::Blocking),
            Some(NEVER_COMPLETED) => {}
            Some(request) => _ = self.requests.insert(request, operation),
        }
    }

    /// Returns whether the channel or communicator `key` is excluded, and then counts one operation as left out.
    fn skip_if_excluded(&mut self, key: MatchKey) -> bool {
        let is_excluded = self.excluded.contains(&key);
        self.totals.quality.left_out += u64::from(is_excluded);
        is_excluded
    }

    /// Adds a clock that will get the ideal time at which the present call is entered.
    fn entry_clock(&mut self) -> ClockId {
        let clock = self.matcher.graph.add_clock(1);
        self.analysis_steps.push_with(|| AnalysisStep::PublishEntry(clock));
        clock
    }

    /// Announces a message on `channel` to rank `to`. Returns false, and does nothing, if the channel is excluded.
    #[inline(always)]
    pub fn announce_send(&mut self, channel: MatchKey, to: u32, detail: u64, reply: Option<ReplyRequest>) -> bool {
        if self.skip_if_excluded(channel) {
            return false;
        }
        let CallEntry { time, location, .. } = self.entry;
        let clock = self.entry_clock();
        self.outgoing.send(to, ForwardMessage::SendStarted { channel, time, location, detail, clock, reply });
        self.open.channels.all.push(channel);
        true
    }

    /// Queues `operation` for the next message on `channel`. Returns false instead if the channel is excluded, or if
    /// that message was sent before the window began.
    #[inline]
    pub fn post_receive(&mut self, channel: MatchKey, operation: &Rc<PendingOperation>, mode: ReceiveMode) -> bool {
        if self.skip_if_excluded(channel) || self.matcher.channels.takes_earlier_message(channel, mode) {
            return false;
        }
        self.matcher.channels.add_receive(channel, self.entry, operation, mode);
        self.totals.quality.left_out += u64::from(mode == ReceiveMode::Uncertain);
        // The complement keeps a receive apart from a send to this same rank, which does not make its order ambiguous.
        self.open.channels.all.push(!channel);
        true
    }

    /// `is_uncertain` says that an unresolved wildcard may have taken this receive's message. The receive then uses up
    /// a send, but is not searched for waits.
    fn start_receive(&mut self, request: Option<RequestId>, channel: MatchKey, is_uncertain: bool) {
        let mode = match request {
            _ if is_uncertain => ReceiveMode::Uncertain,
            Some(NEVER_COMPLETED) => ReceiveMode::NeverCompleted,
            _ => ReceiveMode::Normal,
        };
        let operation = self.matcher.operations.start(|| OperationKind::Receive);
        if self.post_receive(channel, &operation, mode) && !is_uncertain {
            self.analysis_steps.push_with(|| AnalysisStep::PostReceive(Rc::clone(&operation)));
            self.keep_until_completion(request, operation);
        }
    }

    /// Replays a probe that has found a message. A matching probe has a `message` id, by which a later call receives
    /// it.
    fn probe(&mut self, communicator: &CommState, source: u32, tag: u64, message: Option<RequestId>) {
        let own = self.entry.rank;
        let operation = self.matcher.operations.start(|| OperationKind::Receive);
        let channel = channel_key(communicator.id, source, own, tag);
        let is_uncertain = communicator.has_unresolved_wildcard(source, tag);
        let mode = match message {
            None => ReceiveMode::Probe,
            Some(_) if is_uncertain => ReceiveMode::Uncertain,
            Some(message) => ReceiveMode::MatchingProbe(channel_key(message, own, own, MATCHED_PROBE_TAG)),
        };
        if self.post_receive(channel, &operation, mode) && !is_uncertain {
            self.finish_in_this_call(Some(operation), FinishMode::Observing);
        } else if let Some(message) = message {
            self.matcher.left_out_messages.insert(message);
        }
    }

    fn start_send(&mut self, request: Option<RequestId>, channel: MatchKey, peer: u32, bytes: u64, mode: SendMode) {
        if mode == SendMode::Buffered || request == Some(NEVER_COMPLETED) {
            // No call can have waited for this send's receiver, so it needs no reply.
            self.announce_send(channel, peer, bytes, None);
            return;
        }
        let is_synchronous = mode == SendMode::Synchronous;
        let serial = self.matcher.operations.next_serial();
        let reply = ReplyRequest {
            serial,
            within: (request.is_none() && !is_synchronous).then(|| self.open.call.leave - self.open.call.enter),
            is_rendezvous: is_synchronous || bytes >= self.context.rendezvous,
        };
        if self.announce_send(channel, peer, bytes, Some(reply)) {
            let operation = self.matcher.operations.start(|| OperationKind::Send {
                serial,
                is_empty: bytes == 0,
                is_synchronous,
                node: self.open.call.node,
                location: self.entry.location,
            });
            self.keep_until_completion(request, operation);
        }
    }

    /// Replays a neighbourhood collective as a message to each destination and a receive from each source.
    fn start_neighbourhood_collective(&mut self, request: Option<RequestId>, communicator: &CommState) {
        let own = self.entry.rank;
        let mut parts = None;
        for &(peer, is_source) in &*communicator.neighbours.borrow() {
            if is_source {
                let part = self.matcher.operations.start_part(parts.take(), || OperationKind::Neighbour);
                self.post_receive(channel_key(communicator.id, peer, own, NEIGHBOUR_TAG), &part, ReceiveMode::Normal);
                parts = Some(part);
            } else {
                self.announce_send(channel_key(communicator.id, own, peer, NEIGHBOUR_TAG), peer, 0, None);
            }
        }
        if let Some(parts) = parts {
            self.keep_until_completion(request, parts);
        }
    }

    /// Announces a collective call. Its instance is known by the communicator and by the number of earlier collective
    /// calls on that, since MPI requires all members to make them in the same order.
    fn start_collective(&mut self, request: Option<RequestId>, communicator: &Rc<CommState>, what: Collective) {
        let Collective { pattern, is_root, sends, receives, .. } = what;
        let is_nonblocking = request.is_some();
        let started =
            if is_nonblocking { &communicator.nonblocking_collectives } else { &communicator.blocking_collectives };
        let ordinal = started.replace(started.get() + 1);
        if self.skip_if_excluded(communicator.id) {
            return;
        }
        // Whether others can depend on this member, and whether this member can depend on others.
        let (contributes, depends) = match pattern {
            CollectivePattern::OneToAll => (is_root, !is_root),
            CollectivePattern::AllToOne => (!is_root && sends, is_root),
            _ => (true, true),
        };
        // In an inter-communicator, each group depends only on the other. So the call is replayed as two instances: in
        // that of side 1, group 1 depends on the contributions of group 2, and the other way round.
        let own_side = communicator.side;
        let sides = if own_side == 0 || pattern == CollectivePattern::NewCommunicator { 0..=0 } else { 1..=2 };
        let coordinator = coordinator(communicator.id, communicator.size, ordinal, self.context.ranks);
        for side in sides {
            let instance = stable_hash([communicator.id, ordinal, (u8::from(is_nonblocking) << 2 | side).into()]);
            let will_leave = depends && (side == 0 || side == own_side) && request != Some(NEVER_COMPLETED);
            let contribution = if contributes && (side == 0 || side != own_side) {
                Some(Contribution {
                    time: self.entry.time,
                    location: self.entry.location,
                    scan_rank: (pattern == CollectivePattern::Scan).then_some(communicator.rank),
                    sends: sends || !matches!(pattern, CollectivePattern::AllToAll | CollectivePattern::Irregular),
                    is_binding: is_binding(pattern, sends || pattern == CollectivePattern::Scan),
                    clock: self.entry_clock(),
                })
            } else {
                None
            };
            let entered = CollectiveEnter {
                instance,
                comm_id: communicator.id,
                size: communicator.size,
                will_leave,
                contribution,
            };
            self.outgoing.send(coordinator, ForwardMessage::CollectiveEntered(entered));
            if pattern == CollectivePattern::Fence {
                self.announce_accesses_before_fence(communicator, instance);
            }
            if will_leave {
                let serial = self.matcher.operations.next_serial();
                let operation = self.matcher.operations.start(|| OperationKind::Collective {
                    instance,
                    coordinator,
                    pattern,
                    communicator: Rc::clone(communicator),
                    receives,
                    serial,
                });
                self.keep_until_completion(request, operation);
            }
        }
    }
}
