//! Predictions from traces: exact ones for small runs, agreement with a sequential reference on random runs, and estimates from
//! windows against the prediction from the whole run.

use popmeter_eventlog::{Collective, CollectivePattern, Event, SendMode, TeamEvent};
use popmeter_trace::{Trace, WindowRole};
use popmeter_whatif::{Change, Network, Peers, Prediction, Predictor, SliceKind, TracedRun};
use proptest::prelude::*;

use crate::applications;
use crate::harness::{BODY, NODES, PARALLEL, RENDEZVOUS, RankLog, TEAM_BARRIER, WORLD, call, receive, send};
use crate::program::Recording;
use crate::random::{CallId, FinishedOperation, RandomRun};
use crate::reference::awaited;
use crate::traces::{self, calls_at, function_after};

const MILLI: u64 = 1_000_000;

fn with_run<T>(file: &[u8], work: impl FnOnce(&TracedRun<'_>) -> T) -> T {
    work(&TracedRun::new(Trace::read(file).unwrap(), &traces::anchor()).unwrap())
}

fn predict(file: &[u8], changes: &[Change]) -> Prediction {
    with_run(file, |run| Predictor::new(run).unwrap().predict(changes))
}

fn milliseconds(file: &[u8], change: Change) -> f64 {
    (predict(file, &[change]).predicted * 1e9).round() / 1e6
}

/// Each call has its node, its entry and its exit in milliseconds, and what it does.
fn rank(number: u32, end: u64, calls: &[(u32, u64, u64, Option<Event>)]) -> RankLog {
    let events = calls.iter().flat_map(|&(node, enter, leave, does)| call(node, enter * MILLI, leave * MILLI, does));
    RankLog::new(number, 2, end * MILLI, events)
}

const BARRIER: Option<Event> =
    Some(Event::Collective { request: None, comm: WORLD, what: Collective::without_data(CollectivePattern::Barrier) });

/// The ranks compute for 10 and for 6 ms, in the functions after the nodes 4 and 5, and then meet.
fn ten_and_six() -> Vec<u8> {
    let of = |number, node, computing| rank(number, 10, &[(node, 0, 0, None), (6, computing, 10, BARRIER)]);
    traces::whole(|| vec![of(0, 4, 10), of(1, 5, 6)]).0
}

#[test]
fn a_faster_function_gains_only_until_another_rank_is_the_slowest() {
    let file = ten_and_six();
    let faster = |node, share| milliseconds(&file, Change::Faster(function_after(&[node]), share));
    assert_eq!([faster(4, 0.2), faster(4, 0.5), faster(5, 0.5), faster(5, -1.0)], [8.0, 6.0, 10.0, 12.0]);
    let balanced = predict(&file, &[Change::Balance(function_after(&[4, 5]), Peers::Both)]);
    assert_eq!((balanced.measured, balanced.predicted), (0.010, 0.008));
    let figures = [balanced.measured_efficiencies, balanced.predicted_efficiencies].map(|it| it.load_balance.unwrap());
    assert_eq!((figures, &balanced.warnings[..]), ([0.8, 1.0], &[][..]));

    let survey = with_run(&file, |run| Predictor::new(run).unwrap().survey(true));
    let gains = survey.functions.iter().map(|function| (&*function.name, (function.gain * 1e6).round()));
    assert_eq!(Vec::from_iter(gains), [("after_4", 2000.0), ("after_5", 0.0)]);
    let curve = survey.functions[0].curve.iter().map(|point| (point.runtime * 1e3).round());
    assert_eq!(Vec::from_iter(curve), [9.0, 8.0, 6.0, 6.0, 6.0, 6.0]);
}

/// Rank 0 computes for 8 ms and then 2, and rank 1 the other way round, with a barrier between.
#[test]
fn a_barrier_that_is_removed_lets_imbalances_cancel() {
    let of = |number, first| rank(number, 16, &[(4, 0, 0, None), (5, first, 8, BARRIER), (6, 18 - first, 16, BARRIER)]);
    let file = traces::whole(|| vec![of(0, 8), of(1, 2)]).0;
    assert_eq!(milliseconds(&file, Change::Remove(calls_at(5))), 10.0);
    let both = [Change::Remove(calls_at(5)), Change::Balance(function_after(&[4]), Peers::Ranks)];
    assert_eq!(predict(&file, &both).predicted, 0.013);
}

#[test]
fn work_that_one_rank_does_alone_goes_to_the_same_place_on_the_other() {
    let of = |number, alone: u64| rank(number, 12, &[(4, 2, 2, BARRIER), (5, 2 + alone, 10, BARRIER)]);
    let file = traces::whole(|| vec![of(0, 8), of(1, 0)]).0;
    assert_eq!(milliseconds(&file, Change::Balance(function_after(&[4]), Peers::Both)), 8.0);
}

/// A message takes 1 ms. The first is waited for, and the answer comes 4 ms before its receive.
#[test]
fn latency_costs_once_for_each_message_that_has_no_slack() {
    let first = || rank(0, 20, &[(4, 10, 10, Some(send(1, 0))), (5, 16, 16, Some(receive(1, 0)))]);
    let second = || rank(1, 20, &[(5, 0, 11, Some(receive(0, 0))), (4, 11, 11, Some(send(0, 0)))]);
    let file = traces::whole(|| vec![first(), second()]).0;
    let added = |millis: f64| milliseconds(&file, Change::AddLatency(millis / 1e3));
    // Beyond 4 ms, the answer costs more than the first message does on rank 1. The closing call crosses no network.
    assert_eq!([1.0, 4.0, 5.0, -5.0].map(added), [21.0, 24.0, 26.0, 20.0]);
    assert_eq!(milliseconds(&file, Change::SetLatency(0.003)), 22.0);
    let tolerance = with_run(&file, |run| Predictor::new(run).unwrap().survey(false).latency_tolerance.unwrap());
    assert!((tolerance.added - 0.001).abs() < 1e-5, "{tolerance:?}");
}

#[test]
fn a_large_message_takes_its_bytes_over_the_bandwidth() {
    let large = Event::Send { request: None, comm: WORLD, peer: 1, tag: 0, bytes: 4_000_000, mode: SendMode::Standard };
    let file =
        traces::whole(|| vec![rank(0, 6, &[(4, 2, 6, Some(large))]), rank(1, 6, &[(5, 0, 6, Some(receive(0, 0)))])]).0;
    assert_eq!(
        [1e9, 2e9, 0.25e9].map(|bandwidth| milliseconds(&file, Change::SetBandwidth(bandwidth))),
        [6.0, 4.0, 18.0]
    );
}

/// Two threads compute for 2 and 6 ms, meet at a barrier, and compute for 5 and 1 ms. The master goes on alone for 3 ms.
#[test]
fn a_parallel_region_is_as_long_as_its_slowest_thread_between_each_two_barriers() {
    let step = |node, enter: u64, leave: u64, event| call(node, enter * MILLI, leave * MILLI, [Event::Team(event)]);
    let member = |location_id, [first, second]: [u64; 2]| {
        let begin = step(BODY, 0, 0, TeamEvent::Begin { team: 0, location_id });
        begin.chain(step(TEAM_BARRIER, first, 6, TeamEvent::Barrier)).chain(step(
            BODY,
            6 + second,
            6 + second,
            TeamEvent::Arrive,
        ))
    };
    let (file, _) = traces::whole(|| {
        let fork = step(PARALLEL, 0, 0, TeamEvent::Fork { team: 0, barrier: TEAM_BARRIER });
        let master = Vec::from_iter(fork.chain(member(0, [2, 5])).chain(step(PARALLEL, 11, 11, TeamEvent::Join)));
        let budget = popmeter_eventlog::Budget { memory: 2 << 20, ..Default::default() };
        vec![RankLog {
            workers: 1,
            ..RankLog::stored(budget, [0, 1], 14 * MILLI, [master, member(1, [6, 1]).collect()])
        }]
    });
    let changes = [
        Change::Faster(function_after(&[BODY]), 0.5),
        Change::Balance(function_after(&[BODY]), Peers::Threads),
        Change::Balance(function_after(&[BODY]), Peers::Ranks),
        Change::Remove(calls_at(TEAM_BARRIER)),
        Change::Remove(calls_at(BODY)),
        Change::Faster(function_after(&[PARALLEL]), 1.0),
    ];
    assert_eq!(changes.map(|change| milliseconds(&file, change)), [11.0, 12.0, 14.0, 10.0, 3.0, 11.0]);
}

/// The receive ends 5 ms before its send begins.
#[test]
fn a_trace_that_does_not_give_the_measured_runtime_is_declined() {
    let ranks = || vec![rank(0, 10, &[(4, 8, 8, Some(send(1, 0)))]), rank(1, 10, &[(5, 1, 3, Some(receive(0, 0)))])];
    let declined = with_run(&traces::whole(ranks).0, |run| Predictor::new(run).err().unwrap());
    assert_eq!((declined.replayed, declined.measured), (0.015, 0.010));
}

#[test]
fn the_timeline_has_each_wait_with_its_cause_and_the_critical_path() {
    let first = || rank(0, 12, &[(4, 10, 10, Some(send(1, 0)))]);
    let file = traces::whole(|| vec![first(), rank(1, 20, &[(5, 2, 11, Some(receive(0, 0)))])]).0;
    let excerpt = with_run(&file, |run| run.excerpt(&[0, 1], MILLI..15 * MILLI).unwrap());
    let slices = excerpt.tracks[1].slices.iter();
    let slices = slices.map(|it| (it.kind, it.start / MILLI, it.end / MILLI, &*excerpt.texts[it.name as usize]));
    use SliceKind::{Computation, Mpi, Wait};
    let expected = [
        (Computation, 1, 2, "after_0"),
        (Mpi, 2, 11, "call_5"),
        (Wait, 2, 10, "Late Sender: rank 0"),
        (Computation, 11, 15, "after_5"),
    ];
    assert_eq!(Vec::from_iter(slices), expected);
    assert_eq!(Vec::from_iter(excerpt.arrows.iter().map(|arrow| (arrow.from, arrow.to))), [([0, 1], [1, 1])]);
    let path = excerpt.critical_path.iter().map(|segment| (segment.track, segment.start / MILLI, segment.end / MILLI));
    assert_eq!(Vec::from_iter(path), [(0, 1, 10), (1, 10, 15)]);
}

/// The calls that one waits for, each with how often that crosses the network, and with how many bytes. This takes the true
/// partners from the run, and applies the rules of the manual to them.
fn dependencies(run: &RandomRun, id: CallId, nanos_per_byte: f64) -> Vec<(CallId, f64, f64)> {
    let call = run.at(id);
    let all_calls =
        || run.calls.iter().enumerate().flat_map(|(rank, calls)| (0..calls.len()).map(move |number| (rank, number)));
    let completes = |id: &CallId, start| {
        run.at(*id)
            .finishes
            .iter()
            .any(|finish| matches!(*finish, FinishedOperation::Receive { send, .. } if send == start))
    };
    // For a large message: the call that completes its receive if that has moved it, and else the one that has posted it.
    let mover = |start: CallId, post: CallId, bytes: f64| {
        let completion = all_calls().find(|id| completes(id, start)).unwrap();
        let busy = run.at(completion).leave - run.at(completion).enter.max(run.at(start).enter);
        if busy as f64 >= (bytes * nanos_per_byte).round() / 2.0 { completion } else { post }
    };
    let is_large = |bytes, mode| mode == SendMode::Standard && bytes >= RENDEZVOUS;
    let of = |finish: &FinishedOperation| match *finish {
        FinishedOperation::Probe { send } => vec![(send, 1.0, 0.0)],
        FinishedOperation::Receive { send, post, bytes, mode } if is_large(bytes, mode) => {
            vec![(send, 3.0, bytes as f64), (mover(send, post, bytes as f64), 2.0, bytes as f64)]
        }
        FinishedOperation::Receive { send, bytes, .. } => vec![(send, 1.0, bytes as f64)],
        FinishedOperation::Send { mode: SendMode::Buffered, .. } => vec![],
        FinishedOperation::Send { post, .. } if run.at(post).enter > call.leave => vec![],
        FinishedOperation::Send { post, start, bytes, mode } if is_large(bytes, mode) => {
            let mover = Some(mover(start, post, bytes as f64)).filter(|&mover| run.at(mover).enter <= call.leave);
            vec![(start, 3.0, bytes as f64), (mover.unwrap_or(post), 2.0, bytes as f64)]
        }
        FinishedOperation::Send { post, start, bytes, mode: SendMode::Synchronous } => {
            vec![(post, 1.0, 0.0), (start, 2.0, bytes as f64)]
        }
        FinishedOperation::Send { post, start, .. } => {
            Vec::from_iter((start == id && run.at(post).enter >= call.enter + 5000).then_some((post, 0.0, 0.0)))
        }
        FinishedOperation::Collective { pattern, ref starts, .. } => {
            let steps = (starts.len() as f64).log2().ceil();
            let others = awaited(run, finish, call.leave).into_iter();
            let others = others.filter(|&other| pattern != CollectivePattern::AllToOne || other.0 != id.0);
            others.map(|other| (other, steps, 8.0 * steps.min(2.0))).collect()
        }
    };
    call.finishes.iter().flat_map(of).collect()
}

/// The runtime if the computation after each node has its factor, and the latency is longer. Ranks take turns.
fn reference_runtime(run: &RandomRun, network: &Network, factors: &[f64], added_latency: f64) -> f64 {
    let (latency, nanos_per_byte) =
        (network.latency.unwrap_or(0.0) * 1e9, network.bandwidth.map_or(0.0, |rate| 1e9 / rate));
    let gap = |rank: usize, number: usize| {
        let (node, left) =
            number.checked_sub(1).map_or((0, 0), |at| (run.calls[rank][at].node, run.calls[rank][at].leave));
        (run.calls[rank].get(number).map_or(run.ends[rank], |call| call.enter) - left) as f64 * factors[node as usize]
    };
    let mut entries: Vec<_> = (0..run.calls.len()).map(|rank| vec![gap(rank, 0)]).collect();
    while entries.iter().zip(&run.calls).any(|(entries, calls)| entries.len() <= calls.len()) {
        for rank in 0..entries.len() {
            let number = entries[rank].len() - 1;
            let Some(call) = run.calls[rank].get(number) else { continue };
            let all = dependencies(run, (rank, number), nanos_per_byte);
            if all.iter().any(|&((rank, number), ..)| entries[rank].len() <= number) {
                continue;
            }
            // The members of a collective operation count as having come when the last of them has.
            let last_member = |finish: &FinishedOperation, from: CallId| match finish {
                FinishedOperation::Collective { starts, .. } if starts.contains(&from) => all
                    .iter()
                    .filter(|(other, ..)| starts.contains(other))
                    .map(|&(other, ..)| run.at(other).enter)
                    .max(),
                _ => None,
            };
            let (mut was_ready, mut is_ready) = (call.enter as f64, entries[rank][number]);
            for &(from, latencies, bytes) in &all {
                let entered =
                    call.finishes.iter().find_map(|finish| last_member(finish, from)).unwrap_or(run.at(from).enter);
                let transfer =
                    (latencies * latency + bytes * nanos_per_byte).round().min((call.leave - entered) as f64);
                was_ready = was_ready.max(entered as f64 + transfer);
                is_ready = is_ready.max(entries[from.0][from.1] + transfer + latencies * added_latency);
            }
            entries[rank].push(is_ready + (call.leave as f64 - was_ready) + gap(rank, number + 1));
        }
    }
    entries.iter().map(|entries| entries[entries.len() - 1]).fold(0.0, f64::max)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(23),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_run_gives_what_the_reference_gives(
        size in 2..7usize,
        actions in 0..120usize,
        seed: u64,
        factors in prop::collection::vec(0.0..2.0, NODES as usize),
        added_latency in 0.0..3000.0,
    ) {
        let program = RandomRun::new(size, actions, seed);
        let (file, _) = traces::whole(|| program.ranks());
        let unchanged = predict(&file, &[]);
        prop_assert_eq!((unchanged.predicted, unchanged.error), (unchanged.measured, 0.0));
        let replayed = with_run(&file, |run| Predictor::new(run).unwrap().replayed);
        prop_assert_eq!(replayed, *program.ends.iter().max().unwrap() as f64 / 1e9);

        let faster = factors.iter().zip(0..).map(|(factor, node)| Change::Faster(function_after(&[node]), 1.0 - factor));
        let changes = Vec::from_iter(faster.chain([Change::AddLatency(added_latency / 1e9)]));
        let expected = with_run(&file, |run| reference_runtime(&program, &run.network, &factors, added_latency));
        let predicted = predict(&file, &changes).predicted * 1e9;
        prop_assert!((predicted - expected).abs() < 0.01, "{predicted} is not {expected}");
    }
}

/// The first way to a sample is a log that has outgrown its memory, and the second a trace with little room for a whole log.
#[test]
fn windows_predict_what_the_whole_trace_does() {
    const CALLS: u64 = 60_000;
    let changes = [Change::Faster(function_after(&Vec::from_iter(0..=TEAM_BARRIER)), 0.5), Change::AddLatency(5e-6)];
    for application in applications::ALL {
        let (whole, computation) = traces::whole(|| application.record(CALLS, Recording::WHOLE));
        let exact = changes.clone().map(|change| predict(&whole, &[change]).predicted);
        for (memory, room) in [(1 << 19, None), (Recording::WHOLE.memory, Some(200_000))] {
            let ranks = application.record(CALLS, Recording { memory, seed: 1, ..Recording::WHOLE });
            let file = traces::write(ranks, room, &computation).unwrap();
            let trace = Trace::read(&file).unwrap();
            assert!(trace.windows.iter().all(|window| window.description.role != WindowRole::WholeRun));
            let bytes_of =
                |rank| trace.windows.iter().flat_map(|it| &it.records[&rank]).map(|it| it.len() as u64).sum::<u64>();
            assert!((0..application.ranks).all(|rank| bytes_of(rank) <= room.unwrap_or(u64::MAX)));
            for (change, exact) in changes.iter().zip(exact) {
                let Prediction { predicted, error, measured, .. } = predict(&file, std::slice::from_ref(change));
                let off = (predicted - exact).abs();
                println!(
                    "{:28} {room:?} {:.3} {:.3} +- {:.3}",
                    application.name,
                    exact / measured,
                    predicted / measured,
                    error / measured
                );
                assert!(off <= 0.05 * exact && off <= 2.0 * error, "{}: {predicted} is not {exact}", application.name);
            }
        }
    }
}

#[test]
fn a_trace_with_too_little_room_says_so() {
    let failure =
        traces::write(applications::HALO.record(10_000, Recording::WHOLE), Some(10_000), &Vec::new()).unwrap_err();
    assert_eq!(failure.reason, "its room is too small for a sample of so many ranks");
}
