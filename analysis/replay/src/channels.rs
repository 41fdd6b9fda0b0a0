//! Matches sends with receives, on the receiver. Within a channel, both come in the order in which they were started.

use std::collections::VecDeque;
use std::rc::Rc;

use crate::FastMap;
use crate::exchange::Outbox;
use crate::graph::{Graph, Held};
use crate::operation::{Entry, Interest, Key, Message, Operation, mix};

/// A channel is all that goes from one rank to another with one tag in one circle.
pub fn channel(circle: u64, source: u32, destination: u32, tag: u64) -> Key {
    mix([circle, u64::from(source) << 32 | u64::from(destination), tag])
}

/// Other operations are replayed as messages with tags that no program can use. Their source is a rank in the world.
pub const NEIGHBOUR_TAG: u64 = u64::MAX;
pub const EXPOSURE_TAG: u64 = u64::MAX - 1;
pub const COMPLETION_TAG: u64 = u64::MAX - 2;
pub const SET_ASIDE_TAG: u64 = u64::MAX - 3;

/// Longer queues are given back, or all would grow to the longest in time.
const LONGEST_SPARE: usize = 4;

#[derive(Clone, Copy)]
pub struct Sent {
    pub entry: Entry,
    pub detail: u64,
    pub clock: Held,
    pub interest: Option<Interest>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Posting {
    Takes,
    /// A probe, which leaves the message to the next receive.
    Looks,
    /// A probe that takes the message, and sets it aside in a channel of its own.
    SetsAside(Key),
    /// A receive that a wildcard may have got ahead of, so it is not known which message it has got.
    TakesAny,
    /// A receive that is not seen to complete, and so may have got nothing.
    MayTake,
}

pub struct Posted {
    pub entry: Entry,
    pub operation: Rc<Operation>,
    pub posting: Posting,
}

#[derive(Default)]
struct Queues {
    sent: VecDeque<Sent>,
    posted: VecDeque<Posted>,
}

#[derive(Default)]
pub struct Channels {
    open: FastMap<Key, Queues>,
    /// Empty ones, which have their memory already.
    spare: Vec<Queues>,
}

impl Channels {
    fn queues(&mut self, channel: Key) -> &mut Queues {
        self.open.entry(channel).or_insert_with(|| self.spare.pop().unwrap_or_default())
    }

    /// For all that outlasts the stretch.
    pub fn keep(&mut self, graph: &Graph) {
        for queues in self.open.values_mut() {
            queues
                .sent
                .iter_mut()
                .rev()
                .take_while(|sent| matches!(sent.clock, Held::At(_)))
                .for_each(|sent| sent.clock = graph.keep(sent.clock));
            queues.posted.iter().for_each(|posted| posted.operation.keep(graph));
        }
    }

    pub fn send(&mut self, channel: Key, sent: Sent) {
        self.queues(channel).sent.push_back(sent);
    }

    pub fn post(&mut self, channel: Key, posted: Posted) {
        self.queues(channel).posted.push_back(posted);
    }

    /// Matches all that can be, and tells the senders who want to know.
    pub fn match_up(&mut self, graph: &mut Graph, outbox: &mut Outbox) {
        let mut set_aside = Vec::new();
        self.open.retain(|_, queues| {
            while let Some(sent) = queues.sent.front()
                && let Some(Posted { entry, operation, posting }) = queues.posted.pop_front()
            {
                operation.partner.set(Some(sent.entry));
                operation.detail.set(sent.detail);
                operation.awaited.set(Some(sent.clock));
                match posting {
                    Posting::Looks => continue,
                    Posting::SetsAside(channel) => set_aside.push((channel, *sent)),
                    _ => {}
                }
                let delay = entry.time.saturating_sub(sent.entry.time);
                if let Some(Interest { serial, within, is_rendezvous }) = sent.interest
                    && matches!(posting, Posting::Takes | Posting::MayTake)
                    && within.is_none_or(|within| delay <= within)
                    && (is_rendezvous || delay > 0)
                {
                    let port = is_rendezvous.then(|| {
                        let posted = operation.posted.get().unwrap_or_else(|| Held::At(graph.clock(1)));
                        operation.posted.set(Some(posted));
                        graph.port(posted)
                    });
                    outbox.send(sent.entry.rank, Message::Partner { serial, entry, port });
                }
                queues.sent.pop_front();
            }
            let is_empty = queues.sent.is_empty() && queues.posted.is_empty();
            self.spare.extend(
                (is_empty && queues.sent.capacity().max(queues.posted.capacity()) <= LONGEST_SPARE)
                    .then(|| std::mem::take(queues)),
            );
            !is_empty
        });
        if !set_aside.is_empty() {
            set_aside.into_iter().for_each(|(channel, sent)| self.send(channel, sent));
            self.match_up(graph, outbox);
        }
    }

    pub fn under_way(&self) -> usize {
        self.open.values().map(|queues| queues.sent.len() + queues.posted.len()).sum()
    }

    /// The channels with sends or receives that lack their counterpart, and how many.
    pub fn unmatched(&self) -> impl Iterator<Item = (u64, usize)> {
        let count = |queues: &Queues| {
            queues.sent.len()
                + queues
                    .posted
                    .iter()
                    .filter(|posted| !matches!(posted.posting, Posting::MayTake | Posting::Looks))
                    .count()
        };
        self.open.iter().map(move |(&channel, queues)| (channel, count(queues))).filter(|&(_, count)| count > 0)
    }
}
