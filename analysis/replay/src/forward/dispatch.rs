//! Follows each thread through its calls, and keeps each operation from its start until a call completes it.
//!
//! No wait can be computed yet, since the operations do not know their partners before the next two rounds are over. So
//! the dispatcher leaves a list of [`AnalysisStep`]s, which the wait-state analyzer goes through then.

use std::collections::BTreeSet;
use std::rc::Rc;

use popmeter_eventlog::{Collective, CollectivePattern, Event, RequestId, TeamEvent};

use super::open_call::{Finishing, ThreadInCall};
use super::start::OperationStarter;
use super::steps::LogStep;
use crate::exchange::batches::SendBuffers;
use crate::ideal::graph::ClockRef;
use crate::matching::collectives::is_binding;
use crate::matching::matcher::Matcher;
use crate::matching::operation::{CommState, FinishMode, OperationKind, PendingOperation};
use crate::matching::rma_target::OutsideMpi;
use crate::messages::{CollectiveLeave, ForwardMessage};
use crate::model::call::{CallEntry, LoggedCall};
use crate::model::context::ReplayContext;
use crate::model::hash::{MatchKey, ReplayMap};
use crate::model::in_place::PushInPlace;
use crate::model::totals::RankTotals;
use crate::waits::analyzer::AnalysisStep;

/// The number of the made-up communicator of all ranks on which the closing call is replayed. No log uses it.
const CLOSING_COMM: u32 = u32::MAX;

/// Turns the steps of a rank's log into operations and their announcements.
pub struct Dispatcher<'a> {
    context: &'a ReplayContext,
    /// The channels and communicators whose operations are skipped.
    excluded: &'a BTreeSet<MatchKey>,
    /// One entry for each thread's log, and a last one for the master's closing call.
    threads: Vec<ThreadInCall>,
    /// The thread that has entered a call last. A `LogStep::Event` belongs to that call.
    current: usize,
    /// The communicators and windows, by their number in the log.
    communicators: ReplayMap<u32, Rc<CommState>>,
    /// The non-blocking operations that have started and are not yet complete.
    requests: ReplayMap<RequestId, Rc<PendingOperation>>,
    threads_in_mpi: u32,
    /// When a thread last left an MPI call.
    last_left_mpi: u64,
    /// The present chunk, as the wait-state analyzer needs it.
    pub analysis_steps: Vec<AnalysisStep>,
}

impl<'a> Dispatcher<'a> {
    /// `location_ids` has, for each thread's log, the recorder's id of that thread's location outside any team.
    pub fn new(
        context: &'a ReplayContext,
        excluded: &'a BTreeSet<MatchKey>,
        location_ids: impl Iterator<Item = u32>,
    ) -> Self {
        let locations = location_ids.map(|id| context.location(id)).chain([0]);
        Self {
            context,
            excluded,
            threads: locations.map(|location| ThreadInCall { location, ..ThreadInCall::default() }).collect(),
            current: 0,
            communicators: ReplayMap::default(),
            requests: ReplayMap::default(),
            threads_in_mpi: 0,
            last_left_mpi: 0,
            analysis_steps: Vec::new(),
        }
    }

    #[inline]
    pub fn dispatch(
        &mut self,
        step: &LogStep,
        matcher: &mut Matcher,
        totals: &mut RankTotals,
        outgoing: &mut SendBuffers,
    ) {
        match *step {
            LogStep::Enter { thread, ref call } => {
                totals.events += 1;
                self.enter(thread as usize, call, matcher);
            }
            LogStep::Event(ref event) => self.start(event, matcher, totals, outgoing),
            LogStep::Leave { thread, .. } => self.leave(thread as usize, matcher, outgoing),
        }
    }

    /// Lets the master enter the call that ends the measurement window, as a collective operation of all ranks.
    pub fn enter_closing_call(
        &mut self,
        call: LoggedCall,
        matcher: &mut Matcher,
        totals: &mut RankTotals,
        outgoing: &mut SendBuffers,
    ) {
        let thread = self.threads.len() - 1;
        self.enter(thread, &call, matcher);
        let world = CommState { rank: self.context.rank, size: self.context.ranks, ..CommState::default() };
        self.threads[thread].created.push((CLOSING_COMM, Rc::new(world)));
        let what = Collective::without_data(CollectivePattern::Finalize);
        self.start(&Event::Collective { request: None, comm: CLOSING_COMM, what }, matcher, totals, outgoing);
    }

    pub fn leave_closing_call(&mut self, matcher: &mut Matcher, outgoing: &mut SendBuffers) {
        self.leave(self.threads.len() - 1, matcher, outgoing);
    }

