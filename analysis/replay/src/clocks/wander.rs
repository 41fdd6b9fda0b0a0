//! Follows the changing offsets between the hosts' clocks through the run, from the program's own messages.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use popmeter_eventlog::{RecordedLog, SamplePoints};
use popmeter_transport::Outcome;

use super::bounds::{TransitTimes, corrections, thin_out};
use crate::exchange::rounds::Exchange;
use crate::forward::pass::ForwardPass;
use crate::model::context::ReplayContext;
use crate::model::timebase::Timebase;
use crate::prepass::find_request_outcomes;
use crate::time_limit::TimeLimit;
use crate::windows::{alignment, plan};

/// The share of the replay's time limit that each pass over the sample points may take.
const SHARE_OF_TIME: f64 = 0.17;
/// While the drift in a window is not known, it blurs the bounds. So a second pass repeats the first with its results.
const PASSES: u32 = 2;

/// Which host each rank is on. Hosts are numbered in the order of their lowest ranks.
struct Hosts {
    /// For each run of ranks on one host: the first of them, and the host.
    runs: Vec<(u32, u32)>,
    count: usize,
}

impl Hosts {
    async fn gather(exchange: &Exchange<'_>, domain: u64) -> Outcome<Self> {
        let join = |all: &mut Vec<(u32, u64)>, higher| {
            all.extend(higher);
            all.dedup_by_key(|&mut (_, domain)| domain);
        };
        let runs = exchange.allreduce(vec![(exchange.tree.rank(), domain)], join).await?;
        let mut numbers = BTreeMap::new();
        let numbered = |(rank, domain)| {
            let next = numbers.len() as u32;
            (rank, *numbers.entry(domain).or_insert(next))
        };
        Ok(Self { runs: runs.into_iter().map(numbered).collect(), count: numbers.len() })
    }

    fn of(&self, rank: u32) -> u32 {
        self.runs[self.runs.partition_point(|&(first, _)| first <= rank) - 1].1
    }
}

/// What the ranks know of their clocks before the replay.
pub struct ClockFacts {
    /// A number that is the same for the ranks that read the same clock.
    pub domain: u64,
    /// The nanoseconds that a message between two hosts is taken to need at the least.
    pub latency: u64,
}

/// Returns this rank's timebase with the corrections that the program's messages call for. `context.timebase` must be
/// linear. `points` are those that all ranks have kept, and `run` is in system time.
///
/// It also returns at how many of the points, in the order of [`plan::coarse_to_fine`], the result can be trusted. If the
/// clocks have needed corrections, those are only the points that there was time to check.
pub async fn correct_timebase(
    exchange: &mut Exchange<'_>,
    context: &ReplayContext,
    log: &RecordedLog,
    (points, run): (SamplePoints, Range<u64>),
    clock: ClockFacts,
    time_limit: &mut TimeLimit<'_>,
) -> Outcome<(Timebase, usize)> {
    let hosts = Hosts::gather(exchange, clock.domain).await?;
    let mut trusted = usize::MAX;
    let mut corrected = context.clone();
    // The corrections by the time, before any correction, at which they apply.
    let mut offsets = BTreeMap::new();
    for pass in 1..=PASSES {
        let (mut has_changed, mut checked) = (false, 0);
        for (point, _) in plan::coarse_to_fine(points, run.clone()) {
            let is_late = time_limit.spent(0.0) > SHARE_OF_TIME * f64::from(pass);
            let Some(cell) = plan::agree_on_cell(exchange, log, point, points.level, is_late).await? else { break };
            let times = transit_times(exchange, &corrected, log, &cell, &hosts).await?;
            let own = exchange.local(|_, _| {
                Ok(corrections(hosts.count, &times, clock.latency as i64)[hosts.of(context.rank) as usize])
            });
            let own = own.unwrap_or(0);
            checked += 1;
            // The ranks of one host must bend their clocks at the same moment, so all take that of rank 0.
            let middle = (cell.start.max(run.start)).midpoint(cell.end.min(run.end));
            let moment = context.timebase.time(log.sections.ticks_at(middle));
            let (moment, is_changed) = exchange.allreduce((moment, own != 0), |all, other| all.1 |= other.1).await?;
            has_changed |= is_changed;
            if !times.is_empty() {
                let so_far = corrected.timebase.time(context.timebase.linear_ticks(moment)) as i64 - moment as i64;
                offsets.insert(moment, so_far + own);
            }
        }
        if !has_changed {
            break;
        }
        if pass == 1 {
            trusted = checked;
        }
        corrected.timebase = context.timebase.corrected(&Vec::from_iter(offsets.clone()));
    }
    Ok((corrected.timebase, trusted))
}

/// Gives all ranks the shortest transit times between hosts in `cell`.
async fn transit_times(
    exchange: &mut Exchange<'_>,
    run: &ReplayContext,
    log: &RecordedLog,
    cell: &Range<u64>,
    hosts: &Hosts,
) -> Outcome<TransitTimes> {
    // Each rank cuts its log by its own system clock, since the job's clock is what is in doubt.
    let [start, end] = [cell.start, cell.end].map(|nanos| run.timebase.time(log.sections.ticks_at(nanos)));
    let (mut window, under_way) = alignment::open_window(exchange, run, log, cell, start..end).await?;
    let context = ReplayContext { start, end: u64::MAX, job_end: end, under_way, ..run.for_window() };
    let outcomes = exchange.local(|_, _| find_request_outcomes(&mut window.log, &mut || Ok(()))).unwrap_or_default();
    let mut times = TransitTimes::new();
    let note = |times: &mut TransitTimes, hosts, nanos: i64| {
        times.entry(hosts).and_modify(|least| *least = nanos.min(*least)).or_insert(nanos);
    };
    let none_excluded = BTreeSet::new();
    let pass = ForwardPass::new(exchange, &context, &mut window.log, &outcomes, &none_excluded);
    let note_ranks = |from, to, nanos| {
        if hosts.of(from) != hosts.of(to) {
            note(&mut times, (hosts.of(from), hosts.of(to)), nanos);
        }
    };
    pass.measure_transit_times(exchange, note_ranks).await?;
    let merge = |all: &mut TransitTimes, other: TransitTimes| {
        other.into_iter().for_each(|(hosts, nanos)| note(all, hosts, nanos));
        thin_out(all);
    };
    exchange.allreduce(times, merge).await
}
