//! The order of the passes, and what the ranks agree on between them.

use std::collections::BTreeSet;
use std::time::Duration;

use popmeter_eventlog::{LOG_SHARE_OF_DISK, Store};
use popmeter_transport::{Mailbox, Outcome};

use crate::backward::Backward;
use crate::exchange::Exchange;
use crate::forward::{Forward, Reached};
use crate::operation::Entry;
use crate::survey::survey;
use crate::tape::Tape;
use crate::totals::{Activities, Totals};
use crate::{Findings, Input, Measure, Observer, Setting, Summary, Tuning, Watch};

const LEAST_TIME_LIMIT: Duration = Duration::from_secs(10);
/// If more channels than this lack messages, the result would mean little.
const MAX_BROKEN: usize = 1 << 16;

/// Replays a run. All ranks get their findings, or all get the same failure. No message is left under way.
pub async fn replay(link: &impl Mailbox, input: Input<'_>, observer: &mut dyn Observer) -> Outcome<Findings> {
    let mut exchange = Exchange::new(link);
    let findings = run(&mut exchange, input, observer).await;
    if findings.is_err() {
        exchange.swap().await.ok();
    }
    findings
}

async fn run(
    exchange: &mut Exchange<'_, impl Mailbox>,
    input: Input<'_>,
    observer: &mut dyn Observer,
) -> Outcome<Findings> {
    let Input {
        mut log,
        timebase,
        start,
        end,
        last_node,
        last_polls,
        kinds,
        identify,
        slots,
        workers,
        rendezvous,
        time_limit,
        tuning,
    } = input;
    let (rank, ranks) = (exchange.tree.rank(), exchange.tree.size());
    let merge = |all: &mut (u64, Entry, Option<Duration>), other: (u64, Entry, Option<Duration>)| {
        *all = (all.0.min(other.0), all.1.max(other.1), all.2.into_iter().chain(other.2).min());
    };
    let (job_start, last, time_limit) =
        exchange.agree((start, Entry { time: end, rank, location: 0 }, time_limit), merge).await?;
    let span = last.time.saturating_sub(job_start);
    let limit = time_limit.unwrap_or(LEAST_TIME_LIMIT.max(Duration::from_nanos(span / 50)));
    let mut watch = Watch { observer, limit, goal: job_start..last.time };

    let log_bytes = log.recount();
    log.store.budget.memory = log.store.budget.memory.max(log.store.in_memory + tuning.spare_memory);
    log.store.budget.disk = log.store.budget.disk.saturating_mul(LOG_SHARE_OF_DISK);
    let (fates, dropped) = exchange.local(|_, _| survey(&mut log, &mut watch)).unwrap_or_default();
    let stopped = log.stopped.map(|(ticks, full)| (ticks, format!("the log of rank {rank} stopped there, as {full}")));
    let dropped =
        dropped.map(|(ticks, why)| (ticks, format!("the rest of the log of rank {rank} was dropped, as {why}")));
    let own_cut = stopped.into_iter().chain(dropped).map(|(ticks, why)| (timebase.time(ticks), why)).min();
    let cut = exchange.agree(own_cut, |all, other| *all = all.take().into_iter().chain(other).min()).await?;
    let cut = cut.filter(|&(time, _)| time <= last.time);
    watch.goal.end = cut.as_ref().map_or(last.time, |(time, _)| time.saturating_sub(1));

    let mut activities = Activities::new(identify, kinds.len());
    let (Tuning { stretch, exact_segments, .. }, by_slot) = (tuning, slots.iter().copied().zip(0..).collect());
    let (job_end, locations) = (last.time, slots.len());
    let setting = Setting {
        rank,
        ranks,
        timebase,
        start,
        end,
        job_end,
        last_node,
        last_polls,
        kinds,
        by_slot,
        locations,
        workers,
        rendezvous,
        stretch,
        exact_segments,
    };

    // Only the end shows whether a channel lacks messages. Then the pass is made again without that channel.
    let (mut broken, mut unmatched, in_use) = (BTreeSet::new(), 0, (log.store.in_memory, log.store.on_disk));
    let (reached, mut summary, mut totals, mut tape, last_seen) = loop {
        (log.store.in_memory, log.store.on_disk) = in_use;
        let mut forward = Forward::new(exchange, &setting, &mut log, &fates, &broken);
        let reached = forward.run(exchange, watch.goal.end, &mut activities, &mut watch).await?;
        let is_whole = reached.stop.is_none() && cut.is_none();
        let lacking: Vec<_> = forward.matching.unmatched().filter(|_| is_whole && broken.is_empty()).collect();
        unmatched += lacking.iter().map(|&(_, count)| count as u64).sum::<u64>();
        let lacking = agree_on_broken(exchange, lacking.into_iter().map(|(key, _)| key).collect()).await?;
        if lacking.is_empty() {
            let summary =
                exchange.local(|_, _| Ok(summarise(&mut forward, &setting, reached.time))).unwrap_or_default();
            break (reached, summary, forward.totals, forward.tape, forward.judge.history.end(0));
        }
        drop(forward);
        broken = lacking;
    };

    let path = match reached.time == job_end {
        true => Entry { time: job_end, ..last },
        false => {
            exchange.agree(Entry { time: last_seen, rank, location: 0 }, |all, other| *all = other.max(*all)).await?
        }
    };
    summary.no_path = walk_back(exchange, &reached, path, &mut tape, &log.store, &mut totals, &mut watch).await?;
    if summary.no_path.is_some() {
        totals.forget(|measure| matches!(measure, Measure::CriticalPath | Measure::LongTermCost(_)));
    }
    (summary.log_bytes, summary.doubts.unmatched, summary.span) = (log_bytes, unmatched, span);
    let [covered] = exchange.agree([reached.time.saturating_sub(start)], |all, other| *all = other.max(*all)).await?;
    (summary.covered, summary.cut) = (covered, reached.stop.or(cut.map(|(_, why)| why)));
    let summary = exchange.agree(summary, Summary::merge).await?;
    let findings = exchange.local(|_, _| Ok(totals.into_findings(&activities.identities, summary)));
    exchange.agree((), |(), ()| ()).await.map(|()| findings.unwrap_or_default())
}

