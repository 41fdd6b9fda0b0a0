//! Starts the operations of one call, and sends out their notices.

use std::collections::BTreeSet;
use std::rc::Rc;

use popmeter_eventlog::{Collective, Event, Pattern, RequestId, SendMode};

use crate::channels::{NEIGHBOUR_TAG, Posted, Posting, SET_ASIDE_TAG, channel};
use crate::exchange::Outbox;
use crate::graph::Port;
use crate::intake::{Finishing, How, Moment, Open};
use crate::matching::Matching;
use crate::meetings::{Arrival, Gift, host};
use crate::operation::{Circle, Entry, Interest, Key, Message, Operation, Role, mix};
use crate::steps::UNSEEN;
use crate::totals::Totals;
use crate::{FastMap, Setting};

pub struct Starter<'a> {
    pub entry: Entry,
    pub open: &'a mut Open,
    pub matching: &'a mut Matching,
    pub outbox: &'a mut Outbox,
    pub setting: &'a Setting,
    pub broken: &'a BTreeSet<u64>,
    pub requests: &'a mut FastMap<RequestId, Rc<Operation>>,
    pub moments: &'a mut Vec<Moment>,
    pub totals: &'a mut Totals,
}

/// Whether a member, given that it has data to send or receive, truly takes part with all others that do.
pub fn is_firm(pattern: Pattern, has_data: bool) -> bool {
    use Pattern::*;
    matches!(pattern, Barrier | Finalize) || (has_data && matches!(pattern, AllToAll | OneToAll | AllToOne | Scan))
}

