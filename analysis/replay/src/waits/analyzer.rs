//! Goes through a chunk's calls in the order of time, once their operations know their partners.
//!
//! Entering a call ends the computation before it. Leaving a call applies the wait-state rules to the operations that
//! it finishes, and splits its time into waiting, which comes first, and work. Both extend the location's timeline, and
//! for the master both tell the re-timer what to do on the ideal networks.

use std::rc::Rc;

use popmeter_eventlog::TeamEvent;
use popmeter_metrics::WaitState;

use super::rules::{AwaitedClock, UNKNOWN_RANK, WaitCause, WaitCauses};
use super::teams::TeamAnalyzer;
use super::wrong_order::{LateSenderInstance, RecentLateSenders};
use crate::ideal::chunk::IdealDependency;
use crate::ideal::graph::{ClockGraph, ClockRef};
use crate::ideal::retiming::Retimer;
use crate::matching::matcher::Matcher;
use crate::matching::operation::{FinishMode, PendingOperation};
use crate::messages::ClockId;
use crate::model::activity::{Activities, ActivityId, ActivitySite};
use crate::model::call::{CallEntry, CallKind, LoggedCall};
use crate::model::context::{ReplayContext, counted_nanos, counted_share};
use crate::model::findings::{DelayKind, Measure, WaitInstance};
use crate::model::totals::RankTotals;
use crate::timeline::history::RankHistory;
use crate::timeline::profile::SegmentState;

/// One step of a chunk, as the dispatcher leaves it for the analyzer.
///
/// `PublishEntry` and `PostReceive` belong to the `Enter` before them, and `Finish` belongs to the `Leave` after it.
pub enum AnalysisStep {
    Enter {
        call: LoggedCall,
        location: u32,
    },
    /// Other operations depend on the call's entry, so this clock is to get the ideal time of that.
    PublishEntry(ClockId),
    /// The call posts this receive.
    PostReceive(Rc<PendingOperation>),
    /// The call may have waited for this operation.
    Finish(Rc<PendingOperation>, FinishMode),
    /// The count is of the targets that the call has synchronised with, although its epoch has not accessed them.
    Leave {
        call: LoggedCall,
        location: u32,
        unneeded_synchronisations: u64,
    },
}

/// What the analyzer remembers of one location from call to call.
#[derive(Default)]
struct LocationState {
    /// The node of the call that the location has left last, or 0 before its first call.
    last_node: u32,
    late_senders: RecentLateSenders,
}

/// Finds the wait states of one rank.
pub struct WaitAnalyzer<'a> {
    context: &'a ReplayContext,
    pub history: RankHistory,
    pub retimer: Retimer,
    pub teams: TeamAnalyzer,
    locations: Vec<LocationState>,
    /// The latest entry into a call, by any thread.
    last_entry: CallEntry,
    causes: WaitCauses,
    /// The last time at which all ranks of the job were in one blocking collective call together.
    job_last_synchronised: u64,
    /// The master's time in the MPI calls that it has left, and in failed polls.
    pub master_mpi_nanos: u64,
    /// Whether the master waits from within a window's counted time on, for a partner that comes only after the window.
    pub master_waits_beyond_end: bool,
}

/// The parts of the forward pass that the analyzer writes to, but does not own.
pub struct AnalyzerOutput<'a, 'b> {
    pub activities: &'a mut Activities<'b>,
    pub totals: &'a mut RankTotals,
    pub matcher: &'a mut Matcher,
}

impl<'a> WaitAnalyzer<'a> {
    pub fn new(context: &'a ReplayContext) -> Self {
        // One extra location takes the calls of threads that have none in the profile.
        let locations = context.locations + 1;
        Self {
            context,
            history: RankHistory::new(locations, context.start, context.counted.clone()),
            retimer: Retimer::starting_at(context.start),
            teams: TeamAnalyzer::new(context.rank, locations, context.workers),
            locations: (0..locations).map(|_| LocationState::default()).collect(),
            last_entry: CallEntry::default(),
            causes: WaitCauses::new(context.start > context.run_start),
            job_last_synchronised: 0,
            master_mpi_nanos: 0,
            master_waits_beyond_end: false,
        }
    }

