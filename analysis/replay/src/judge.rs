//! Goes through a stretch once its operations know their partners: charges the waits, extends the timelines, and
//! notes what the ideal networks have to do.

use std::rc::Rc;

use popmeter_eventlog::Team;
use popmeter_metrics::WaitState;

use crate::graph::{Graph, Held};
use crate::history::History;
use crate::ideal::{Dependency, Ideal};
use crate::intake::{How, Moment};
use crate::matching::Matching;
use crate::operation::{Entry, Operation};
use crate::order::{LateSender, Order};
use crate::steps::Call;
use crate::teams::Teams;
use crate::timeline::State;
use crate::totals::{Activities, ActivityId, Spot, Totals};
use crate::verdicts::{Reason, Verdicts};
use crate::{CallKind, Instance, Measure, Setting};

pub struct Judge<'a> {
    setting: &'a Setting,
    pub history: History,
    pub ideal: Ideal,
    pub teams: Teams,
    /// By location: the node that it has left last, and its Late Senders.
    left: Vec<(u32, Order)>,
    /// The call that was entered last.
    entered: Entry,
    finished: Vec<(Rc<Operation>, How)>,
    verdicts: Verdicts,
    /// When all ranks last waited for each other.
    synchronised: u64,
    /// The master's time in MPI, and since when it has been in the call that it is in.
    pub in_mpi: u64,
    pub in_mpi_since: Option<u64>,
}

/// What the judge writes to.
pub struct Books<'a, 'b> {
    pub activities: &'a mut Activities<'b>,
    pub totals: &'a mut Totals,
    pub matching: &'a mut Matching,
}

impl<'a> Judge<'a> {
    pub fn new(setting: &'a Setting) -> Self {
        // One more takes the steps of threads that have no location.
        let locations = setting.locations + 1;
        Self {
            setting,
            history: History::new(locations, setting.start),
            ideal: Ideal::starting_at(setting.start),
            teams: Teams::new(setting.rank, locations, setting.workers),
            left: (0..locations).map(|_| (0, Order::default())).collect(),
            entered: Entry::default(),
            finished: Vec::new(),
            verdicts: Verdicts::default(),
            synchronised: 0,
            in_mpi: 0,
            in_mpi_since: None,
        }
    }

    #[inline]
    pub fn take(&mut self, moment: Moment, books: &mut Books<'_, '_>) {
        let graph = &mut books.matching.graph;
        let by_worker = self.teams.is_worker(self.entered.location);
        match moment {
            Moment::Enter(call, location) => self.enter(&call, location, books.activities),
            Moment::Give(port) => self.ideal.give(port, self.entered.time, by_worker),
            Moment::Post(receive) => {
                // A send that is yet to come may depend on it.
                if receive.partner.get().is_none() {
                    receive.posted.set(Some(Held::At(graph.clock(1))));
                }
                receive
                    .posted
                    .get()
                    .inspect(|&posted| self.ideal.give(graph.port(posted), self.entered.time, by_worker));
            }
            Moment::Finish(operation, how) => self.finished.push((operation, how)),
            Moment::Leave(call, location, unneeded) => {
                self.verdicts.unneeded = unneeded;
                self.leave(&call, location, books);
            }
        }
    }

    fn enter(&mut self, call: &Call, location: u32, activities: &mut Activities<'_>) {
        self.entered = Entry { time: call.enter, rank: self.setting.rank, location };
        if matches!(call.team, Some(Team::Begin { .. } | Team::Join)) {
            return;
        }
        // What a helper did before its first call is not known.
        if location > self.setting.workers && self.history.end(location) == self.setting.start {
            self.teams.idle(location, Entry { location: 0, ..self.entered }, &mut self.history);
        }
        let (polled_at, polled) =
            (call.polled.0, call.polled.1.min(call.enter.saturating_sub(self.history.end(location))));
        let before = self.teams.closing_barrier(location);
        let before = before.unwrap_or_else(|| activities.computation(self.left[location as usize].0, call.node));
        self.history.work(location, before, call.enter - polled);
        if polled > 0 {
            self.history.work(location, activities.call(polled_at), call.enter);
        }
        if location == 0 {
            self.in_mpi += polled;
            self.in_mpi_since = self.setting.kind(call.node).is_mpi().then_some(call.enter);
            if polled > 0 {
                self.ideal.skip(polled);
            }
        }
        match call.team {
            Some(Team::Fork { team, barrier }) => {
                self.teams.fork(team, self.entered, activities.call(call.node), activities.call(barrier));
                (location == 0).then(|| self.ideal.fork());
            }
            Some(Team::Barrier) => self.teams.enter_barrier(location, call.enter),
            Some(Team::Arrive) => self.teams.arrive(location),
            _ => {}
        }
    }