    fn enter(&mut self, thread: usize, call: &LoggedCall, matcher: &mut Matcher) {
        let open = &mut self.threads[thread];
        if let Some(TeamEvent::Begin { location_id, .. } | TeamEvent::Leave { location_id }) = call.team {
            open.location = self.context.location(location_id);
        }
        open.call = *call;
        self.current = thread;
        self.analysis_steps.push_with(|| AnalysisStep::Enter { call: *call, location: open.location });
        if self.context.kind(call.node).is_mpi() {
            // While no thread is in MPI, one-sided accesses to this rank may make no progress. An interval with failed
            // polls does not count, because polls make progress too and the log does not say when they were made.
            if self.threads_in_mpi == 0 && call.polls.nanos == 0 {
                let until = CallEntry { time: call.enter, rank: self.context.rank, location: open.location };
                matcher.target.outside_mpi.push_with(|| OutsideMpi { since: self.last_left_mpi, until });
            }
            self.threads_in_mpi += 1;
        }
    }

    /// Handles one event of the call that was entered last.
    #[inline]
    fn start(&mut self, event: &Event, matcher: &mut Matcher, totals: &mut RankTotals, outgoing: &mut SendBuffers) {
        let Self { context, excluded, threads, current, communicators, requests, analysis_steps, .. } = self;
        let open = &mut threads[*current];
        let entry = CallEntry { time: open.call.enter, rank: context.rank, location: open.location };
        let earlier_channels = open.channels.all.len();
        if let Event::Communicator { comm, id, rank, size, side } = *event {
            open.created.push((comm, Rc::new(CommState { id, rank, size, side, ..CommState::default() })));
            return;
        }
        // The list is moved out for a moment, so that it can be searched while the starter borrows the open call.
        let created = std::mem::take(&mut open.created);
        let find_comm = |number: u32| {
            created.iter().find(|(new, _)| *new == number).map(|(_, new)| new).or_else(|| communicators.get(&number))
        };
        let mut starter =
            OperationStarter { entry, open, matcher, outgoing, context, excluded, requests, analysis_steps, totals };
        if starter.start(event, find_comm).is_none() {
            totals.quality.foreign += 1;
        }
        threads[*current].created = created;
        if self.threads_in_mpi > 1
            && let Some(&channel) = threads[*current].channels.all.get(earlier_channels)
        {
            let mut others = threads.iter_mut().enumerate().filter(|(thread, _)| thread != current);
            totals.quality.ambiguous += u64::from(others.any(|(_, open)| open.channels.contains(channel)));
        }
    }

    /// Ends a thread's call. The operations that it finishes go to the analyzer, and the coordinators of the collective
    /// ones are told.
    fn leave(&mut self, thread: usize, matcher: &mut Matcher, outgoing: &mut SendBuffers) {
        let open = &mut self.threads[thread];
        for finishing in open.finishing.drain(..) {
            let (operation, mode) = match finishing {
                Finishing::Operation(operation, mode) => (operation, mode),
                Finishing::Request(request) => match self.requests.remove(&request) {
                    Some(operation) => (operation, FinishMode::Completing),
                    None => continue,
                },
            };
            operation.completed_at.set(open.call.leave);
            if let OperationKind::Collective { instance, coordinator, pattern, ref communicator, receives, serial } =
                operation.kind
            {
                let clock = matcher.graph.add_clock(0);
                operation.awaited_clock.set(Some(ClockRef::InChunk(clock)));
                let left = CollectiveLeave {
                    instance,
                    serial,
                    comm_rank: communicator.rank,
                    time: open.call.leave,
                    is_binding: is_binding(pattern, receives) && !open.call.is_untimed,
                    needs_all: !matches!(pattern, CollectivePattern::OneToAll | CollectivePattern::Scan),
                    clock,
                };
                outgoing.send(coordinator, ForwardMessage::CollectiveLeft(left));
            }
            self.analysis_steps.push_with(|| AnalysisStep::Finish(operation, mode));
        }
        let unneeded_synchronisations = std::mem::take(&mut open.unneeded_synchronisations);
        self.analysis_steps.push_with(|| AnalysisStep::Leave {
            call: open.call,
            location: open.location,
            unneeded_synchronisations,
        });
        open.channels.clear();
        if !open.created.is_empty() {
            self.communicators.extend(open.created.drain(..));
        }
        if self.context.kind(open.call.node).is_mpi() {
            self.threads_in_mpi -= 1;
            self.last_left_mpi = open.call.leave;
        }
    }
}
