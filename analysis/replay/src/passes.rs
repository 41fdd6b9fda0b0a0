//! Runs the three passes in order, and makes the ranks agree between them on how far the replay goes.

use std::collections::BTreeSet;
use std::time::Duration;

use popmeter_eventlog::{LOG_SHARE_OF_DISK, Log};
use popmeter_transport::{NonblockingTransport, Outcome};
use serde::{Deserialize, Serialize};

use crate::backward::pass::run_backward_pass;
use crate::clocks::Timebase;
use crate::exchange::rounds::Exchange;
use crate::forward::pass::{ForwardPass, ForwardResults};
use crate::model::activity::Activities;
use crate::model::call::{CallEntry, FailedPolls};
use crate::model::findings::{Findings, Measure, ReplaySummary};
use crate::model::hash::MatchKey;
use crate::model::input::{ReplayContext, ReplayInput};
use crate::prepass::{RequestOutcomes, find_request_outcomes};
use crate::time_limit::{ProgressObserver, TimeLimit};

/// Unless the user sets a time limit, it is 2% of the run, but at least this.
const LEAST_TIME_LIMIT: Duration = Duration::from_secs(10);
/// If more channels and communicators than this have unmatched operations, the replay fails: it would mean little.
const MAX_EXCLUDED: usize = 1 << 16;

/// The measurement window and the time limit of the whole job.
#[derive(Clone, Serialize, Deserialize)]
struct JobWindow {
    /// The earliest start of any rank.
    start: u64,
    /// The last entry of any master into the closing call.
    last_entry: CallEntry,
    /// The shortest limit that any rank was given.
    time_limit: Option<Duration>,
}

impl JobWindow {
    fn merge(&mut self, other: Self) {
        self.start = self.start.min(other.start);
        self.last_entry = self.last_entry.max(other.last_entry);
        self.time_limit = self.time_limit.into_iter().chain(other.time_limit).min();
    }
}

/// The time from which a rank's log lacks events, and why. No rank can replay beyond the earliest of these.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct LogEnd {
    time: u64,
    reason: String,
}

/// Replays a run. All ranks of `transport` must call this.
///
/// Either all ranks get their findings, or all get the same failure. In both cases no message is left in flight.
pub async fn replay(
    transport: &impl NonblockingTransport,
    input: ReplayInput<'_>,
    observer: &mut dyn ProgressObserver,
) -> Outcome<Findings> {
    let mut exchange = Exchange::new(transport);
    let findings = run_passes(&mut exchange, input, observer).await;
    if findings.is_err() {
        exchange.deliver_all().await.ok();
    }
    findings
}

async fn run_passes(
    exchange: &mut Exchange<'_, impl NonblockingTransport>,
    input: ReplayInput<'_>,
    observer: &mut dyn ProgressObserver,
) -> Outcome<Findings> {
    let rank = exchange.tree.rank();
    let own_window = JobWindow {
        start: input.start,
        last_entry: CallEntry { time: input.end, rank, location: 0 },
        time_limit: input.time_limit,
    };
    let job = exchange.allreduce(own_window, JobWindow::merge).await?;
    let job_end = job.last_entry.time;
    let span = job_end.saturating_sub(job.start);
    let limit = job.time_limit.unwrap_or(LEAST_TIME_LIMIT.max(Duration::from_nanos(span / 50)));
    let mut time_limit = TimeLimit { observer, limit, goal: job.start..job_end };
    let mut activities = Activities::new(input.identify, input.kinds.len());
    let context = ReplayContext {
        rank,
        ranks: exchange.tree.size(),
        timebase: input.timebase,
        start: input.start,
        end: input.end,
        job_end,
        last_node: input.last_node,
        last_polls: FailedPolls { node: input.last_polls.0, nanos: input.last_polls.1 },
        kinds: input.kinds,
        locations_by_id: input.location_ids.iter().copied().zip(0..).collect(),
        locations: input.location_ids.len(),
        workers: input.workers,
        rendezvous: input.rendezvous,
        tuning: input.tuning,
    };

    // The replay's working data goes to the log's store, which now gets the rest of the user's budget.
    let mut log = input.log;
    let log_bytes = log.recount();
    log.store.budget.memory = log.store.budget.memory.max(log.store.in_memory + context.tuning.spare_memory);
    log.store.budget.disk = log.store.budget.disk.saturating_mul(LOG_SHARE_OF_DISK);

    let (outcomes, log_end) = run_prepass(exchange, &mut log, context.timebase, &mut time_limit).await?;
    let log_end = log_end.filter(|end| end.time <= job_end);
    if let Some(end) = &log_end {
        time_limit.goal.end = end.time.saturating_sub(1);
    }

    let has_whole_logs = log_end.is_none();
    let ForwardResults { reached, mut summary, mut totals, mut backward_log, master_end } =
        run_forward_pass(exchange, &context, &mut log, &outcomes, has_whole_logs, &mut activities, &mut time_limit)
            .await?;

    // The critical path ends on the master that finishes last, or that has come furthest if the replay stopped early.
    let path_end = if reached.time == job_end {
        job.last_entry
    } else {
        let own = CallEntry { time: master_end, rank, location: 0 };
        exchange.allreduce(own, |all, other| *all = other.max(*all)).await?
    };
    summary.no_path = run_backward_pass(
        exchange,
        reached.chunks,
        path_end,
        &mut backward_log,
        &log.store,
        &mut totals,
        &mut time_limit,
    )
    .await?;
    if summary.no_path.is_some() {
        totals.discard(|measure| matches!(measure, Measure::CriticalPath | Measure::LongTermCost(_)));
    }

    summary.log_bytes = log_bytes;
    summary.span = span;
    let covered = reached.time.saturating_sub(context.start);
    summary.covered = exchange.allreduce(covered, |all, other| *all = other.max(*all)).await?;
    summary.cut = reached.stop.or(log_end.map(|end| end.reason));
    let summary = exchange.allreduce(summary, ReplaySummary::merge).await?;
    let findings = exchange.local(|_, _| Ok(totals.into_findings(&activities.identities, summary)));
    exchange.barrier().await?;
    Ok(findings.unwrap_or_default())
}

