//! Follows each thread through its calls, and keeps its operations from their start to their completion.

use std::collections::BTreeSet;
use std::rc::Rc;

use popmeter_eventlog::{Collective, Event, Pattern, RequestId, Team};

use crate::exchange::Outbox;
use crate::graph::{Graph, Held, Port};
use crate::matching::Matching;
use crate::operation::{Circle, Entry, Key, Message, Operation, Role};
use crate::starter::{Starter, is_firm};
use crate::steps::{Call, Step};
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
    Request(RequestId),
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
    pub channels: Vec<Key>,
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
                Finishing::Request(request) => (self.requests.remove(&request), How::Completing),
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
