//! One rank's state for matching. It takes in the other ranks' announcements, and their replies to this rank's.

use std::collections::BTreeSet;

use popmeter_eventlog::RequestId;

use super::collectives::Coordinator;
use super::p2p::{AnnouncedSend, Channels};
use super::pool::OperationPool;
use super::rma_target::PassiveTarget;
use crate::exchange::batches::SendBuffers;
use crate::ideal::graph::ClockGraph;
use crate::messages::{ClockAddress, ForwardMessage};
use crate::model::call::CallEntry;
use crate::model::context::ReplayContext;
use crate::model::hash::{MatchKey, ReplayMap};

/// The one-sided accesses to this rank in the epoch that one fence closes.
#[derive(Default)]
pub struct FenceAccesses {
    /// The number of origins that have made any.
    pub origins: u32,
    /// The time at which the last of them ended.
    pub last_end: u64,
}

/// All that one rank holds in order to find partners, for its own operations and for those of other ranks.
#[derive(Default)]
pub struct Matcher {
    pub graph: ClockGraph,
    pub operations: OperationPool,
    pub channels: Channels,
    pub coordinator: Coordinator,
    pub target: PassiveTarget,
    /// The key is the collective instance of the fence.
    pub fence_accesses: ReplayMap<MatchKey, FenceAccesses>,
    /// The messages that were taken by an `MPI_Mprobe` or `MPI_Improbe` which the replay does not analyse, because its
    /// match is uncertain. The receives of these messages are not analysed either.
    pub left_out_messages: BTreeSet<RequestId>,
}

impl Matcher {
    pub fn new(context: &ReplayContext) -> Self {
        let channels = Channels::new(context.under_way.by_channel.clone());
        Self { graph: ClockGraph::new(context.rank), channels, ..Self::default() }
    }

    /// Queues an announcement, or applies a reply. A reply to an operation that has finished meanwhile is dropped.
    #[inline(always)]
    pub fn receive(&mut self, from: u32, message: ForwardMessage, outgoing: &mut SendBuffers) {
        match message {
            ForwardMessage::SendStarted { channel, time, location, detail, clock, reply } => {
                let clock = self.graph.import(ClockAddress { rank: from, clock }, outgoing);
                let entry = CallEntry { time, rank: from, location };
                self.channels.add_send(channel, AnnouncedSend { entry, detail, clock, reply });
            }
            ForwardMessage::PartnerFound { serial, entry, clock } => {
                if let Some(operation) = self.operations.find(serial).cloned() {
                    // A passive-target call that spans several chunks can get a reply in each. The latest one counts.
                    operation.partner.update(|known| known.max(Some(entry)));
                    let clock = clock.map(|clock| self.graph.import(ClockAddress { rank: from, clock }, outgoing));
                    operation.awaited_clock.set(clock);
                    self.operations.note_new_clock(&operation);
                }
            }
            ForwardMessage::CollectiveEntered(entered) => self.coordinator.enter(from, entered),
            ForwardMessage::CollectiveLeft(left) => self.coordinator.leave(from, left),
            ForwardMessage::CollectiveResolved { serial, latest, overlap } => {
                if let Some(operation) = self.operations.find(serial) {
                    operation.partner.set(latest);
                    operation.overlap.set(overlap);
                }
            }
            ForwardMessage::AccessedBeforeFence { fence, time } => {
                let accesses = self.fence_accesses.entry(fence).or_default();
                accesses.origins += 1;
                accesses.last_end = accesses.last_end.max(time);
            }
            ForwardMessage::PassiveCall(call) => self.target.calls.push((from, call)),
            ForwardMessage::LockReleased(release) => self.target.releases.push((from, release)),
            ForwardMessage::AddEdge { clock, to } => self.graph.add_edge(clock, to),
            ForwardMessage::ExpectInput { clock } => self.graph.expect_input(clock),
            // The forward pass gives these to the delay analysis instead.
            ForwardMessage::Waited { .. } => {}
        }
    }

    /// Matches all that can be matched, and sends the replies. All announcements up to `horizon` must have been
    /// received.
    pub fn match_and_reply(&mut self, horizon: u64, outgoing: &mut SendBuffers) {
        self.channels.match_all(&mut self.operations, &mut self.graph, outgoing);
        self.coordinator.resolve_all(&mut self.graph, outgoing);
        self.target.reply(horizon, outgoing);
    }

    /// Lets all that goes on keep the values of its ideal clocks, and then drops the chunk's clocks.
    pub fn end_chunk(&mut self) {
        self.operations.end_chunk(&self.graph);
        self.channels.carry_over(&self.graph);
        self.coordinator.carry_over(&self.graph);
        self.graph.clear();
    }

    /// The number of sends, receives and collective calls that are queued on this rank for lack of their counterpart.
    pub fn queued(&self) -> usize {
        self.channels.queued + self.coordinator.queued
    }

    /// The channels and communicators on which operations lack their counterpart so far, each with the number of those.
    pub fn unmatched(&self) -> impl Iterator<Item = (MatchKey, usize)> {
        self.channels.unmatched().chain(self.coordinator.unmatched())
    }
}