impl Starter<'_> {
    /// `None` if it cannot be followed.
    #[inline]
    pub fn start<'c>(&mut self, event: Event, find: impl Fn(u32) -> Option<&'c Rc<Circle>>) -> Option<()> {
        let own = self.entry.rank;
        match event {
            Event::Neighbour { circle, peer, is_source } => {
                find(circle)?.neighbours.borrow_mut().push((peer, is_source))
            }
            Event::Send { request, circle, peer, tag, bytes, mode } => {
                let circle = find(circle)?;
                self.start_send(request, channel(circle.id, circle.rank, peer, tag), peer, bytes, mode);
            }
            Event::Receive { request, circle, source: Some(source), tag: Some(tag) } => {
                let circle = find(circle)?;
                let (channel, is_in_doubt) = (channel(circle.id, source, own, tag), circle.has_rival(source, tag));
                self.start_receive(request, channel, is_in_doubt);
            }
            Event::Receive { circle, source, tag, .. } => {
                _ = find(circle)?.wildcards.borrow_mut().insert((source, tag))
            }
            Event::Claim { request, message } => {
                let is_left_out = self.matching.left_out_messages.remove(&message);
                (!is_left_out).then(|| self.start_receive(request, channel(message, own, own, SET_ASIDE_TAG), false));
            }
            Event::Probe { circle, source, tag, message } => {
                let (circle, operation) = (find(circle)?, Operation::new(Role::Receive));
                let (from, is_in_doubt) = (channel(circle.id, source, own, tag), circle.has_rival(source, tag));
                let posting = match message {
                    None => Posting::Looks,
                    Some(_) if is_in_doubt => Posting::TakesAny,
                    Some(message) => Posting::SetsAside(channel(message, own, own, SET_ASIDE_TAG)),
                };
                if self.post(from, &operation, posting) && !is_in_doubt {
                    self.finish(Some(operation), How::Looking);
                } else {
                    self.matching.left_out_messages.extend(message);
                }
            }
            Event::Completed { request } | Event::Arrived { request, .. } => {
                self.open.finishing.push(Finishing::Request(request));
            }
            Event::Collective { request, circle, what } if what.pattern == Pattern::Neighbours => {
                self.meet_neighbours(request, find(circle)?);
            }
            Event::Collective { request, circle, what } => self.meet(request, find(circle)?, what),
            Event::Rma { circle, action, peer } => self.one_sided(find(circle)?, action, peer),
            Event::FileAccess => self.finish(Some(Operation::new(Role::FileAccess)), How::Completing),
            Event::Foreign => return None,
            _ => {}
        }
        Some(())
    }

    pub fn finish(&mut self, operation: Option<Rc<Operation>>, how: How) {
        self.open.finishing.extend(operation.map(|operation| Finishing::Operation(operation, how)));
    }

    /// Keeps an operation for the call that completes it.
    fn hold(&mut self, request: Option<RequestId>, operation: Rc<Operation>) {
        match request {
            None => self.finish(Some(operation), How::Blocking),
            Some(UNSEEN) => {}
            Some(request) => _ = self.requests.insert(request, operation),
        }
    }

    fn is_left_out(&mut self, key: u64) -> bool {
        let is_broken = self.broken.contains(&key);
        self.totals.doubts.left_out += u64::from(is_broken);
        is_broken
    }

    /// A clock that gets the ideal time of this call's entry.
    fn give(&mut self) -> Port {
        let port = self.matching.graph.clock(1);
        self.moments.push(Moment::Give(port));
        port
    }

    /// Returns whether the channel is replayed.
    pub fn send(&mut self, channel: Key, to: u32, detail: u64, interest: Option<Interest>) -> bool {
        if self.is_left_out(channel) {
            return false;
        }
        let (Entry { time, location, .. }, port) = (self.entry, self.give());
        self.outbox.send(to, Message::Sent { channel, time, location, detail, port, interest });
        self.open.channels.push(channel);
        true
    }

    /// Returns whether the channel is replayed.
    pub fn post(&mut self, channel: Key, operation: &Rc<Operation>, posting: Posting) -> bool {
        if self.is_left_out(channel) {
            return false;
        }
        self.matching.channels.post(channel, Posted { entry: self.entry, operation: Rc::clone(operation), posting });
        self.totals.doubts.left_out += u64::from(posting == Posting::TakesAny);
        // Told from a send to oneself, which is no rival.
        self.open.channels.push(!channel);
        true
    }

    fn start_receive(&mut self, request: Option<RequestId>, channel: Key, is_in_doubt: bool) {
        let posting = match request {
            _ if is_in_doubt => Posting::TakesAny,
            Some(UNSEEN) => Posting::MayTake,
            _ => Posting::Takes,
        };
        let operation = Operation::new(Role::Receive);
        if self.post(channel, &operation, posting) && !is_in_doubt {
            self.moments.push(Moment::Post(Rc::clone(&operation)));
            self.hold(request, operation);
        }
    }

    fn start_send(&mut self, request: Option<RequestId>, channel: Key, peer: u32, bytes: u64, mode: SendMode) {
        let pair = self.totals.pairs.entry(peer).or_default();
        (pair.messages_sent, pair.bytes_sent) = (pair.messages_sent + 1, pair.bytes_sent + bytes);
        let is_synchronous = mode == SendMode::Synchronous;
        let interest = (mode != SendMode::Buffered && request != Some(UNSEEN)).then(|| Interest {
            serial: self.matching.next_serial(),
            within: (request.is_none() && !is_synchronous).then(|| self.open.call.leave - self.open.call.enter),
            is_rendezvous: is_synchronous || bytes >= self.setting.rendezvous,
        });
        if self.send(channel, peer, bytes, interest)
            && let Some(Interest { serial, .. }) = interest
        {
            let (node, location) = (self.open.call.node, self.entry.location);
            let operation = Operation::new(Role::Send { serial, is_empty: bytes == 0, is_synchronous, node, location });
            let operation = self.matching.await_reply(operation);
            self.hold(request, operation);
        }
    }

    fn meet_neighbours(&mut self, request: Option<RequestId>, circle: &Circle) {
        let (own, mut parts) = (self.entry.rank, None);
        for &(peer, is_source) in &*circle.neighbours.borrow() {
            if is_source {
                let part = Operation::beside(parts.take(), Role::Neighbour);
                self.post(channel(circle.id, peer, own, NEIGHBOUR_TAG), &part, Posting::Takes);
                parts = Some(part);
            } else {
                self.send(channel(circle.id, own, peer, NEIGHBOUR_TAG), peer, 0, None);
            }
        }
        parts.into_iter().for_each(|parts| self.hold(request, parts));
    }

    fn meet(&mut self, request: Option<RequestId>, circle: &Rc<Circle>, what: Collective) {
        let Collective { pattern, is_root, sends, receives } = what;
        let kind = u8::from(request.is_some());
        let started = &circle.collectives[usize::from(kind)];
        let ordinal = started.replace(started.get() + 1);
        if self.is_left_out(circle.id) {
            return;
        }
        let (gives, takes) = match pattern {
            Pattern::OneToAll => (is_root, !is_root),
            Pattern::AllToOne => (!is_root && sends, is_root),
            _ => (true, true),
        };
        // Data crosses an inter-communicator, so each of its groups has a meeting at which the other gives.
        let sides = if circle.side == 0 || pattern == Pattern::NewCommunicator { 0..=0 } else { 1..=2 };
        let host = host(circle.id, circle.size, ordinal, self.setting.ranks);
        for side in sides {
            let key = mix([circle.id, ordinal, (kind << 2 | side).into()]);
            let will_depart = takes && (side == 0 || side == circle.side) && request != Some(UNSEEN);
            let gift = (gives && (side == 0 || side != circle.side)).then(|| Gift {
                time: self.entry.time,
                location: self.entry.location,
                rank: (pattern == Pattern::Scan).then_some(circle.rank),
                sends: sends || !matches!(pattern, Pattern::AllToAll | Pattern::Irregular),
                is_firm: is_firm(pattern, sends || pattern == Pattern::Scan),
                port: self.give(),
            });
            let arrival = Arrival { meeting: key, circle: circle.id, size: circle.size, will_depart, gift };
            self.outbox.send(host, Message::Arrived(arrival));
            if pattern == Pattern::Fence {
                self.fence(circle, key);
            }
            if will_depart {
                let serial = self.matching.next_serial();
                let operation =
                    Operation::new(Role::Meeting { key, host, pattern, circle: Rc::clone(circle), receives, serial });
                self.hold(request, operation);
            }
        }
    }
}
