//! A rank's part in finding out who has waited for whom: it takes the other ranks' notices, and their replies.

use std::collections::BTreeSet;
use std::rc::Rc;

use popmeter_eventlog::RequestId;

use crate::FastMap;
use crate::channels::{Channels, Sent};
use crate::exchange::Outbox;
use crate::graph::{Address, Graph};
use crate::meetings::{Departure, Meetings};
use crate::operation::{Entry, Key, Message, Operation};
use crate::targets::Target;

#[derive(Default)]
pub struct Matching {
    pub graph: Graph,
    pub channels: Channels,
    pub meetings: Meetings,
    pub target: Target,
    /// By fence: how many origins have accessed this rank before it, and the end of their last access.
    pub accessed: FastMap<Key, (u32, u64)>,
    /// By serial, the operations that are not finished and may get a reply.
    pub awaiting: FastMap<u64, Rc<Operation>>,
    /// Those that a probe has taken from a channel that is not replayed.
    pub left_out_messages: BTreeSet<RequestId>,
    serials: u64,
}

impl Matching {
    pub fn new(rank: u32) -> Self {
        let mut matching = Self::default();
        matching.graph.rank = rank;
        matching
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serials += 1;
        self.serials
    }

    pub fn await_reply(&mut self, operation: Rc<Operation>) -> Rc<Operation> {
        self.awaiting.extend(operation.serial().map(|serial| (serial, Rc::clone(&operation))));
        operation
    }

    #[inline]
    pub fn receive(&mut self, from: u32, message: Message, outbox: &mut Outbox) {
        match message {
            Message::Sent { channel, time, location, detail, port, interest } => {
                let clock = self.graph.import(Address { rank: from, port }, outbox);
                self.channels
                    .send(channel, Sent { entry: Entry { time, rank: from, location }, detail, clock, interest });
            }
            Message::Partner { serial, entry, port } => {
                if let Some(operation) = self.awaiting.get(&serial) {
                    operation.partner.update(|known| known.max(Some(entry)));
                    operation.awaited.set(port.map(|port| self.graph.import(Address { rank: from, port }, outbox)));
                }
            }
            Message::Arrived(arrival) => self.meetings.arrive(from, arrival),
            Message::Departed { meeting, serial, rank, time, is_firm, port } => {
                self.meetings
                    .depart(meeting, Departure { member: Address { rank: from, port }, serial, rank, time, is_firm });
            }
            Message::Verdict { serial, latest, verdict } => {
                if let Some(operation) = self.awaiting.get(&serial) {
                    operation.partner.set(latest);
                    operation.verdict.set(verdict);
                }
            }
            Message::Accessed { fence, time } => {
                let (origins, last) = self.accessed.entry(fence).or_default();
                (*origins, *last) = (*origins + 1, time.max(*last));
            }
            Message::Query(query) => self.target.queries.push((from, query)),
            Message::Release(release) => self.target.releases.push((from, release)),
            Message::Feed { port, to } => self.graph.feed(port, to),
            Message::Expect { port } => self.graph.expect(port),
            Message::Waited { .. } => {}
        }
    }

    /// To be called once all notices up to `horizon` are in.
    pub fn reply(&mut self, horizon: u64, outbox: &mut Outbox) {
        self.channels.match_up(&mut self.graph, outbox);
        self.meetings.conclude(&mut self.graph, outbox);
        self.target.answer(horizon, outbox);
    }

    pub fn under_way(&self) -> usize {
        self.channels.under_way() + self.meetings.unmatched().map(|(_, count)| count).sum::<usize>()
    }

    /// The channels and circles on which something lacks its counterpart so far, and how much.
    pub fn unmatched(&self) -> impl Iterator<Item = (u64, usize)> {
        self.channels.unmatched().chain(self.meetings.unmatched())
    }
}
