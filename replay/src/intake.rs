//! Turns steps into operations, and sends out the notices of those that start.

use std::collections::BTreeSet;
use std::rc::Rc;

use popmeter_eventlog::{Collective, Event, Pattern, RequestId, SendMode, Team};

use crate::channels::{NEIGHBOUR_TAG, Posted, Posting, channel};
use crate::exchange::Outbox;
use crate::graph::{Graph, Held, Port};
use crate::matching::Matching;
use crate::meetings::{Arrival, Gift, host};
use crate::operation::{Circle, Entry, Interest, Key, Message, Operation, Role, mix};
use crate::steps::{Call, Step, UNSEEN};
use crate::totals::Totals;
use crate::{FastMap, Setting};

/// What a call has to do with an operation at its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum How {
    /// It has started it too.
    Blocking,
    Completing,
    /// It leaves it to a later call, as a probe does.
    Looking,
}

/// A step with its operations. Starts follow their `Enter`, and each `Finish` precedes its `Leave`.
pub enum Moment {
    Enter(Call, u32),
    Give(Port),
    Post(Rc<Operation>),
    Finish(Rc<Operation>, How),
    /// With the number of targets that the call has synchronised with for nothing.
    Leave(Call, u32, u64),
}

pub enum Finishing {
    Operation(Rc<Operation>, How),
    /// Another thread may be yet to start it when the call is entered.
    Request(RequestId, How),
}

/// A thread, and the call that it is in.
#[derive(Default)]
pub struct Open {
    pub call: Call,
    location: u32,
    pub finishing: Vec<Finishing>,
    pub unneeded: u64,
    /// Other threads get to know these when the call returns. Until then they may be using their numbers.
    made: Vec<(u32, Rc<Circle>)>,
    channels: Vec<Key>,
}

pub struct Intake<'a> {
    setting: &'a Setting,
    /// Channels and circles that are left out.
    broken: &'a BTreeSet<u64>,
    threads: Vec<Open>,
    /// The thread that has entered last.
    current: usize,
    circles: FastMap<u32, Rc<Circle>>,
    requests: FastMap<RequestId, Rc<Operation>>,
    /// How many threads are in MPI, and since when none has been.
    inside_mpi: u32,
    outside_since: u64,
    pub moments: Vec<Moment>,
}

/// Starts the operations of one call.
pub struct Starter<'a> {
    pub entry: Entry,
    pub open: &'a mut Open,
    pub matching: &'a mut Matching,
    pub outbox: &'a mut Outbox,
    setting: &'a Setting,
    broken: &'a BTreeSet<u64>,
    requests: &'a mut FastMap<RequestId, Rc<Operation>>,
    moments: &'a mut Vec<Moment>,
    totals: &'a mut Totals,
}

impl<'a> Intake<'a> {
    /// `slots` are the threads' own.
    pub fn new(setting: &'a Setting, broken: &'a BTreeSet<u64>, slots: impl Iterator<Item = u32>) -> Self {
        // The last one makes the call that ends the window.
        let locations = slots.map(|slot| setting.location(slot)).chain([0]);
        let threads = locations.map(|location| Open { location, ..Open::default() }).collect();
        let (current, circles, requests, inside_mpi, outside_since, moments) = Default::default();
        Self { setting, broken, threads, current, circles, requests, inside_mpi, outside_since, moments }
    }

    #[inline]
    pub fn take(&mut self, step: Step, matching: &mut Matching, totals: &mut Totals, outbox: &mut Outbox) {
        match step {
            Step::Enter { thread, call } => {
                totals.events += 1;
                self.enter(thread as usize, call, matching);
            }
            Step::Does(event) => self.start(event, matching, totals, outbox),
            Step::Leave { thread, .. } => self.leave(thread as usize, matching, outbox),
        }
    }

