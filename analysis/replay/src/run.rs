//! The replay of a run: exactly if all logs are whole and the time allows it, and otherwise from windows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use popmeter_eventlog::{RecordedLog, SamplePoints};
use popmeter_transport::{Failure, Outcome, Transport, TransportFuture};
use serde::{Deserialize, Serialize};

use crate::clocks::wander::{ClockFacts, correct_timebase};
use crate::estimation::sample::WindowReplay;
use crate::estimation::whole_run;
use crate::exchange::rounds::Exchange;
use crate::model::activity::Activities;
use crate::model::call::FailedPolls;
use crate::model::context::{MessagesUnderWay, ReplayContext};
use crate::model::findings::{Findings, PartnerTotals, ReplaySummary, SampleSummary, Severity, WaitInstance};
use crate::model::input::ReplayInput;
use crate::passes::{PassResults, Unmatched, run_passes};
use crate::time_limit::{ProgressObserver, TimeLimit, default_limit};
use crate::tracing::ReplayedLog;

/// A log that is whole but too long to replay is sampled at this many points at least.
const FEWEST_POINTS: u64 = 256;

/// What all ranks must know of the job before they replay it.
#[derive(Clone, Serialize, Deserialize)]
struct JobFacts {
    /// The earliest start of any rank, and the latest entry into the closing call.
    start: u64,
    end: u64,
    /// The same in system time.
    system_time: Range<u64>,
    /// The longest time that any rank has spent outside its long silences.
    active_length: u64,
    /// The shortest limit that any rank was given, and the longest time that any needs for other work.
    time_limit: Option<Duration>,
    time_for_other_work: Duration,
    /// Why the lowest rank whose log is not whole has dropped a part of it.
    shortage: Option<String>,
    /// The level of the sample points that all ranks have kept, and the size of the longest log in cells and in bytes.
    level: u32,
    cells: u64,
    log_bytes: u64,
    /// The clock domain, if all ranks have the same.
    common_clock: Option<u64>,
    clock_uncertainty: u64,
}

impl JobFacts {
    fn of_rank(rank: u32, input: &ReplayInput<'_>) -> Self {
        let RecordedLog { sections, time, points, shortage, .. } = &input.log;
        let ticks_after_end = sections.ticks_at(time.end).saturating_sub(input.timebase.linear_ticks(input.end));
        Self {
            start: input.start,
            end: input.end,
            system_time: time.start..time.end.saturating_sub(input.timebase.length(ticks_after_end)).max(time.start),
            active_length: input.log.active_length(),
            time_limit: input.time_limit,
            time_for_other_work: input.time_for_other_work,
            shortage: (!sections.is_whole())
                .then(|| format!("the log of rank {rank} had no room for more, as {shortage}")),
            level: points.level,
            cells: sections.total_bytes() / sections.cell_bytes.max(1),
            log_bytes: sections.total_bytes(),
            common_clock: Some(input.clock_domain),
            clock_uncertainty: input.clock_uncertainty,
        }
    }

    fn merge(&mut self, other: Self) {
        let (own_time, other_time) = (&self.system_time, other.system_time);
        *self = Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
            system_time: own_time.start.min(other_time.start)..own_time.end.max(other_time.end),
            active_length: self.active_length.max(other.active_length),
            time_limit: self.time_limit.into_iter().chain(other.time_limit).min(),
            time_for_other_work: self.time_for_other_work.max(other.time_for_other_work),
            shortage: self.shortage.take().or(other.shortage),
            level: self.level.max(other.level),
            cells: self.cells.max(other.cells),
            log_bytes: self.log_bytes.max(other.log_bytes),
            common_clock: self.common_clock.filter(|&own| Some(own) == other.common_clock),
            clock_uncertainty: self.clock_uncertainty.max(other.clock_uncertainty),
        };
    }

    /// The sample points to use, and the system time in which they must lie.
    fn points(&self) -> (SamplePoints, Range<u64>) {
        let length = self.active_length.min(self.system_time.end - self.system_time.start);
        let level = self.level.max(SamplePoints::at_most(self.cells.max(FEWEST_POINTS), length).level);
        (SamplePoints { level }, self.system_time.clone())
    }
}

/// Replays a run. All ranks of `transport` must call this.
///
/// Either all ranks get their findings and the log from which a trace can be written, or all get the same failure.
/// In both cases no message is left in flight.
// The code of an `async fn` is compiled in the crate that awaits it. The box keeps it in this one, which is optimised
// for speed.
#[inline(never)]
pub fn replay<'a>(
    transport: &'a dyn Transport,
    input: ReplayInput<'a>,
    observer: &'a mut dyn ProgressObserver,
) -> TransportFuture<'a, (Findings, ReplayedLog)> {
    Box::pin(async move {
        let mut exchange = Exchange::new(transport);
        let findings = replay_or_fail(&mut exchange, input, observer).await;
        if findings.is_err() {
            exchange.deliver_all().await.ok();
        }
        findings
    })
}

fn context_of(exchange: &Exchange<'_>, input: &ReplayInput<'_>, job_end: u64) -> ReplayContext {
    ReplayContext {
        rank: exchange.tree.rank(),
        ranks: exchange.tree.size(),
        timebase: input.timebase.clone(),
        run_start: input.start,
        start: input.start,
        end: input.end,
        job_end,
        counted: 0..u64::MAX,
        is_cut: false,
        under_way: MessagesUnderWay::default(),
        last_node: input.last_node,
        last_polls: FailedPolls { node: input.last_polls.0, nanos: input.last_polls.1 },
        kinds: input.kinds.clone(),
        locations_by_id: input.location_ids.iter().copied().zip(0..).collect(),
        master_id: input.location_ids.first().copied().unwrap_or(0),
        locations: input.location_ids.len(),
        workers: input.workers,
        rendezvous: input.rendezvous,
        tuning: input.tuning,
    }
}