    /// Goes through the steps of one chunk.
    pub fn analyze(&mut self, steps: &[AnalysisStep], output: &mut AnalyzerOutput<'_, '_>) {
        // The number of `Finish` steps since the last `Leave`.
        let mut finished = 0;
        for (index, step) in steps.iter().enumerate() {
            match *step {
                AnalysisStep::Enter { ref call, location } => self.enter(call, location, output.activities),
                AnalysisStep::PublishEntry(clock) => self.publish_entry(clock),
                AnalysisStep::PostReceive(ref receive) => self.post_receive(receive, &mut output.matcher.graph),
                AnalysisStep::Finish(..) => finished += 1,
                AnalysisStep::Leave { ref call, location, unneeded_synchronisations } => {
                    self.causes.unneeded_synchronisations = unneeded_synchronisations;
                    self.apply_rules(call, &steps[index - std::mem::take(&mut finished)..index], output.matcher);
                    self.leave(call, location, output);
                }
            }
        }
    }

    fn post_receive(&mut self, receive: &PendingOperation, graph: &mut ClockGraph) {
        // The send of an unmatched receive will come in a later chunk, and may turn out to be a rendezvous send.
        if receive.partner.get().is_none() {
            receive.posted_clock.set(Some(ClockRef::InChunk(graph.add_clock(1))));
        }
        if let Some(posted) = receive.posted_clock.get() {
            self.publish_entry(graph.clock_in_chunk(posted));
        }
    }

    /// Applies the wait-state rules to the operations that `call` finishes.
    fn apply_rules(&mut self, call: &LoggedCall, finished: &[AnalysisStep], matcher: &mut Matcher) {
        self.causes.is_cut = self.context.is_cut && call.leave == self.context.job_end;
        for step in finished {
            let AnalysisStep::Finish(operation, mode) = step else { unreachable!("only these precede a `Leave`") };
            matcher.operations.finish(operation);
            if !call.is_untimed {
                self.causes.add(operation, *mode, call, self.context.kind(call.node), matcher);
            }
        }
    }

    /// Has the re-timer put the ideal time of the latest entry into `clock`.
    #[inline]
    fn publish_entry(&mut self, clock: ClockId) {
        self.retimer.publish(clock, self.last_entry.time, self.teams.is_worker(self.last_entry.location));
    }

    /// Accounts for the location's time from its previous call up to the entry into `call`.
    fn enter(&mut self, call: &LoggedCall, location: u32, activities: &mut Activities<'_>) {
        self.last_entry = CallEntry { time: call.enter, rank: self.context.rank, location };
        // The time before these two is no computation. The team analyzer accounts for it when they are left.
        if matches!(call.team, Some(TeamEvent::Begin { .. } | TeamEvent::Join)) {
            return;
        }
        // A helper thread is neither the master nor a worker. What it did before its first call is not known, so that
        // time counts as idle, and a critical path that reaches it goes on at the master.
        if location > self.context.workers && self.history.end(location) == self.context.start {
            self.teams.idle_until(location, CallEntry { location: 0, ..self.last_entry }, &mut self.history);
        }
        // The log does not say when the failed polls were made, so they are put directly before the call.
        let polled = call.polls.nanos.min(call.enter.saturating_sub(self.history.end(location)));
        // Between the tasks that a thread runs in a region's closing barrier, it is in that barrier and does not
        // compute.
        let before = match self.teams.closing_barrier(location) {
            Some(barrier) => barrier,
            None => activities.computation(self.locations[location as usize].last_node, call.node),
        };
        self.history.add_work(location, before, call.enter - polled);
        if polled > 0 {
            self.history.add_work(location, activities.call(call.polls.node), call.enter);
        }
        if location == 0 {
            self.master_mpi_nanos += polled;
            if polled > 0 {
                self.retimer.remove_mpi_time(polled);
            }
        }
        match call.team {
            Some(TeamEvent::Fork { team, barrier }) => {
                self.teams.fork(team, self.last_entry, activities.call(call.node), activities.call(barrier));
                if location == 0 {
                    self.retimer.fork();
                }
            }
            Some(TeamEvent::Barrier) => self.teams.enter_barrier(location, call.enter),
            Some(TeamEvent::Arrive) => self.teams.enter_closing_barrier(location),
            Some(TeamEvent::Begin { .. } | TeamEvent::Join | TeamEvent::Leave { .. }) | None => {}
        }
    }

