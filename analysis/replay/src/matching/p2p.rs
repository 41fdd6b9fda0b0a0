//! Matches sends with receives, on the receiver.
//!
//! A *channel* is all messages with one envelope: one communicator, source, destination and tag. MPI's messages do not
//! overtake each other, and the pre-pass has resolved the wildcards. So the n-th send on a channel matches the n-th
//! receive, and matching only takes two queues for each channel.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use super::operation::PendingOperation;
use super::pool::OperationPool;
use crate::exchange::batches::SendBuffers;
use crate::ideal::graph::{ClockGraph, ClockRef};
use crate::messages::{ForwardMessage, ReplyRequest};
use crate::model::call::CallEntry;
use crate::model::hash::{MatchKey, ReplayMap, stable_hash};

/// `source` is a rank in the communicator and `destination` one in `MPI_COMM_WORLD`, since both sides know those.
#[inline]
pub fn channel_key(comm_id: MatchKey, source: u32, destination: u32, tag: u64) -> MatchKey {
    stable_hash([comm_id, u64::from(source) << 32 | u64::from(destination), tag])
}

/// The tag of the made-up message from a matching probe to the call that receives what it has taken. The message's id
/// takes the place of the communicator's.
pub const MATCHED_PROBE_TAG: u64 = u64::MAX;

/// Empty queues are kept for reuse only up to this capacity. Otherwise all would grow to the longest in time.
const MAX_SPARE_CAPACITY: usize = 4;

/// A send that awaits its receive. The fields are those of [`ForwardMessage::SendStarted`].
#[derive(Clone, Copy)]
pub struct AnnouncedSend {
    pub entry: CallEntry,
    pub detail: u64,
    /// This rank's copy of the ideal time of `entry`.
    pub clock: ClockRef,
    pub reply: Option<ReplyRequest>,
}

/// What a posted receive does with the send that it matches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReceiveMode {
    /// It uses the send up, and the sender may have waited for it.
    Normal,
    /// It is a probe, which leaves the send for the next receive.
    Probe,
    /// It is a matching probe, which moves the send to the given channel. `MPI_Mrecv` then receives from there.
    MatchingProbe(MatchKey),
    /// An unresolved wildcard may have got ahead of it, so it is not known which message it got. It uses a send up, but
    /// the sender is not told.
    Uncertain,
    /// It is like `Normal`, but was not seen to complete. It may have got nothing, so it never counts as unmatched.
    NeverCompleted,
}

/// A receive or a probe that awaits its send.
struct PostedReceive {
    entry: CallEntry,
    operation: Rc<PendingOperation>,
    mode: ReceiveMode,
}

/// One channel's unmatched operations, the oldest first.
#[derive(Default)]
struct ChannelQueues {
    sends: VecDeque<AnnouncedSend>,
    receives: VecDeque<PostedReceive>,
    /// Whether the channel is listed in [`Channels::changed`].
    has_changed: bool,
}

impl ChannelQueues {
    fn len(&self) -> usize {
        self.sends.len() + self.receives.len()
    }
}

/// The channels to this rank that have unmatched operations.
#[derive(Default)]
pub struct Channels {
    open: ReplayMap<MatchKey, ChannelQueues>,
    /// The number of sends and receives in all queues.
    pub queued: usize,
    /// The channels that have got a send or a receive since they were last matched.
    changed: Vec<MatchKey>,
    /// The channels that have changed in the present chunk, and on which the matching has left sends.
    with_sends_left: Vec<MatchKey>,
    /// Empty queues that still have their memory, which saves allocating for each new channel.
    spare: Vec<ChannelQueues>,
    /// The operations whose counterparts came before the window. A positive number is of receives, a negative of sends.
    earlier: ReplayMap<MatchKey, i64>,
    /// The channels for which that number is not known.
    matched_by_time: BTreeSet<MatchKey>,
}

impl Channels {
    /// `earlier` is [`crate::model::context::MessagesUnderWay::by_channel`].
    pub fn new(earlier: ReplayMap<MatchKey, i64>) -> Self {
        Self { earlier, ..Self::default() }
    }

    /// Whether the next receive on `channel` gets a message that was sent before the window began. Unless that receive
    /// is only a probe, the message is then used up.
    #[inline]
    pub fn takes_earlier_message(&mut self, channel: MatchKey, mode: ReceiveMode) -> bool {
        let Some(messages) = self.earlier.get_mut(&channel).filter(|messages| **messages > 0) else { return false };
        *messages -= i64::from(mode != ReceiveMode::Probe);
        true
    }

    /// Notes that an unknown number of messages were under way on `channel` when the window began. A receive that has
    /// completed before the next send starts is then taken to have got one of those.
    pub fn match_by_time(&mut self, channel: MatchKey) {
        self.matched_by_time.insert(channel);
    }

    /// Returns the queues of `channel`, to which the caller must add one operation.
    #[inline]
    fn queues(&mut self, channel: MatchKey) -> &mut ChannelQueues {
        let queues = self.open.entry(channel).or_insert_with(|| self.spare.pop().unwrap_or_default());
        if !std::mem::replace(&mut queues.has_changed, true) {
            self.changed.push(channel);
        }
        self.queued += 1;
        queues
    }