    fn leave(&mut self, call: &Call, location: u32, books: &mut Books<'_, '_>) {
        self.left[location as usize].0 = call.node;
        let kind = self.setting.kind(call.node);
        let activity = match kind {
            CallKind::Body => books.activities.computation(call.node, call.node),
            _ => books.activities.call(call.node),
        };
        match call.team {
            Some(Team::Begin { team, .. }) => self.teams.begin(team, location, call.leave, &mut self.history),
            Some(Team::Barrier) => self.teams.leave_barrier(location, activity, call.leave, &mut self.history),
            Some(Team::Join) => {
                self.teams.join(location, call.leave, &mut self.history);
                (location == 0).then(|| self.ideal.join());
            }
            _ => {}
        }
        self.judge(call, kind, Spot { activity, location }, books);
        match kind {
            CallKind::Management => _ = self.history.manage(location, activity, call.leave),
            _ => self.history.work(location, activity, call.leave),
        }
    }

    fn judge(&mut self, call: &Call, kind: CallKind, spot: Spot, books: &mut Books<'_, '_>) {
        for (operation, how) in self.finished.drain(..) {
            operation.serial().and_then(|serial| books.matching.awaiting.remove(&serial));
            if !call.is_untimed {
                self.verdicts.add(&operation, how, call, kind, books.matching);
            }
        }
        books.totals.doubts.violations += std::mem::take(&mut self.verdicts.violations);
        if self.verdicts.unneeded > 0 {
            books.totals.add(Measure::UnneededSynchronisations, spot, self.verdicts.unneeded as f64);
        }
        for sender in self.verdicts.received.drain(..) {
            self.left[spot.location as usize].1.receive(sender, books.totals);
        }
        let mut part = self.verdicts.part.take();
        for reason in self.verdicts.take_reasons().into_iter().flatten().filter(|_| kind != CallKind::Test) {
            self.charge(reason, part.take(), call, spot, books);
        }
        if let Some((state, nanos)) = self.verdicts.completion.take() {
            books.totals.add(Measure::Wait(state), spot, nanos as f64);
        }
        if let Some((_, time)) = self.verdicts.synchronised.take().filter(|&(size, _)| size == self.setting.ranks) {
            self.synchronised = time;
        }
        self.retime(call, kind, spot, &mut books.matching.graph);
    }

    fn retime(&mut self, call: &Call, kind: CallKind, Spot { activity, location }: Spot, graph: &mut Graph) {
        let (length, keeps_length) = (call.leave - call.enter, std::mem::take(&mut self.verdicts.keeps_length));
        let dependencies = self.verdicts.dependencies.drain(..);
        if location != 0 || !kind.is_mpi() {
            return;
        }
        (self.in_mpi, self.in_mpi_since) = (self.in_mpi + length, None);
        if keeps_length {
            self.ideal.keep(activity, length);
        } else if kind != CallKind::File {
            for (clock, is_rendezvous, is_doubtful) in dependencies {
                self.ideal.depend(Dependency {
                    clock: graph.port(clock),
                    entered: call.enter,
                    activity,
                    is_rendezvous,
                    is_doubtful,
                });
            }
            self.ideal.skip(length);
        }
    }

    fn charge(
        &mut self,
        reason: Reason,
        part: Option<(WaitState, u64)>,
        call: &Call,
        spot: Spot,
        books: &mut Books<'_, '_>,
    ) {
        let Reason { state, cause, is_empty, .. } = reason;
        let (end, since) = (cause.time.min(call.leave), reason.since.max(self.synchronised));
        let waiting = State::waiting(spot.activity);
        let Some(wait) = self.history.wait(spot.location, waiting, end, cause, Some(crate::Delay::of(state)), since)
        else {
            return;
        };
        let (length, totals) = (wait.end - wait.start, &mut *books.totals);
        let part = part.map(|(state, nanos)| (state, nanos.min(length)));
        part.inspect(|&(state, nanos)| totals.add(Measure::Wait(state), spot, nanos as f64));
        totals.add(Measure::Wait(state), spot, (length - part.map_or(0, |(_, nanos)| nanos)) as f64);
        totals.add(Measure::Waits, spot, 1.0);
        totals.pairs.entry(cause.rank).or_default().waited_for += length;
        let (start, activity) =
            (wait.start.saturating_sub(self.setting.start), books.activities.identities[spot.activity as usize]);
        totals.note_instance(state, Instance { length, start, location: spot.location, partner: cause.rank, activity });
        if state == WaitState::LateSender {
            totals.add(Measure::LateSenders { is_empty, wrong_order: false }, spot, 1.0);
            self.left[spot.location as usize].1.wait(LateSender { sender: cause, spot, length, is_empty });
        } else if state == WaitState::LateReceiver {
            let (activity, location): (ActivityId, _) = (books.activities.call(reason.started.0), reason.started.1);
            totals.add(Measure::LateReceivers { is_empty }, Spot { activity, location }, 1.0);
        }
    }
}
