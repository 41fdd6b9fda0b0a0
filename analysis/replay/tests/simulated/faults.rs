//! Unusual, inconsistent and damaged logs, and replays that run out of time or room.

use std::time::Duration;

use popmeter_eventlog::{Collective, CollectivePattern, Event, SendMode, StoreFull, StoredBytes, ThreadLog};
use popmeter_metrics::{IdealNetwork, WaitState};
use popmeter_replay::{Findings, Measure, QualityCounts, ReplaySummary, Tuning};
use proptest::prelude::*;

use crate::harness::{RankLog, ReplayOptions, Stopwatch, WORLD, attempt, call, receive, run, send};
use crate::random::RandomRun;
use crate::workloads;

/// Sums one measure over all of a rank's activities and locations.
pub fn total(findings: &Findings, measure: Measure) -> u64 {
    findings.values.iter().filter(|value| value.measure == measure).map(|value| value.value).sum()
}

/// Makes a run of two ranks, which ends at time 1000. Each script lists one rank's calls as (entry, exit, event).
pub fn pair(scripts: [&[(u64, u64, Event)]; 2]) -> Vec<RankLog> {
    let events = |&(enter, leave, event): &(u64, u64, Event)| call(4, enter, leave, [event]);
    scripts.iter().zip(0..).map(|(script, rank)| RankLog::new(rank, 2, 1000, script.iter().flat_map(events))).collect()
}

const LATE_SENDER: Measure = Measure::Wait(WaitState::LateSender);

#[test]
fn a_channel_that_lacks_a_receive_and_a_communicator_that_lacks_a_call_are_left_out() {
    let barrier =
        Event::Collective { request: None, comm: WORLD, what: Collective::without_data(CollectivePattern::Barrier) };
    let ranks = pair([
        &[(10, 11, send(1, 5)), (50, 51, send(1, 5)), (90, 91, send(1, 6)), (100, 200, barrier), (300, 301, barrier)],
        &[(5, 52, receive(0, 5)), (60, 92, receive(0, 6)), (199, 200, barrier)],
    ]);
    let findings = run(ranks, ReplayOptions::default());
    assert_eq!(findings[1].summary.quality, QualityCounts { unmatched: 2, left_out: 6, ..QualityCounts::default() });
    assert_eq!((total(&findings[1], LATE_SENDER), total(&findings[0], Measure::Wait(WaitState::Barrier))), (30, 0));
    assert_eq!(findings[0].pairs[&1].messages_sent, 3);
}

#[test]
fn a_wildcard_that_is_open_where_the_log_stops_has_the_receives_behind_it_left_out() {
    let wildcard = Event::Receive { request: Some(1), comm: WORLD, source: None, tag: Some(5) };
    let mut ranks = pair([
        &[(10, 11, send(1, 5)), (50, 51, send(1, 5)), (90, 91, send(1, 6))],
        &[(1, 2, wildcard), (5, 52, receive(0, 5)), (60, 92, receive(0, 6))],
    ]);
    ranks[1].log.stopped = Some((500, StoreFull::Budget));
    let findings = run(ranks, ReplayOptions::default());
    assert_eq!(
        (findings[1].summary.quality, total(&findings[1], LATE_SENDER)),
        (QualityCounts { left_out: 1, ..QualityCounts::default() }, 30)
    );
}

#[test]
fn a_message_that_a_probe_has_taken_keeps_its_place_and_its_sender_waits_for_the_receive() {
    let (probe, matched_receive) = (
        Event::Probe { comm: WORLD, source: 0, tag: 0, message: Some(9) },
        Event::MatchedReceive { request: None, message: 9 },
    );
    let start = Event::Send { request: Some(1), comm: WORLD, peer: 1, tag: 0, bytes: 8, mode: SendMode::Synchronous };
    let ranks = pair([
        &[(10, 11, start), (50, 51, send(1, 0)), (60, 305, Event::Completed { request: 1 })],
        &[(3, 12, probe), (20, 52, receive(0, 0)), (300, 301, matched_receive)],
    ]);
    let findings = run(ranks, ReplayOptions::default());
    let waits = [(1, WaitState::Probe), (1, WaitState::WrongOrderSameSource), (0, WaitState::LateReceiver)];
    assert_eq!(waits.map(|(rank, state)| total(&findings[rank], Measure::Wait(state))), [7, 30, 240]);
}

#[test]
fn a_root_does_not_wait_for_a_rank_that_sends_nothing() {
    let gather = |is_root: bool| {
        let what = Collective { is_root, sends: is_root, receives: is_root, pattern: CollectivePattern::AllToOne };
        Event::Collective { request: None, comm: WORLD, what }
    };
    let findings = run(pair([&[(10, 90, gather(true))], &[(50, 51, gather(false))]]), ReplayOptions::default());
    assert_eq!((total(&findings[0], Measure::Waits), findings[0].summary.quality), (0, QualityCounts::default()));
}

#[test]
fn a_prepass_without_room_drops_the_end_of_the_log() {
    let mut ranks = RandomRun::new(3, 2000, 1).ranks();
    ranks[1].log.store.budget.memory = 0;
    let options = ReplayOptions { tuning: Tuning { spare_memory: 0, ..Tuning::default() }, ..ReplayOptions::default() };
    let summary = &run(ranks, options)[0].summary;
    assert!(
        summary.cut.as_ref().is_some_and(|why| why.contains("rank 1 was dropped"))
            && summary.covered > summary.span / 3
    );
}

