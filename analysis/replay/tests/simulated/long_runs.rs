//! Runs that outgrow the log's memory or the replay's time, that have a rare long wait, or whose hosts' clocks wander.

use std::time::Duration;

use popmeter_eventlog::Event;
use popmeter_metrics::WaitState;
use popmeter_replay::{Findings, Measure, QualityCounts, Tuning};

use crate::accuracy::{Figures, largest_difference};
use crate::applications::{Application, HALO, halo_step};
use crate::faults::total;
use crate::harness::{ReplayOptions, Stopwatch, WORLD, attempt, run};
use crate::program::{ClockError, Program, Recording};

const SMALL: Recording = Recording { memory: 512 << 10, ..Recording::WHOLE };
const SECOND: u64 = 1_000_000_000;

fn replayed(application: Application, calls: u64, recording: Recording) -> Vec<Findings> {
    run(application.record(calls, recording), ReplayOptions::default())
}

#[track_caller]
fn assert_close(estimate: &[Findings], exact: &[Findings], most: [f64; 2]) {
    let distance = Figures::of(estimate).distance_from(&Figures::of(exact));
    assert!(distance[0] < most[0] && distance[1] < most[1], "{distance:?}");
}

fn reason(findings: &[Findings]) -> &str {
    &findings[0].summary.sample.as_ref().expect("the run has been sampled").reason
}

#[test]
fn a_log_that_nearly_fills_its_memory_stays_exact_and_a_longer_one_is_sampled() {
    let whole = HALO.record(30_000, Recording::WHOLE);
    let memory = whole[0].log.sections.total_bytes() * 3 / 2;
    let exact = run(whole, ReplayOptions::default());
    assert_eq!(replayed(HALO, 30_000, Recording { memory, ..Recording::WHOLE }), exact);
    let sampled = replayed(HALO, 30_000, Recording { memory: memory / 2, ..Recording::WHOLE });
    assert!(reason(&sampled).contains("the log of rank 0 had no room for more"));
    assert_close(&sampled, &exact, [0.01, 0.05]);
}

#[test]
fn a_replay_without_time_or_room_for_all_falls_back_to_windows() {
    let exact = replayed(HALO, 100_000, Recording::WHOLE);
    // The limit is 1000 s, and the fake clock advances with each chunk and each window.
    let stopwatch = Stopwatch { step: Duration::from_secs(6), ..Stopwatch::default() };
    let tuning = Tuning { chunk_steps: 500, ..Tuning::default() };
    let ranks = HALO.record(100_000, Recording { memory: 4 << 20, ..Recording::WHOLE });
    let hurried = run(ranks, ReplayOptions { stopwatch, tuning, ..ReplayOptions::default() });
    assert!(reason(&hurried).contains("raise POPMETER_REPLAY_TIME"));
    assert_close(&hurried, &exact, [0.01, 0.05]);

    let mut ranks = HALO.record(100_000, Recording { memory: 2 << 20, ..Recording::WHOLE });
    ranks[1].log.log.store.budget.memory = 0;
    let tuning = Tuning { spare_memory: 0, ..Tuning::default() };
    let cramped = run(ranks, ReplayOptions { tuning, ..ReplayOptions::default() });
    assert!(reason(&cramped).contains("working data on rank 1 had no room"));
    assert_close(&cramped, &exact, [0.01, 0.05]);
}

#[test]
fn more_memory_buys_a_smaller_error() {
    let errors = |memory| {
        let of_seed =
            |seed| replayed(crate::applications::ALL[2], 200_000, Recording { memory, seed, ..Recording::WHOLE });
        (0..3)
            .map(|seed| of_seed(seed)[0].summary.sample.as_ref().unwrap().wait_errors[&WaitState::LateSender])
            .sum::<u64>()
    };
    assert!(errors(2 << 20) < errors(256 << 10) / 2);
}

#[test]
fn a_rare_long_wait_is_found_exactly_with_its_cause_even_if_it_is_shorter_than_a_period() {
    // The run takes about 1 s, and has some 30 windows.
    const DELAY: u64 = SECOND / 200;
    fn body(program: &mut Program, calls: u64) {
        for step in 0..calls / 5 {
            halo_step(program, step, |_| 10_000);
            if step == calls / 8 {
                program.compute(2, DELAY);
                program.collective(11, |_| {
                    let what =
                        popmeter_eventlog::Collective::without_data(popmeter_eventlog::CollectivePattern::Barrier);
                    vec![Event::Collective { request: None, comm: WORLD, what }]
                });
            }
        }
    }
    let application = Application { body, ..HALO };
    let exact = replayed(application, 300_000, Recording::WHOLE);
    let (wait, cost) = (Measure::Wait(WaitState::Barrier), Measure::ShortTermCost(popmeter_replay::DelayKind::Barrier));
    for seed in 0..4 {
        let estimate = replayed(application, 300_000, Recording { seed, ..SMALL });
        for (rank, measure, tolerance) in [(0, wait, 0.002), (3, wait, 0.002), (2, cost, 0.25)] {
            let [estimate, exact] = [&estimate, &exact].map(|findings| total(&findings[rank], measure) as f64);
            assert!(exact > 0.7 * DELAY as f64 && (estimate / exact - 1.0).abs() < tolerance, "{estimate} for {exact}");
        }
        assert_eq!(estimate[0].worst[&WaitState::Barrier], exact[0].worst[&WaitState::Barrier]);
    }
}