    /// Accounts for the time inside `call`: first any waiting, and then the rest.
    fn leave(&mut self, call: &LoggedCall, location: u32, output: &mut AnalyzerOutput<'_, '_>) {
        self.locations[location as usize].last_node = call.node;
        let kind = self.context.kind(call.node);
        let activity = match kind {
            CallKind::Body => output.activities.computation(call.node, call.node),
            _ => output.activities.call(call.node),
        };
        match call.team {
            Some(TeamEvent::Begin { team, .. }) => self.teams.begin(team, location, call.leave, &mut self.history),
            Some(TeamEvent::Barrier) => self.teams.leave_barrier(location, activity, call.leave, &mut self.history),
            Some(TeamEvent::Join) => {
                self.teams.join(location, call.leave, &mut self.history);
                if location == 0 {
                    self.retimer.join();
                }
            }
            Some(TeamEvent::Fork { .. } | TeamEvent::Arrive | TeamEvent::Leave { .. }) | None => {}
        }
        let site = ActivitySite { activity, location };
        self.charge_findings(call, kind, site, output);
        if location == 0 && kind.is_mpi() {
            self.queue_for_retiming(call, kind, activity, &mut output.matcher.graph);
        }
        self.causes.keeps_length = false;
        self.causes.awaited_clocks.clear();
        match kind {
            CallKind::Management => self.history.add_management(location, activity, call.leave),
            _ => self.history.add_work(location, activity, call.leave),
        }
    }

    /// Charges what the rules have found for `call` to `site`.
    fn charge_findings(
        &mut self,
        call: &LoggedCall,
        kind: CallKind,
        site: ActivitySite,
        output: &mut AnalyzerOutput<'_, '_>,
    ) {
        let counted = &self.context.counted;
        let violations = std::mem::take(&mut self.causes.clock_violations);
        if violations > 0 && counted.contains(&call.leave) {
            output.totals.quality.violations += violations;
        }
        if self.causes.unneeded_synchronisations > 0 {
            let count = self.causes.unneeded_synchronisations as f64 * counted_share(counted, call.enter, call.leave);
            output.totals.add(Measure::UnneededSynchronisations, site, count);
        }
        // This comes before the call's own Late Sender is recorded, which its own messages must not put in the wrong
        // order.
        for &sender in &self.causes.received {
            self.locations[site.location as usize].late_senders.check_order(sender, output.totals);
        }
        self.causes.received.clear();
        let mut sub_state = self.causes.sub_state.take();
        while let Some(cause) = self.causes.take_next_cause() {
            if call.is_polling_loop {
                self.charge_wait(WaitCause { state: WaitState::Polling, ..cause }, None, call, site, output);
            } else if kind != CallKind::Test {
                self.charge_wait(cause, sub_state.take(), call, site, output);
            }
        }
        if let Some((state, nanos)) = self.causes.completion.take() {
            let nanos = counted_nanos(counted, call.leave - nanos, call.leave);
            output.totals.add(Measure::Wait(state), site, nanos as f64);
        }
        if let Some(synchronisation) = self.causes.synchronisation.take()
            && synchronisation.members == self.context.ranks
        {
            self.job_last_synchronised = synchronisation.time;
        }
    }