#[test]
fn a_receive_that_ends_before_its_send_is_clamped_and_counted_and_still_depends_on_it() {
    let findings = run(pair([&[(500, 510, send(1, 0))], &[(100, 490, receive(0, 0))]]), ReplayOptions::default());
    assert_eq!(findings[0].summary.quality, QualityCounts { violations: 1, ..QualityCounts::default() });
    assert_eq!(
        (total(&findings[1], LATE_SENDER), findings[0].summary.ideal[IdealNetwork::Rendezvous]),
        (390, 500 + 510)
    );
}

#[test]
fn messages_that_form_a_cycle_hang_nothing() {
    let findings = run(
        pair(
            [0, 1]
                .map(|rank| [(1, 5, receive(1 - rank, 0)), (7, 8, send(1 - rank, 0))])
                .each_ref()
                .map(|script| &script[..]),
        ),
        ReplayOptions::default(),
    );
    let quality = findings[0].summary.quality;
    assert!(quality.violations == 2 && quality.ignored > 0, "{quality:?}");
}

#[test]
fn sends_of_two_threads_that_overlap_on_one_channel_are_counted_as_ambiguous() {
    let mut ranks = pair([
        &[(10, 20, send(1, 0)), (40, 50, send(1, 0))],
        &[0, 1, 2, 3].map(|number| (60 + number, 61 + number, receive(0, 0))),
    ]);
    let log = &mut ranks[0].log;
    let events = call(4, 15, 25, [send(1, 0)]).chain(call(4, 30, 35, [send(1, 0)]));
    log.threads.push(ThreadLog::of(1, events, 50, &mut log.store).unwrap());
    assert_eq!(
        run(ranks, ReplayOptions::default())[0].summary.quality,
        QualityCounts { ambiguous: 1, ..QualityCounts::default() }
    );
}

#[test]
fn a_replay_that_runs_out_of_time_covers_the_start_of_the_run() {
    // The speed of the fake clock decides which pass runs out of time. If it is the pre-pass, that shortens the log,
    // and the other passes have time for what is left.
    let has_path = [15, 20, 30, 40, 60].map(|step| {
        let stopwatch = Stopwatch { step: Duration::from_secs(step), ..Stopwatch::default() };
        let findings = run(
            workloads::ranks(workloads::ping_pong, 2, 20_000),
            ReplayOptions { stopwatch, ..ReplayOptions::default() },
        );
        let ReplaySummary { cut, covered, span, no_path, .. } = &findings[1].summary;
        assert!(cut.as_ref().is_some_and(|why| why.contains("POPMETER_REPLAY_TIME")) && (1..*span).contains(covered));
        assert_eq!(total(&findings[1], LATE_SENDER), 900 * (covered + 8500).div_euclid(10_000));
        let path: u64 = findings.iter().map(|rank| total(rank, Measure::CriticalPath)).sum();
        match no_path {
            Some(why) => assert!(why.contains("POPMETER_REPLAY_TIME") && path == 0),
            // The path ends at the last call before the cut, and no computation between calls is longer than 4500 ns.
            None => assert!((covered - 4500..=*covered).contains(&path), "{path} of {covered}"),
        }
        no_path.is_none()
    });
    assert!(has_path.contains(&true) && has_path.contains(&false));
}

#[test]
fn without_room_for_its_working_data_only_the_backward_pass_is_lost() {
    let mut ranks = RandomRun::new(3, 50, 1).ranks();
    ranks[1].log.store.budget.memory = 0;
    let findings = run(
        ranks,
        ReplayOptions { tuning: Tuning { spare_memory: 100, ..Tuning::default() }, ..ReplayOptions::default() },
    );
    assert!(findings[0].summary.no_path.as_ref().is_some_and(|why| why.contains("on rank 1 had no room")));
    assert_eq!(
        findings[0].summary.ideal,
        run(RandomRun::new(3, 50, 1).ranks(), ReplayOptions::default())[0].summary.ideal
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(4),
        failure_persistence: None,
        cases: 500,
        ..ProptestConfig::default()
    })]

    #[test]
    fn all_ranks_finish_alike_whatever_is_in_the_logs(
        seed: u64,
        chunk_steps in 1..200usize,
        damage in prop::collection::vec(any::<(usize, usize, usize, u8)>(), 1..4),
    ) {
        let mut ranks = RandomRun::new(4, 60, seed).ranks();
        for (rank, block, place, byte) in damage {
            let blocks = &mut ranks[rank % 4].log.threads[0].blocks;
            let block = block % blocks.len();
            let StoredBytes::Memory(bytes) = &mut blocks[block].place else { unreachable!() };
            let place = place % bytes.len();
            bytes[place] = byte | 1;
        }
        let tuning = Tuning { chunk_steps, ..Tuning::default() };
        let results = attempt(ranks, ReplayOptions { seed, tuning, ..ReplayOptions::default() });
        let summaries: Vec<_> =
            results.iter().map(|result| result.as_ref().map(|findings| &findings.summary)).collect();
        prop_assert!(summaries.iter().all(|summary| *summary == summaries[0]));
    }
}
