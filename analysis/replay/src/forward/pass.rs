//! Drives the forward pass: picks each chunk's horizon, and runs the rounds that `forward/mod.rs` describes.

use std::collections::BTreeSet;
use std::error::Error;

use popmeter_eventlog::{BlockStore, Log};
use popmeter_transport::Outcome;
use serde::{Deserialize, Serialize};

use super::dispatch::Dispatcher;
use super::steps::StepReader;
use crate::backward::log::BackwardLog;
use crate::delay::DelayAnalyzer;
use crate::exchange::batches::SendBuffers;
use crate::exchange::rounds::Exchange;
use crate::matching::matcher::Matcher;
use crate::messages::ForwardMessage;
use crate::model::activity::Activities;
use crate::model::call::LoggedCall;
use crate::model::context::ReplayContext;
use crate::model::hash::MatchKey;
use crate::model::per_network::IdealTimes;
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

/// What the ranks agree on before each chunk.
#[derive(Clone, Serialize, Deserialize)]
struct NextChunk {
    horizon: u64,
    /// Why the pass must stop here, if it must.
    stop: Option<String>,
    /// The blocks of all ranks' logs that have not been read, which tells how much of the work is left.
    blocks_left: usize,
}

impl NextChunk {
    fn merge(&mut self, other: Self) {
        self.horizon = self.horizon.min(other.horizon);
        self.stop = self.stop.take().or(other.stop);
        self.blocks_left += other.blocks_left;
    }
}

/// What the forward pass leaves on one rank.
pub struct ForwardResults {
    pub totals: RankTotals,
    pub backward_log: BackwardLog,
    /// How long the master has taken on each ideal network.
    pub ideal: IdealTimes,
    /// The time that the master has spent outside MPI.
    pub outside_mpi: u64,
    /// The latest time at which the critical path can be on the master. It is 0 if the master is still waiting then.
    pub master_end: u64,
}

impl<'a> ForwardPass<'a> {
    /// Prepares a pass that skips all operations on the channels and communicators in `excluded`.
    pub fn new(
        exchange: &mut Exchange<'_>,
        context: &'a ReplayContext,
        log: &'a mut Log,
        outcomes: &'a RequestOutcomes,
        excluded: &'a BTreeSet<MatchKey>,
    ) -> Self {
        let Log { store, threads, .. } = log;
        Self {
            context,
            steps: exchange.local(|_, _| StepReader::new(store, threads, outcomes, &context.timebase)),
            store,
            dispatcher: Dispatcher::new(context, excluded, threads.iter().map(|thread| thread.location_id)),
            matcher: Matcher::new(context),
            analyzer: WaitAnalyzer::new(context),
            delays: DelayAnalyzer::default(),
            totals: RankTotals::default(),
            backward_log: BackwardLog::default(),
            has_entered_closing_call: false,
        }
    }

    /// Replays chunk after chunk. If any rank has a reason to stop before the end, all return that reason.
    pub async fn run(
        &mut self,
        exchange: &mut Exchange<'_>,
        activities: &mut Activities<'_>,
        time_limit: &mut TimeLimit<'_>,
    ) -> Outcome<Option<String>> {
        let goal = self.context.job_end;
        let (mut is_done, mut share_done, mut all_blocks) = (false, 0.0, None);
        loop {
            let own_horizon = exchange.local(|_, _| {
                self.steps.as_mut().ok_or("it has no steps")?.horizon(self.store, self.context.tuning.chunk_steps)
            });
            let own = NextChunk {
                horizon: own_horizon.flatten().unwrap_or(goal).min(goal),
                stop: self.check_memory().or_else(|| time_limit.check_forward(share_done).filter(|_| !is_done)),
                blocks_left: self.steps.as_ref().map_or(0, StepReader::blocks_left),
            };
            let NextChunk { horizon, stop, blocks_left } = exchange.allreduce(own, NextChunk::merge).await?;
            if stop.is_some() || is_done {
                return Ok(stop);
            }
            self.replay_chunk(exchange, horizon, activities).await?;
            is_done = horizon == goal;
            share_done = 1.0 - blocks_left as f64 / (*all_blocks.get_or_insert(blocks_left)).max(1) as f64;
        }
    }

    /// Does only the first round, for the whole log at once, which works however wrong the clocks are. `note` gets
    /// pairs of ranks, and the nanoseconds from a call's entry on the first until it has let one on the second return.
    pub async fn measure_transit_times(
        mut self,
        exchange: &mut Exchange<'_>,
        mut note: impl FnMut(u32, u32, i64),
    ) -> Outcome<()> {
        // The calls that end with the log have been cut short, so they are not left.
        exchange.local(|_, outgoing| self.announce(self.context.job_end.saturating_sub(1), outgoing));
        exchange.deliver_all().await?;
        exchange.local(|received, _| {
            let mut unsent = SendBuffers::default();
            received.read(|from, message| self.matcher.receive(from, message, &mut unsent))?;
            for (sender, nanos) in self.matcher.channels.transit_times() {
                note(sender, self.context.rank, nanos);
            }
            self.matcher.coordinator.transit_times(note);
            Ok(())
        });
        Ok(())
    }

    /// Returns the reason to stop, if this rank has no room for what it must keep.
    fn check_memory(&self) -> Option<String> {
        let ReplayContext { rank, ranks, .. } = *self.context;
        if let Some(full) = self.backward_log.overflow {
            return Some(format!("the replay's working data on rank {rank} had no room, as {full}"));
        }
        (self.matcher.queued() > MAX_UNMATCHED.max(ranks as usize))
            .then(|| format!("over {MAX_UNMATCHED} operations were under way to rank {rank} at once"))
    }

    async fn replay_chunk(
        &mut self,
        exchange: &mut Exchange<'_>,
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
            self.analyzer.analyze(&self.dispatcher.analysis_steps, &mut output);
            self.dispatcher.analysis_steps.clear();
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
        let is_hosted = self.context.ranks <= self.context.tuning.hosted_ranks;
        self.analyzer.retimer.retime_chunk(exchange, &mut self.matcher.graph, is_hosted).await?;
        exchange.local(|_, _| {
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
            steps.take_until(self.store, context.end, |step| dispatcher.dispatch(step, matcher, totals, outgoing))?;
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
        steps.take_until(self.store, horizon, |step| dispatcher.dispatch(step, matcher, totals, outgoing))?;
        if horizon == context.job_end && self.has_entered_closing_call {
            dispatcher.leave_closing_call(matcher, outgoing);
        }
        Ok(())
    }

    /// The channels and communicators on which this rank holds operations without a counterpart, each with their
    /// number.
    pub fn unmatched(&self) -> impl Iterator<Item = (MatchKey, usize)> {
        self.matcher.unmatched()
    }

    /// Completes the totals of a pass that has reached its end.
    pub fn finish(self) -> ForwardResults {
        let Self { context, analyzer, mut totals, backward_log, .. } = self;
        analyzer.history.charge_work(&mut totals);
        analyzer.retimer.charge_ideal_time(&mut totals);
        totals.quality.ignored = analyzer.retimer.state.ignored_dependencies;
        ForwardResults {
            totals,
            backward_log,
            ideal: analyzer.retimer.state.ideal_times_at(context.job_end),
            outside_mpi: context.job_end.saturating_sub(context.start + analyzer.master_mpi_nanos),
            master_end: if analyzer.master_waits_beyond_end { 0 } else { analyzer.history.end(0) },
        }
    }
}