    /// The master enters the call that ends the window, in which it meets all other ranks.
    pub fn enter_last(&mut self, call: Call, matching: &mut Matching, totals: &mut Totals, outbox: &mut Outbox) {
        let thread = self.threads.len() - 1;
        self.enter(thread, call, matching);
        let world = Circle { rank: self.setting.rank, size: self.setting.ranks, ..Circle::default() };
        self.threads[thread].made.push((u32::MAX, Rc::new(world)));
        let what = Collective::without_data(Pattern::Finalize);
        self.start(Event::Collective { request: None, circle: u32::MAX, what }, matching, totals, outbox);
    }

    /// For all that outlasts the stretch.
    pub fn keep(&self, graph: &Graph) {
        self.requests.values().for_each(|operation| operation.keep(graph));
        self.circles.values().for_each(|circle| circle.epochs.borrow().keep(graph));
        for finishing in self.threads.iter().flat_map(|open| &open.finishing) {
            if let Finishing::Operation(operation, _) = finishing {
                operation.keep(graph);
            }
        }
    }

    pub fn leave_last(&mut self, matching: &mut Matching, outbox: &mut Outbox) {
        self.leave(self.threads.len() - 1, matching, outbox);
    }

    fn enter(&mut self, thread: usize, call: Call, matching: &mut Matching) {
        let open = &mut self.threads[thread];
        if let Some(Team::Begin { slot, .. } | Team::Leave { slot }) = call.team {
            open.location = self.setting.location(slot);
        }
        (self.current, open.call) = (thread, call);
        self.moments.push(Moment::Enter(call, open.location));
        if self.setting.kind(call.node).is_mpi() {
            // Polls make progress too, and it is not known when they were.
            if self.inside_mpi == 0 && call.polled.1 == 0 {
                let back = Entry { time: call.enter, rank: self.setting.rank, location: open.location };
                matching.target.absences.push((self.outside_since, back));
            }
            self.inside_mpi += 1;
        }
    }

    #[inline]
    fn start(&mut self, event: Event, matching: &mut Matching, totals: &mut Totals, outbox: &mut Outbox) {
        let Self { setting, broken, threads, current, circles, requests, moments, .. } = self;
        let open = &mut threads[*current];
        let entry = Entry { time: open.call.enter, rank: setting.rank, location: open.location };
        let known = open.channels.len();
        if let Event::Circle { circle, id, rank, size, side } = event {
            return open.made.push((circle, Rc::new(Circle { id, rank, size, side, ..Circle::default() })));
        }
        let made = std::mem::take(&mut open.made);
        let circle = |number: u32| {
            made.iter().find(|made| made.0 == number).map(|made| &made.1).or_else(|| circles.get(&number))
        };
        let mut starter = Starter { entry, open, matching, outbox, setting, broken, requests, moments, totals };
        if starter.start(event, circle).is_none() {
            totals.doubts.foreign += 1;
        }
        threads[*current].made = made;
        if self.inside_mpi > 1
            && let Some(channel) = threads[*current].channels.get(known)
        {
            let uses = threads.iter().filter(|open| open.channels.contains(channel));
            totals.doubts.ambiguous += u64::from(uses.count() > 1);
        }
    }

    fn leave(&mut self, thread: usize, matching: &mut Matching, outbox: &mut Outbox) {
        let open = &mut self.threads[thread];
        for finishing in open.finishing.drain(..) {
            let (operation, how) = match finishing {
                Finishing::Operation(operation, how) => (Some(operation), how),
                Finishing::Request(request, How::Looking) => (self.requests.get(&request).cloned(), How::Looking),
                Finishing::Request(request, how) => (self.requests.remove(&request), how),
            };
            let Some(operation) = operation else { continue };
            if let Role::Meeting { key, host, pattern, ref circle, receives, serial } = operation.role {
                let (port, is_firm) = (matching.graph.clock(0), is_firm(pattern, receives) && !open.call.is_untimed);
                operation.awaited.set(Some(Held::At(port)));
                let departed =
                    Message::Departed { meeting: key, serial, rank: circle.rank, time: open.call.leave, is_firm, port };
                outbox.send(host, departed);
                matching.await_reply(Rc::clone(&operation));
            }
            self.moments.push(Moment::Finish(operation, how));
        }
        self.moments.push(Moment::Leave(open.call, open.location, std::mem::take(&mut open.unneeded)));
        open.channels.clear();
        for (number, circle) in open.made.drain(..) {
            self.circles.insert(number, circle);
        }
        if self.setting.kind(open.call.node).is_mpi() {
            (self.inside_mpi, self.outside_since) = (self.inside_mpi - 1, open.call.leave);
        }
    }
}