#[test]
fn two_rare_waits_in_a_row_are_found_beside_a_rank_that_is_idle_all_the_time() {
    const DELAY: u64 = SECOND / 500;
    fn body(program: &mut Program, calls: u64) {
        for step in 0..calls / 2 {
            for rank in [1, 2] {
                program.compute(rank, 3000);
                let arrival = program.send(rank, 3 - rank, 0);
                program.receive(3 - rank, rank, 0, arrival);
            }
            for node in [10, 11].into_iter().filter(|_| step == calls / 5) {
                program.compute(1, DELAY);
                let arrival = program.send(1, 2, 1);
                program.call(2, node, arrival, [crate::harness::receive(1, 1)]);
            }
        }
    }
    let application = Application { ranks: 3, body, ..HALO };
    let in_rare_calls = |recording| {
        let values = replayed(application, 200_000, recording).remove(2).values.into_iter();
        let waits =
            values.filter(|value| value.measure == Measure::Wait(WaitState::LateSender) && value.activity >= 10);
        Vec::from_iter(waits.map(|value| value.value as f64 / DELAY as f64))
    };
    let [estimate, exact] = [SMALL, Recording::WHOLE].map(in_rare_calls);
    assert_eq!([estimate.len(), exact.len()], [2; 2]);
    assert!(largest_difference(&estimate, &exact) < 0.002, "{estimate:?} for {exact:?}");
}

#[test]
fn a_long_wait_for_a_rank_that_is_busy_with_others_is_found_too() {
    fn body(program: &mut Program, calls: u64) {
        for step in 0..calls / 2 {
            for rank in [1, 2] {
                program.compute(rank, 3000);
                let arrival = program.send(rank, 3 - rank, 0);
                program.receive(3 - rank, rank, 0, arrival);
            }
            if step % (calls / 4) == calls / 5 {
                let arrival = program.send(1, 0, 0);
                program.receive(0, 1, 0, arrival);
            }
        }
    }
    let application = Application { ranks: 3, body, ..HALO };
    let [estimate, exact] = [SMALL, Recording::WHOLE].map(|recording| replayed(application, 200_000, recording));
    assert_eq!(estimate[0].summary.quality, QualityCounts::default());
    assert_close(&estimate, &exact, [0.01, 0.01]);
    assert_eq!(
        total(&estimate[0], Measure::Wait(WaitState::Finalize)),
        total(&exact[0], Measure::Wait(WaitState::Finalize))
    );
}

#[test]
fn dense_calls_are_estimated_even_if_nearly_all_of_the_run_has_none() {
    fn body(program: &mut Program, calls: u64) {
        (HALO.body)(program, calls / 2);
        program.ranks().for_each(|rank| program.compute(rank, 100 * SECOND));
        (HALO.body)(program, calls / 2);
    }
    let application = Application { body, ..HALO };
    let [estimate, exact] = [SMALL, Recording::WHOLE].map(|recording| replayed(application, 200_000, recording));
    let waiting = |findings: &[Findings]| total(&findings[0], Measure::Wait(WaitState::LateSender)) as f64;
    assert!((waiting(&estimate) / waiting(&exact) - 1.0).abs() < 0.1 && !reason(&estimate).is_empty());
}

#[test]
fn a_channel_that_lacks_a_receive_is_left_out_of_the_windows_too() {
    fn body(program: &mut Program, calls: u64) {
        program.send(0, 1, 0);
        (HALO.body)(program, calls);
    }
    let quality = replayed(Application { body, ..HALO }, 100_000, SMALL)[0].summary.quality;
    assert!(quality.unmatched == 1 && quality.left_out > 100 && quality.violations == 0, "{quality:?}");
}

/// Runs `steps` time steps in the given time, however many those are.
fn slow_halo(program: &mut Program, steps: u64, seconds: u64) {
    let work = seconds * SECOND / steps;
    program.latency = work / 5;
    for step in 0..steps {
        halo_step(program, step, |_| work / 8 * 5);
    }
}