    /// Records one wait of `call`, and charges it to `site`.
    ///
    /// The wait starts where the location's timeline ends, which is the call's entry or the end of its previous wait.
    /// It ends at the partner's entry, or with the call if that is earlier. `sub_state` gets up to so many nanoseconds
    /// of it.
    fn charge_wait(
        &mut self,
        cause: WaitCause,
        sub_state: Option<(WaitState, u64)>,
        call: &LoggedCall,
        site: ActivitySite,
        output: &mut AnalyzerOutput<'_, '_>,
    ) {
        let WaitCause { state, partner, is_empty, .. } = cause;
        let end = partner.time.min(call.leave);
        let last_synchronised = cause.last_synchronised.max(self.job_last_synchronised);
        let waiting = SegmentState::waiting(site.activity);
        let is_partner_known = partner.rank != UNKNOWN_RANK;
        let delay = is_partner_known.then(|| DelayKind::of(state));
        // Without a partner to go on to, the critical path stays on this location.
        let own = CallEntry { time: end, rank: self.context.rank, location: site.location };
        let causer = if is_partner_known { partner } else { own };
        let Some(wait) = self.history.add_wait(site.location, waiting, end, causer, delay, last_synchronised) else {
            return;
        };
        self.master_waits_beyond_end |=
            !is_partner_known && site.location == 0 && wait.start < self.context.counted.end;
        let length = wait.end - wait.start;
        let share = counted_share(&self.context.counted, wait.start, wait.end);
        if share == 0.0 {
            return;
        }
        let totals = &mut *output.totals;
        let mut rest = length;
        if let Some((sub_state, nanos)) = sub_state {
            let nanos = nanos.min(length);
            totals.add(Measure::Wait(sub_state), site, nanos as f64 * share);
            rest -= nanos;
        }
        let nanos = length as f64 * share;
        totals.add(Measure::Wait(state), site, rest as f64 * share);
        totals.add(Measure::Waits, site, share);
        if is_partner_known {
            *totals.waited_for.entry(partner.rank).or_default() += nanos;
        }
        let instance = WaitInstance {
            length,
            start: wait.start,
            location: site.location,
            partner: partner.rank,
            activity: output.activities.identities[site.activity as usize],
        };
        let instances = totals.instances.entry(state).or_default();
        instances.count += share;
        if is_partner_known {
            instances.offer(instance);
        }
        if state == WaitState::LateSender {
            totals.add(Measure::LateSenders { is_empty, wrong_order: false }, site, share);
            let late = LateSenderInstance { sender: partner, site, nanos, instances: share, is_empty };
            self.locations[site.location as usize].late_senders.push(late);
        } else if state == WaitState::LateReceiver {
            let send =
                ActivitySite { activity: output.activities.call(cause.send_node), location: cause.send_location };
            totals.add(Measure::LateReceivers { is_empty }, send, share);
        }
    }

    /// Tells the re-timer what becomes of an MPI call of the master on an ideal network. No other call changes its
    /// length there.
    fn queue_for_retiming(&mut self, call: &LoggedCall, kind: CallKind, activity: ActivityId, graph: &mut ClockGraph) {
        let length = call.leave - call.enter;
        self.master_mpi_nanos += length;
        if self.causes.keeps_length {
            self.retimer.keep_length(activity, counted_nanos(&self.context.counted, call.enter, call.leave));
        } else if kind != CallKind::File {
            for &AwaitedClock { clock, is_rendezvous, is_unconfirmed } in &self.causes.awaited_clocks {
                self.retimer.depend_on(IdealDependency {
                    clock: graph.clock_in_chunk(clock),
                    entered: call.enter,
                    counted_share: counted_share(&self.context.counted, call.enter, call.leave) as f32,
                    activity,
                    is_rendezvous,
                    is_unconfirmed,
                });
            }
            self.retimer.remove_mpi_time(length);
        }
    }
}