/// Whether a member, given that it has data to send or receive, truly takes part with all others that do.
fn is_firm(pattern: Pattern, has_data: bool) -> bool {
    use Pattern::*;
    matches!(pattern, Barrier | Finalize) || (has_data && matches!(pattern, AllToAll | OneToAll | AllToOne | Scan))
}

impl Starter<'_> {
    /// `None` if it cannot be followed.
    #[inline]
    fn start<'c>(&mut self, event: Event, find: impl Fn(u32) -> Option<&'c Rc<Circle>>) -> Option<()> {
        let own = self.entry.rank;
        match event {
            Event::Neighbour { circle, peer, is_source } => {
                find(circle)?.neighbours.borrow_mut().push((peer, is_source))
            }
            Event::Send { request, circle, peer, tag, bytes, mode } => {
                let circle = find(circle)?;
                self.start_send(request, channel(circle.id, circle.rank, peer, tag), peer, bytes, mode);
            }
            // Without its source and tag, it is not known which message it took. That channel will lack a receive.
            Event::Receive { source: None, .. } | Event::Receive { tag: None, .. } => {}
            Event::Receive { request, circle, source: Some(source), tag: Some(tag) } => {
                let (channel, operation) = (channel(find(circle)?.id, source, own, tag), Operation::new(Role::Receive));
                if self.post(
                    channel,
                    &operation,
                    if request == Some(UNSEEN) { Posting::MayTake } else { Posting::Takes },
                ) {
                    self.moments.push(Moment::Post(Rc::clone(&operation)));
                    self.hold(request, operation);
                }
            }
            Event::Probe { circle, source, tag } => {
                let operation = Operation::new(Role::Receive);
                if self.post(channel(find(circle)?.id, source, own, tag), &operation, Posting::Looks) {
                    self.finish(Some(operation), How::Looking);
                }
            }
            Event::Probed { request } => self.open.finishing.push(Finishing::Request(request, How::Looking)),
            Event::Completed { request } | Event::Arrived { request, .. } => {
                self.open.finishing.push(Finishing::Request(request, How::Completing));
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
        // Told from a send to oneself, which is no rival.
        self.open.channels.push(!channel);
        true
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
        let ordinal = circle.collectives.replace(circle.collectives.get() + 1);
        if self.is_left_out(circle.id) {
            return;
        }
        let (gives, takes) = match pattern {
            Pattern::OneToAll => (is_root, !is_root),
            Pattern::AllToOne => (!is_root, is_root),
            _ => (true, true),
        };
        // Data crosses an inter-communicator, so each of its groups has a meeting at which the other gives.
        let sides = if circle.side == 0 || pattern == Pattern::NewCommunicator { 0..=0 } else { 1..=2 };
        let host = host(circle.id, circle.size, ordinal, self.setting.ranks);
        for side in sides {
            let key = mix([circle.id, ordinal, side.into()]);
            let will_depart = takes && (side == 0 || side == circle.side) && request != Some(UNSEEN);
            let gift = (gives && (side == 0 || side != circle.side)).then(|| Gift {
                time: self.entry.time,
                location: self.entry.location,
                rank: (pattern == Pattern::Scan).then_some(circle.rank),
                sends: sends || !matches!(pattern, Pattern::AllToAll | Pattern::Irregular | Pattern::AllToOne),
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