async fn agree_on_broken(exchange: &mut Exchange<'_, impl Mailbox>, own: BTreeSet<u64>) -> Outcome<BTreeSet<u64>> {
    let merge = |all: &mut BTreeSet<u64>, other: BTreeSet<u64>| {
        all.extend(other.into_iter().take((MAX_BROKEN + 1).saturating_sub(all.len())))
    };
    let broken = exchange.agree(own, merge).await?;
    if broken.len() > MAX_BROKEN {
        exchange.local::<()>(|_, _| Err(format!("over {MAX_BROKEN} channels lack sends or receives").into()));
        exchange.agree((), |(), ()| ()).await?;
    }
    Ok(broken)
}

/// This rank's figures at `time`, where the forward pass has ended.
fn summarise(Forward { judge, totals, .. }: &mut Forward<'_>, setting: &Setting, time: u64) -> Summary {
    judge.history.charge(totals);
    judge.ideal.charge(totals);
    totals.doubts.ignored = judge.ideal.ignored;
    let last_outside = judge.in_mpi_since.unwrap_or(time);
    Summary {
        ideal: judge.ideal.at(last_outside),
        most_outside_mpi: last_outside.saturating_sub(setting.start + judge.in_mpi),
        events: totals.events,
        instances: totals.instances(),
        doubts: totals.doubts,
        ..Summary::default()
    }
}

/// Returns why the backward pass could not be finished, if it could not.
async fn walk_back(
    exchange: &mut Exchange<'_, impl Mailbox>,
    reached: &Reached,
    path: Entry,
    tape: &mut Tape,
    store: &Store,
    totals: &mut Totals,
    watch: &mut Watch<'_>,
) -> Outcome<Option<String>> {
    let (tree, rank) = (&exchange.tree, exchange.tree.rank());
    let neighbours = tree.parent().into_iter().chain(tree.children().iter().map(|ranks| ranks.start)).collect();
    let mut backward = Backward::new(rank, neighbours, Some(path).filter(|path| path.rank == rank));
    let no_room =
        tape.0.as_ref().err().map(|full| format!("the replay's working data on rank {rank} had no room, as {full}"));
    for done in 0..reached.stretches {
        let stop = no_room.clone().or_else(|| watch.backward(done as f64 / reached.stretches as f64));
        if let Some(why) = exchange.agree(stop, |all, other| *all = all.take().or(other)).await? {
            return Ok(Some(why));
        }
        if let Some(mut walk) = exchange.local(|_, _| Ok(backward.walk(tape.rewind(store)?, totals))) {
            exchange.follow(&mut walk).await;
        }
    }
    Ok(None)
}