async fn replay_or_fail(
    exchange: &mut Exchange<'_>,
    input: ReplayInput<'_>,
    observer: &mut dyn ProgressObserver,
) -> Outcome<(Findings, ReplayedLog)> {
    let job = exchange.allreduce(JobFacts::of_rank(exchange.tree.rank(), &input), JobFacts::merge).await?;
    let mut context = context_of(exchange, &input, job.end);
    let ReplayInput { mut log, identify, call_times, clock_domain, .. } = input;
    let mut activities = Activities::new(identify, context.kinds.len());
    let run_length = Duration::from_nanos(job.end.saturating_sub(job.start));
    let limit = job.time_limit.unwrap_or(default_limit(run_length, job.time_for_other_work));
    let mut time_limit = TimeLimit::new(observer, limit);

    let has_several_clocks = job.common_clock.is_none();
    let mut usable_points = usize::MAX;
    if has_several_clocks {
        let clock = ClockFacts { domain: clock_domain, latency: job.clock_uncertainty };
        let corrected;
        (corrected, usable_points) =
            correct_timebase(exchange, &context, &log, job.points(), clock, &mut time_limit).await?;
        context.end = corrected.time(context.timebase.linear_ticks(context.end));
        context.timebase = corrected;
    }
    let last_rank;
    (context.job_end, last_rank) =
        exchange.allreduce((context.end, context.rank), |all, other| *all = other.max(*all)).await?;

    // The replay may make cells smaller to save time.
    let cell_bytes = log.sections.cell_bytes;
    let exact = match job.shortage.clone() {
        Some(reason) => Err(reason),
        // All ranks have the same limit, so they decide alike.
        None if !time_limit.may_suffice_for(job.log_bytes) => Err(time_limit.out_of_time()),
        None => {
            // The working data goes to the log's store. It may take as much memory again as the log may.
            let store = &mut log.log.store;
            let least = store.usage.in_memory + context.tuning.spare_memory;
            store.budget.memory = store.budget.memory.saturating_mul(2).max(least);
            run_passes(exchange, &context, &mut log.log, Unmatched::LeaveOut, &mut activities, &mut time_limit).await?
        }
    };
    let (results, sample) = match exact {
        Ok(results) => (results, None),
        Err(reason) => {
            let mut windows = WindowReplay {
                exchange,
                run: &context,
                activities: &mut activities,
                has_several_clocks,
                usable_points,
            };
            let sample = windows.replay_sample(&mut log, job.points(), &mut time_limit).await?;
            let reason = if sample.is_out_of_time { time_limit.out_of_time() } else { reason };
            let reason = sample.explain(reason).map_err(|reason| Failure { rank: 0, reason })?;
            let (results, summary) =
                whole_run::estimate(exchange, &context, last_rank, &sample, &call_times, &mut activities).await?;
            (results, Some(SampleSummary { reason, ..summary }))
        }
    };

    let own = ReplaySummary {
        span: context.job_end.saturating_sub(job.start),
        sample,
        no_path: results.no_path.clone(),
        ideal: results.ideal,
        most_outside_mpi: results.outside_mpi,
        events: results.totals.events,
        log_bytes: log.sections.total_bytes(),
        instances: results.totals.instances.iter().map(|(&state, all)| (state, all.count.round() as u64)).collect(),
        quality: results.totals.quality,
    };
    let summary = exchange.allreduce(own, ReplaySummary::merge).await?;
    let findings =
        exchange.local(|_, _| Ok(findings_of(results, &log, &activities.identities, context.start, summary)));
    exchange.barrier().await?;
    log.sections.cell_bytes = cell_bytes;
    let findings = findings.unwrap_or_default();
    let (points, system_time) = job.points();
    let replayed = ReplayedLog {
        log,
        context,
        job_start: job.start,
        points,
        system_time,
        usable_points,
        whole_log_bytes: job.shortage.is_none().then_some(job.log_bytes),
        clock_uncertainty: job.clock_uncertainty,
        longest_waits: findings.worst.clone(),
    };
    Ok((findings, replayed))
}

/// Rounds the results, and replaces each activity's id by its entry in `identities`. `start` is that of the run.
fn findings_of(
    results: PassResults,
    log: &RecordedLog,
    identities: &[u64],
    start: u64,
    summary: ReplaySummary,
) -> Findings {
    let totals = results.totals;
    let severities = totals.values().map(|(site, measure, sum)| Severity {
        measure,
        activity: identities[site.activity as usize],
        location: site.location,
        value: sum.round() as u64,
    });
    let mut values = Vec::from_iter(severities.filter(|severity| severity.value > 0));
    values.sort_by_key(|value| (value.measure, value.activity, value.location));

    let mut pairs = BTreeMap::<_, PartnerTotals>::new();
    for (partner, sent) in log.sent() {
        pairs.insert(partner, PartnerTotals { messages_sent: sent.messages, bytes_sent: sent.bytes, waited_for: 0 });
    }
    for (partner, nanos) in totals.waited_for {
        pairs.entry(partner).or_default().waited_for = nanos.round() as u64;
    }
    let from_start = |wait: WaitInstance| WaitInstance { start: wait.start.saturating_sub(start), ..wait };
    let worst =
        totals.instances.into_iter().map(|(state, all)| (state, all.worst.into_iter().map(from_start).collect()));
    Findings { values, pairs, worst: worst.collect(), summary }
}
