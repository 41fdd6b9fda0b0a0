//! Drives the forward pass: picks each chunk's horizon, and runs the rounds that `forward/mod.rs` describes.

use std::collections::BTreeSet;
use std::error::Error;

use popmeter_eventlog::{BlockStore, Log};
use popmeter_transport::{NonblockingTransport, Outcome};

use super::dispatch::Dispatcher;
use super::steps::StepReader;
use crate::backward::log::BackwardLog;
use crate::delay::DelayAnalyzer;
use crate::exchange::batches::SendBuffers;
use crate::exchange::rounds::Exchange;
use crate::ideal::retiming::ChunkRetiming;
use crate::matching::matcher::Matcher;
use crate::messages::ForwardMessage;
use crate::model::activity::Activities;
use crate::model::call::LoggedCall;
use crate::model::findings::ReplaySummary;
use crate::model::hash::MatchKey;
use crate::model::input::ReplayContext;
use crate::model::totals::RankTotals;
use crate::prepass::RequestOutcomes;
use crate::time_limit::TimeLimit;
use crate::waits::analyzer::{AnalyzerOutput, WaitAnalyzer};

/// If more operations than this await their counterpart on one rank, the replay stops there, to bound its memory. A job
/// with more ranks than this may have as many as it has ranks.
const MAX_UNMATCHED: usize = 1 << 18;

/// One rank's state during the forward pass.
pub struct ForwardPass<'a> {
    context: &'a ReplayContext,
    store: &'a mut BlockStore,
    /// This is `None` if the log could not be read. The rank has then failed, and only takes part in the rounds.
    steps: Option<StepReader<'a>>,
    dispatcher: Dispatcher<'a>,
    matcher: Matcher,
    analyzer: WaitAnalyzer<'a>,
    delays: DelayAnalyzer,
    totals: RankTotals,
    backward_log: BackwardLog,
    has_entered_closing_call: bool,
}

/// How far the forward pass has come.
pub struct Reached {
    /// The horizon of the last chunk that was replayed.
    pub time: u64,
    /// The number of chunks, which is the same on all ranks.
    pub chunks: usize,
    /// Why the pass stopped short of its goal, if it did.
    pub stop: Option<String>,
}

/// What the forward pass leaves on one rank.
pub struct ForwardResults {
    pub reached: Reached,
    /// This rank's part of the summary, as far as the forward pass knows it.
    pub summary: ReplaySummary,
    pub totals: RankTotals,
    pub backward_log: BackwardLog,
    /// The time up to which the master's timeline is known.
    pub master_end: u64,
}

impl<'a> ForwardPass<'a> {
    /// Prepares a pass that skips all operations on the channels and communicators in `excluded`.
    pub fn new(
        exchange: &mut Exchange<'_, impl NonblockingTransport>,
        context: &'a ReplayContext,
        log: &'a mut Log,
        outcomes: &'a RequestOutcomes,
        excluded: &'a BTreeSet<MatchKey>,
    ) -> Self {
        let Log { store, threads, .. } = log;
        Self {
            context,
            steps: exchange.local(|_, _| StepReader::new(store, threads, outcomes, context.timebase)),
            store,
            dispatcher: Dispatcher::new(context, excluded, threads.iter().map(|thread| thread.location_id)),
            matcher: Matcher::new(context.rank),
            analyzer: WaitAnalyzer::new(context),
            delays: DelayAnalyzer::default(),
            totals: RankTotals::default(),
            backward_log: BackwardLog::default(),
            has_entered_closing_call: false,
        }
    }

    /// Replays chunks up to the end of `time_limit.goal`, or until any rank has a reason to stop.
    pub async fn run(
        &mut self,
        exchange: &mut Exchange<'_, impl NonblockingTransport>,
        activities: &mut Activities<'_>,
        time_limit: &mut TimeLimit<'_>,
    ) -> Outcome<Reached> {
        let goal = time_limit.goal.end;
        let mut reached = Reached { time: self.context.start, chunks: 0, stop: None };
        loop {
            let own_horizon = exchange.local(|_, _| {
                self.steps.as_mut().ok_or("it has no steps")?.horizon(self.store, self.context.tuning.chunk_steps)
            });
            let own_horizon = own_horizon.flatten().unwrap_or(goal).min(goal);
            let own_stop = time_limit.check_forward(reached.time).or_else(|| self.check_unmatched());
            let merge = |(horizon, stop): &mut (u64, Option<String>), (other_horizon, other_stop): (u64, _)| {
                *horizon = other_horizon.min(*horizon);
                *stop = stop.take().or(other_stop);
            };
            let (horizon, stop) = exchange.allreduce((own_horizon, own_stop), merge).await?;
            if stop.is_some() {
                return Ok(Reached { stop, ..reached });
            }
            self.replay_chunk(exchange, horizon, activities).await?;
            reached.time = horizon;
            reached.chunks += 1;
            if horizon == goal {
                exchange.barrier().await?;
                return Ok(reached);
            }
        }
    }

    /// Returns the reason to stop, if too many operations await their counterpart on this rank.
    fn check_unmatched(&self) -> Option<String> {
        let ReplayContext { rank, ranks, .. } = *self.context;
        (self.matcher.queued() > MAX_UNMATCHED.max(ranks as usize))
            .then(|| format!("over {MAX_UNMATCHED} operations were under way to rank {rank} at once"))
    }