    /// At the end of a chunk, replaces the ideal clocks of the sends that stay queued by their values.
    pub fn carry_over(&mut self, graph: &ClockGraph) {
        for channel in self.with_sends_left.drain(..) {
            let Some(queues) = self.open.get_mut(&channel) else { continue };
            // Only this chunk's sends, at the back of the queue, still refer to a clock.
            for send in queues.sends.iter_mut().rev().take_while(|send| matches!(send.clock, ClockRef::InChunk(_))) {
                send.clock = graph.carry_over(send.clock);
            }
        }
    }

    #[inline(always)]
    pub fn add_send(&mut self, channel: MatchKey, send: AnnouncedSend) {
        match self.earlier.get_mut(&channel) {
            Some(messages) if *messages < 0 => *messages += 1,
            _ => self.queues(channel).sends.push_back(send),
        }
    }

    #[inline(always)]
    pub fn add_receive(
        &mut self,
        channel: MatchKey,
        entry: CallEntry,
        operation: &Rc<PendingOperation>,
        mode: ReceiveMode,
    ) {
        self.queues(channel).receives.push_back(PostedReceive { entry, operation: Rc::clone(operation), mode });
    }

    /// Gives each receive whose send has been announced that send as its partner, and replies to the senders that may
    /// have waited for their receive.
    pub fn match_all(&mut self, operations: &mut OperationPool, graph: &mut ClockGraph, outgoing: &mut SendBuffers) {
        let mut probed = Vec::new();
        while let Some(channel) = self.changed.pop() {
            let Entry::Occupied(mut entry) = self.open.entry(channel) else { continue };
            let queues = entry.get_mut();
            queues.has_changed = false;
            self.queued -= queues.len();
            while let Some(send) = queues.sends.front()
                && let Some(receive) = queues.receives.pop_front()
            {
                if receive.operation.completed_at.get() < send.entry.time && self.matched_by_time.contains(&channel) {
                    continue;
                }
                receive.operation.partner.set(Some(send.entry));
                receive.operation.detail.set(send.detail);
                receive.operation.awaited_clock.set(Some(send.clock));
                operations.note_new_clock(&receive.operation);
                match receive.mode {
                    ReceiveMode::Probe => continue,
                    ReceiveMode::MatchingProbe(channel) => probed.push((channel, *send)),
                    ReceiveMode::Normal | ReceiveMode::NeverCompleted => {
                        reply_to_sender(send, &receive, graph, outgoing)
                    }
                    ReceiveMode::Uncertain => {}
                }
                queues.sends.pop_front();
            }
            self.queued += queues.len();
            if !queues.sends.is_empty() {
                self.with_sends_left.push(channel);
            } else if queues.receives.is_empty() {
                let queues = entry.remove();
                if queues.sends.capacity().max(queues.receives.capacity()) <= MAX_SPARE_CAPACITY {
                    self.spare.push(queues);
                }
            }
            for (channel, send) in probed.drain(..) {
                self.add_send(channel, send);
            }
        }
    }

    /// For each queued send whose receive has completed: its rank, and the nanoseconds from its start until then.
    pub fn transit_times(&self) -> impl Iterator<Item = (u32, i64)> {
        let certain = self.open.iter().filter(|(channel, _)| !self.matched_by_time.contains(channel));
        certain.flat_map(|(_, queues)| {
            let receives = queues.receives.iter().filter(|receive| receive.mode != ReceiveMode::Probe);
            queues.sends.iter().zip(receives).filter_map(|(send, receive)| {
                let completed = i64::try_from(receive.operation.completed_at.get()).ok()?;
                (receive.mode == ReceiveMode::Normal).then_some((send.entry.rank, completed - send.entry.time as i64))
            })
        })
    }

    /// The channels with sends or receives that lack their counterpart, each with the number of those.
    pub fn unmatched(&self) -> impl Iterator<Item = (MatchKey, usize)> {
        let needs_send =
            |receive: &&PostedReceive| !matches!(receive.mode, ReceiveMode::NeverCompleted | ReceiveMode::Probe);
        self.open
            .iter()
            .map(move |(&channel, queues)| {
                (channel, queues.sends.len() + queues.receives.iter().filter(needs_send).count())
            })
            .filter(|&(_, count)| count > 0)
    }
}

/// Tells the sender when its receive was posted, if that can matter: for a Late Receiver, or on an ideal network.
#[inline]
fn reply_to_sender(send: &AnnouncedSend, receive: &PostedReceive, graph: &mut ClockGraph, outgoing: &mut SendBuffers) {
    let Some(ReplyRequest { serial, within, is_rendezvous }) = send.reply else { return };
    let lateness = receive.entry.time.saturating_sub(send.entry.time);
    if within.is_some_and(|within| lateness > within) || (lateness == 0 && !is_rendezvous) {
        return;
    }
    let clock = if is_rendezvous {
        // A receive from an earlier chunk has the ideal time of its posting already. One from this chunk gets a clock
        // here, which the analyzer then has filled (`AnalysisStep::PostReceive`).
        let posted = receive.operation.posted_clock.get().unwrap_or_else(|| ClockRef::InChunk(graph.add_clock(1)));
        receive.operation.posted_clock.set(Some(posted));
        Some(graph.clock_in_chunk(posted))
    } else {
        None
    };
    outgoing.send(send.entry.rank, ForwardMessage::PartnerFound { serial, entry: receive.entry, clock });
}