/// Returns the peak memory of recording and replaying a run with one time step a second, and the calls replayed.
fn cost_of_run(ranks: u32, seconds: u64) -> [u64; 2] {
    let mut events = 0;
    let start = std::time::Instant::now();
    let record_and_replay = || {
        let mut program = Program::new(ranks, Recording { memory: 192 << 10, ..Recording::WHOLE });
        slow_halo(&mut program, seconds, seconds);
        let (logs, recorded) = (program.finish(), start.elapsed());
        let findings = run(logs, ReplayOptions::default());
        let (summary, replay_time) = (&findings[0].summary, start.elapsed() - recorded);
        let windows = summary.sample.as_ref().map(|sample| sample.windows);
        let transfer = Figures::of(&findings).transfer[0];
        println!(
            "{ranks} ranks for {seconds} s: {windows:?} windows, Transfer {transfer:.4}, replay {replay_time:.1?}"
        );
        events = summary.events;
    };
    let bytes = allocation_counter::measure(record_and_replay).bytes_max;
    println!("{} bytes and {} replayed calls for each rank", bytes / u64::from(ranks), events / u64::from(ranks));
    [bytes, events]
}

fn assert_a_week_costs_what_an_hour_does(ranks: u32) {
    let (hour, week) = (cost_of_run(ranks, 3600), cost_of_run(ranks, 7 * 24 * 3600));
    // A log holds between half of its budget and all of it, depending on when it was last thinned.
    assert!(week[0] < hour[0] * 3 / 2 && week[1] < 2 * hour[1], "{week:?} against {hour:?}");
}

#[test]
fn a_week_takes_the_memory_and_the_replay_work_of_an_hour() {
    assert_a_week_costs_what_an_hour_does(3);
}

#[test]
#[ignore = "takes minutes; scripts/matrix runs it in a release build"]
fn a_week_on_a_thousand_ranks_takes_the_memory_and_the_replay_work_of_an_hour() {
    assert_a_week_costs_what_an_hour_does(1000);
}

/// A run of about 20 s on three hosts, whose messages take 20 µs.
const ON_HOSTS: Application = Application {
    name: "halo exchange on three hosts",
    ranks: 6,
    body: |program, calls| {
        program.latency = 20_000;
        (0..calls / 5).for_each(|step| halo_step(program, step, |_| 20 * SECOND * 5 / calls / 5 * 4));
    },
};

/// A drift that changes its sign a few times, and that adds up to 100 times the latency.
const WANDER: ClockError = |host, elapsed| (2e6 * (f64::from(host) * elapsed as f64 / 4e9).sin()) as i64;

#[test]
fn clocks_that_wander_do_not_turn_into_waits() {
    let exact = replayed(ON_HOSTS, 100_000, Recording::WHOLE);
    let kept_in_step: ClockError = |host, elapsed| (i64::from(host) * elapsed as i64 / 100_000) % 500_000;
    for recording in [Recording::WHOLE, Recording { memory: 1 << 20, ..SMALL }] {
        let wandering = Recording { clock_errors: Some([WANDER, kept_in_step]), ..recording };
        let corrected = replayed(ON_HOSTS, 100_000, wandering);
        assert_close(&corrected, &exact, [0.005, 0.02]);

        // Ranks that claim to share a clock are not corrected, which shows what the correction has prevented.
        let mut ranks = ON_HOSTS.record(100_000, wandering);
        ranks.iter_mut().for_each(|rank| rank.clock_domain = 0);
        let uncorrected = run(ranks, ReplayOptions::default());
        assert!(Figures::of(&uncorrected).distance_from(&Figures::of(&exact))[1] > 0.05);
        assert!(corrected[0].summary.quality.violations < uncorrected[0].summary.quality.violations / 20);
    }
}

#[test]
fn clocks_that_agree_are_left_alone() {
    let on_hosts = Recording { clock_errors: Some([|_, _| 0; 2]), ..Recording::WHOLE };
    assert_eq!(replayed(ON_HOSTS, 20_000, on_hosts), replayed(ON_HOSTS, 20_000, Recording::WHOLE));
}

#[test]
fn hosts_that_have_kept_different_parts_of_the_run_give_no_estimate() {
    let far_apart: ClockError = |host, _| i64::from(host) * SECOND as i64;
    let ranks = ON_HOSTS.record(400_000, Recording { clock_errors: Some([|_, _| 0, far_apart]), ..SMALL });
    for result in attempt(ranks, ReplayOptions::default()) {
        assert!(result.is_err_and(|failure| failure.reason.contains("keep them in step with NTP")));
    }
}