    async fn replay_chunk(
        &mut self,
        exchange: &mut Exchange<'_, impl NonblockingTransport>,
        horizon: u64,
        activities: &mut Activities<'_>,
    ) -> Outcome<()> {
        // 1. Announce the operations that start in this chunk.
        exchange.local(|_, outgoing| self.announce(horizon, outgoing));
        exchange.deliver_all().await?;

        // 2. Match them, and reply.
        exchange.local(|received, outgoing| {
            received.read(|from, message| self.matcher.receive(from, message, outgoing))?;
            self.matcher.match_and_reply(horizon, outgoing);
            Ok(())
        });
        exchange.deliver_all().await?;

        // 3. Take in the replies, and find the waits.
        exchange.local(|received, outgoing| {
            received.read(|from, message| self.matcher.receive(from, message, outgoing))?;
            let mut output = AnalyzerOutput { activities, totals: &mut self.totals, matcher: &mut self.matcher };
            for step in self.dispatcher.analysis_steps.drain(..) {
                self.analyzer.analyze(step, &mut output);
            }
            if horizon == self.context.job_end {
                self.analyzer.teams.end_run(horizon, &mut self.analyzer.history);
            }
            self.delays.send_synchronisation_points(&self.analyzer.history, outgoing);
            Ok(())
        });
        exchange.deliver_all().await?;

        // 4. Report each wait to its causer. The matcher gets the last edges between ideal clocks in this round.
        exchange.local(|received, outgoing| {
            received.read(|from, message| match message {
                ForwardMessage::Waited { time } => self.delays.add_synchronisation_point(from, time),
                message => self.matcher.receive(from, message, outgoing),
            })?;
            self.delays.report_waits(&self.analyzer.history, activities, outgoing);
            Ok(())
        });
        exchange.deliver_all().await?;

        // 5. Charge the short-term costs of the waits that this rank has caused, and save the chunk.
        exchange.local(|received, _| {
            let history = &mut self.analyzer.history;
            let caused = self.delays.charge_short_term_costs(received, history, activities, &mut self.totals)?;
            self.backward_log.push_chunk(history, caused, self.store)?;
            for timeline in &mut history.timelines {
                timeline.compact(self.context.tuning.exact_segments, &mut self.delays.own_profile);
            }
            Ok(())
        });

        // 6. Re-time the chunk. Then operations that go on replace their clocks by those clocks' values.
        exchange.run_to_completion(&mut ChunkRetiming::new(&mut self.analyzer.retimer, &mut self.matcher.graph)).await;
        exchange.local(|_, _| {
            self.dispatcher.carry_over(&self.matcher.graph);
            self.matcher.end_chunk();
            Ok(())
        });
        Ok(())
    }

    /// Dispatches this rank's steps up to `horizon`.
    ///
    /// The closing call is not in the log, because the replay runs inside it. It is made up here, as a collective
    /// operation that all masters leave when the last one enters.
    fn announce(&mut self, horizon: u64, outgoing: &mut SendBuffers) -> Result<(), Box<dyn Error>> {
        let Self { context, dispatcher, matcher, totals, .. } = self;
        let steps = self.steps.as_mut().ok_or("it has no steps")?;
        if !self.has_entered_closing_call && context.end <= horizon {
            for step in steps.take_until(self.store, context.end)? {
                dispatcher.dispatch(step, matcher, totals, outgoing);
            }
            let closing_call = LoggedCall {
                node: context.last_node,
                enter: context.end,
                leave: context.job_end,
                polls: context.last_polls,
                ..LoggedCall::default()
            };
            dispatcher.enter_closing_call(closing_call, matcher, totals, outgoing);
            self.has_entered_closing_call = true;
        }
        for step in steps.take_until(self.store, horizon)? {
            dispatcher.dispatch(step, matcher, totals, outgoing);
        }
        if horizon == context.job_end {
            dispatcher.leave_closing_call(matcher, outgoing);
        }
        Ok(())
    }

    /// The channels and communicators on which this rank holds operations without a counterpart, each with their
    /// number.
    pub fn unmatched(&self) -> impl Iterator<Item = (MatchKey, usize)> {
        self.matcher.unmatched()
    }

    pub fn finish(
        mut self,
        exchange: &mut Exchange<'_, impl NonblockingTransport>,
        reached: Reached,
    ) -> ForwardResults {
        let summary = exchange.local(|_, _| Ok(self.summarise(reached.time))).unwrap_or_default();
        let master_end = self.analyzer.history.end(0);
        ForwardResults { reached, summary, totals: self.totals, backward_log: self.backward_log, master_end }
    }

    /// Completes the totals, and returns this rank's figures for a pass that has ended at `time`.
    fn summarise(&mut self, time: u64) -> ReplaySummary {
        let Self { context, analyzer, totals, .. } = self;
        analyzer.history.charge_work(totals);
        analyzer.retimer.charge_ideal_time(totals);
        totals.quality.ignored = analyzer.retimer.ignored_dependencies;
        // An MPI call that the master has not left yet is not analysed, so the figures end at its entry.
        let last_outside_mpi = analyzer.master_in_mpi_since.unwrap_or(time);
        ReplaySummary {
            ideal: analyzer.retimer.ideal_times_at(last_outside_mpi),
            most_outside_mpi: last_outside_mpi.saturating_sub(context.start + analyzer.master_mpi_nanos),
            events: totals.events,
            instances: totals.instance_counts(),
            quality: totals.quality,
            ..ReplaySummary::default()
        }
    }
}