/// Returns this rank's request outcomes, and the earliest point at which any rank's log ends prematurely.
async fn run_prepass(
    exchange: &mut Exchange<'_, impl NonblockingTransport>,
    log: &mut Log,
    timebase: Timebase,
    time_limit: &mut TimeLimit<'_>,
) -> Outcome<(RequestOutcomes, Option<LogEnd>)> {
    let rank = exchange.tree.rank();
    let (outcomes, dropped) = exchange.local(|_, _| find_request_outcomes(log, time_limit)).unwrap_or_default();
    let stopped = log.stopped.map(|(tick, full)| (tick, format!("the log of rank {rank} stopped there, as {full}")));
    let dropped =
        dropped.map(|(tick, why)| (tick, format!("the rest of the log of rank {rank} was dropped, as {why}")));
    let own =
        stopped.into_iter().chain(dropped).map(|(tick, reason)| LogEnd { time: timebase.time(tick), reason }).min();
    let earliest = exchange.allreduce(own, |all, other| *all = all.take().into_iter().chain(other).min()).await?;
    Ok((outcomes, earliest))
}

/// Runs the forward pass once or twice.
///
/// If a channel lacks one send or receive, all later ones on it are paired wrongly, and likewise on a communicator that
/// lacks a collective call. Only the end of the run shows that. The pass is then repeated without those.
async fn run_forward_pass(
    exchange: &mut Exchange<'_, impl NonblockingTransport>,
    context: &ReplayContext,
    log: &mut Log,
    outcomes: &RequestOutcomes,
    has_whole_logs: bool,
    activities: &mut Activities<'_>,
    time_limit: &mut TimeLimit<'_>,
) -> Outcome<ForwardResults> {
    let mut excluded = BTreeSet::new();
    let mut unmatched = 0;
    let store_usage = (log.store.in_memory, log.store.on_disk);
    loop {
        // A second attempt takes over the room that the first one's backward-pass log has used.
        (log.store.in_memory, log.store.on_disk) = store_usage;
        let mut pass = ForwardPass::new(exchange, context, log, outcomes, &excluded);
        let reached = pass.run(exchange, activities, time_limit).await?;
        let mut lacking = BTreeSet::new();
        if has_whole_logs && reached.stop.is_none() && excluded.is_empty() {
            for (key, count) in pass.unmatched() {
                lacking.insert(key);
                unmatched += count as u64;
            }
        }
        let lacking = union_of_all_ranks(exchange, lacking).await?;
        if lacking.is_empty() {
            let mut results = pass.finish(exchange, reached);
            results.summary.quality.unmatched = unmatched;
            return Ok(results);
        }
        drop(pass);
        excluded = lacking;
    }
}

/// Gives every rank the channels and communicators to exclude. It fails if there are more than [`MAX_EXCLUDED`].
async fn union_of_all_ranks(
    exchange: &mut Exchange<'_, impl NonblockingTransport>,
    own: BTreeSet<MatchKey>,
) -> Outcome<BTreeSet<MatchKey>> {
    let merge = |all: &mut BTreeSet<MatchKey>, other: BTreeSet<MatchKey>| {
        all.extend(other.into_iter().take((MAX_EXCLUDED + 1).saturating_sub(all.len())))
    };
    let excluded = exchange.allreduce(own, merge).await?;
    if excluded.len() > MAX_EXCLUDED {
        exchange.local::<()>(|_, _| Err(format!("over {MAX_EXCLUDED} channels lack sends or receives").into()));
        exchange.barrier().await?;
    }
    Ok(excluded)
}
