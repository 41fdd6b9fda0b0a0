//! Unusual, inconsistent and damaged logs.

use popmeter_eventlog::{Budget, Collective, CollectivePattern, Event, SendMode, StoredBytes};
use popmeter_metrics::{IdealNetwork, WaitState};
use popmeter_replay::{Findings, Measure, QualityCounts, Tuning};
use proptest::prelude::*;

use crate::agreement::BOTH_WAYS;
use crate::harness::{RankLog, ReplayOptions, TEST, WORLD, attempt, call, receive, run, send};
use crate::random::RandomRun;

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
fn a_wildcard_that_never_completes_has_the_receives_behind_it_left_out() {
    let wildcard = Event::Receive { request: Some(1), comm: WORLD, source: None, tag: Some(5) };
    let ranks = pair([
        &[(10, 11, send(1, 5)), (90, 91, send(1, 6))],
        &[(1, 2, wildcard), (5, 52, receive(0, 5)), (60, 92, receive(0, 6))],
    ]);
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
        let what = Collective {
            is_root,
            sends: is_root,
            receives: is_root,
            ..Collective::without_data(CollectivePattern::AllToOne)
        };
        Event::Collective { request: None, comm: WORLD, what }
    };
    let findings = run(pair([&[(10, 90, gather(true))], &[(50, 51, gather(false))]]), ReplayOptions::default());
    assert_eq!((total(&findings[0], Measure::Waits), findings[0].summary.quality), (0, QualityCounts::default()));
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
    let scripts = [0, 1].map(|rank| [(1, 5, receive(1 - rank, 0)), (7, 8, send(1 - rank, 0))]);
    for hosted_ranks in BOTH_WAYS {
        let options =
            ReplayOptions { tuning: Tuning { hosted_ranks, ..Tuning::default() }, ..ReplayOptions::default() };
        let quality = run(pair([&scripts[0], &scripts[1]]), options)[0].summary.quality;
        assert!(quality.violations == 2 && quality.ignored > 0, "{quality:?}");
    }
}

#[test]
fn sends_of_two_threads_that_overlap_on_one_channel_are_counted_as_ambiguous() {
    let mut ranks = pair([&[], &[0, 1, 2, 3].map(|number| (60 + number, 61 + number, receive(0, 0)))]);
    let sends =
        |times: [u64; 4]| call(4, times[0], times[1], [send(1, 0)]).chain(call(4, times[2], times[3], [send(1, 0)]));
    let budget = Budget { memory: 1 << 20, ..Budget::default() };
    ranks[0] = RankLog::stored(budget, [0, 2], 1000, [[10, 20, 40, 50], [15, 25, 30, 35]].map(sends));
    assert_eq!(
        run(ranks, ReplayOptions::default())[0].summary.quality,
        QualityCounts { ambiguous: 1, ..QualityCounts::default() }
    );
}

#[test]
fn a_polling_loop_waits_like_the_blocking_call_but_in_a_state_of_its_own() {
    let run_with = |node, mark: Option<Event>| {
        let post = Event::Receive { request: Some(1), comm: WORLD, source: Some(0), tag: Some(0) };
        let events = call(5, 10, 20, [post]).chain(call(
            node,
            100,
            520,
            mark.into_iter().chain([Event::Completed { request: 1 }]),
        ));
        let ranks = vec![RankLog::new(0, 2, 1000, call(4, 500, 510, [send(1, 0)])), RankLog::new(1, 2, 1000, events)];
        run(ranks, ReplayOptions::default()).remove(1)
    };
    let (blocking, polling) = (run_with(6, None), run_with(TEST, Some(Event::PollingLoop)));
    let waits =
        |findings: &Findings| [LATE_SENDER, Measure::Wait(WaitState::Polling)].map(|measure| total(findings, measure));
    assert_eq!([waits(&blocking), waits(&polling), waits(&run_with(TEST, None))], [[400, 0], [0, 400], [0, 0]]);
    assert_eq!(polling.summary.ideal, blocking.summary.ideal);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(4),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn all_ranks_finish_alike_whatever_is_in_the_logs(
        seed: u64,
        chunk_steps in 1..200usize,
        hosted_ranks in prop::sample::select(&BOTH_WAYS),
        damage in prop::collection::vec(any::<(usize, usize, usize, u8)>(), 1..4),
    ) {
        let mut ranks = RandomRun::new(4, 60, seed).ranks();
        for (rank, block, place, byte) in damage {
            let blocks = &mut ranks[rank % 4].log.log.threads[0].blocks;
            let block = block % blocks.len();
            let StoredBytes::Memory(bytes) = &mut blocks[block].place else { unreachable!() };
            let place = place % bytes.len();
            bytes[place] = byte | 1;
        }
        let tuning = Tuning { chunk_steps, hosted_ranks, ..Tuning::default() };
        let results = attempt(ranks, ReplayOptions { seed, tuning, ..ReplayOptions::default() });
        let summaries: Vec<_> =
            results.iter().map(|result| result.as_ref().map(|findings| &findings.summary)).collect();
        prop_assert!(summaries.iter().all(|summary| *summary == summaries[0]));
    }
}
