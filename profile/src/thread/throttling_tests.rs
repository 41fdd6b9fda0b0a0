//! Throttling, on a fake clock whose ticks are nanoseconds.

use std::cell::Cell;

use popmeter_counters::Clock;
use popmeter_metrics::{CallClass, Count};
use popmeter_recording::{CallTotals, Frame, Operation, Recording};
use proptest::prelude::*;

use crate::accounting::pending::{PendingTime, PendingTimes};
use crate::recorder::process::{Recorder, RecorderOptions};
use crate::sampler::SampledTime;
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;
use crate::throttle::budget::OverheadLimit;
use crate::throttle::sleeps::OffCpuTime;

static BUSY: [Operation; 4] = [const { Operation { name: "busy", class: CallClass::Taskwait } }; 4];
static RARE: Operation = Operation { name: "rare", class: CallClass::Taskwait };

/// What timing one call costs, and the limit of 3%.
const COST: u64 = 100;
const LIMIT: OverheadLimit = OverheadLimit { millionths: 30_000, nanos_per_call: COST };
/// The time between two samples. It is a prime, so that the samples do not fall into step with a loop.
const PERIOD: u64 = 100_003;

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
}

struct SimulatedThread(ThreadCore);

impl SimulatedThread {
    fn new(overhead_limit: Option<OverheadLimit>) -> Self {
        NOW.set(1);
        let options = RecorderOptions {
            clock: Clock::Nanos(|| NOW.get()),
            path_memory: 1 << 20,
            check_paths: false,
            origin: None,
            is_portable: false,
            sample_period: None,
            before_sampling: || (),
            counters: None,
            own_counts: Default::default(),
            overhead_limit,
        };
        let mut thread = ThreadCore::new(Recorder::run(options, None)).unwrap();
        let first = thread.prepare_start(&EventSite::direct(&RARE)).unwrap();
        thread.start_after(first);
        Self(thread)
    }

    /// Lets `nanos` pass, and takes the samples that fall due meanwhile.
    fn run_for(&mut self, nanos: u64) {
        let end = NOW.get() + nanos;
        while (NOW.get() + 1).next_multiple_of(PERIOD) <= end {
            NOW.set((NOW.get() + 1).next_multiple_of(PERIOD));
            self.0.estimate_from_sample(SampledTime { cpu_nanos: NOW.get(), nanos: PERIOD }, NOW.get(), 0);
        }
        NOW.set(end);
    }

    /// Makes a call that takes `nanos`, and returns whether it was timed.
    fn call(&mut self, operation: &'static Operation, nanos: u64) -> bool {
        let site = EventSite::direct(operation);
        if self.0.enter_untimed(&site).is_some() {
            self.run_for(nanos);
            self.0.leave_untimed(0);
            return false;
        }
        let visit = self.0.enter(&site).unwrap().unwrap();
        self.0.note_located(&site, self.0.base, visit.path, false).unwrap();
        self.run_for(nanos);
        self.0.leave(visit);
        true
    }

    fn recording(&self) -> Recording {
        self.0.recorder.recording().unwrap()
    }
}

/// The sum of a value over the call paths of the operations with this name.
fn total(recording: &Recording, name: &str, value: impl Fn(&CallTotals) -> u64) -> u64 {
    let is_it =
        |call: &&CallTotals| matches!(recording.nodes[call.node as usize].frame, Frame::Call(it) if it.name == name);
    recording.threads[0].calls.iter().filter(is_it).map(value).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn busy_sites_keep_to_the_budget_and_a_rare_one_stays_exact(sites in 1..=4usize, between in 100..1000u64) {
        let mut thread = SimulatedThread::new(Some(LIMIT));
        let (mut timed, mut half_way) = (0, (0, 0));
        for step in 0..400_000 {
            thread.run_for(between);
            timed += u64::from(thread.call(&BUSY[step % sites], 5));
            prop_assert!(step % 300 > 0 || thread.call(&RARE, 1000));
            if step == 200_000 {
                half_way = (timed, NOW.get());
            }
        }
        let recording = thread.recording();
        prop_assert_eq!(total(&recording, "busy", |call| call.counts[Count::Visits as usize]), 400_000);
        prop_assert_eq!(recording.untimed.calls, 400_000 - timed);
        prop_assert_eq!(total(&recording, "rare", |call| call.nanos), 1334 * 1000);
        let cost = (timed - half_way.0 + 667) * COST;
        let thousandths = 1000 * cost / (NOW.get() - half_way.1);
        prop_assert!((28..=32).contains(&thousandths), "{}", thousandths);
    }
}

#[test]
fn a_loop_over_a_thousand_sites_keeps_to_the_budget() {
    static MANY: [Operation; 1000] = [const { Operation { name: "busy", class: CallClass::Taskwait } }; 1000];
    let mut thread = SimulatedThread::new(Some(LIMIT));
    let mut timed_calls_in = |rounds: usize| {
        let calls = MANY.iter().cycle().take(rounds * MANY.len());
        calls.filter(|operation| thread.call(operation, 5 * COST)).count() as u64
    };
    // The first 1,000 calls from each site are always timed.
    timed_calls_in(1200);
    let began = NOW.get();
    let thousandths = 1000 * timed_calls_in(300) * COST / (NOW.get() - began);
    assert!((25..=40).contains(&thousandths), "{thousandths}");
    assert_eq!(total(&thread.recording(), "busy", |call| call.counts[Count::Visits as usize]), 1_500_000);
}

#[test]
fn samples_give_untimed_calls_their_time_and_none_is_lost() {
    let mut thread = SimulatedThread::new(Some(LIMIT));
    for step in 0..500_000 {
        thread.run_for(70);
        thread.call(&BUSY[0], 30);
        // Calls that are always timed cut the computation into pieces.
        if step % 5 == 0 {
            let visit = thread.0.enter(&EventSite::direct(&RARE)).unwrap().unwrap();
            thread.0.leave(visit);
        }
    }
    let recording = thread.recording();
    let in_calls = total(&recording, "busy", |call| call.nanos);
    let computation: u64 = recording.threads[0].computation.iter().map(|interval| interval.nanos).sum();
    assert_eq!(in_calls + computation, 50_000_000);
    assert_eq!(in_calls - recording.untimed.nanos, 30 * (500_000 - recording.untimed.calls));
    // The samples visit all phases of the loop in turn, so only the last incomplete turn makes an error.
    assert!(recording.untimed.calls > 400_000 && in_calls.abs_diff(15_000_000) <= 8 * PERIOD, "{in_calls}");
    let samples = recording.untimed.nanos.div_ceil(PERIOD);
    let still_pending = samples * PERIOD - recording.untimed.nanos;
    assert_eq!(recording.untimed.variance, samples * 100 * 100 + (still_pending / 1000).pow(2));
}

#[test]
fn all_calls_are_timed_without_a_limit_within_the_allowance_and_after_a_long_computation() {
    for (limit, computation, calls) in
        [(None, 0, 100_000), (Some(LIMIT), 0, 50_000), (Some(LIMIT), 200_000_000, 100_000)]
    {
        let mut thread = SimulatedThread::new(limit);
        thread.run_for(computation);
        assert!((0..calls).all(|_| thread.call(&BUSY[0], 1)));
    }
}

#[test]
fn a_call_is_given_no_more_sleep_than_the_thread_has_had_or_the_call_has_lasted() {
    let mut estimates = OffCpuTime::default();
    estimates.note_off_cpu(1000, 0);
    let claims = [(50, 1000), (50, 1020), (50, 1100), (50, 1100), (50, 1100)];
    assert_eq!(claims.map(|(coarse, off_cpu)| estimates.claim_sleep(coarse, off_cpu)), [0, 20, 50, 30, 0]);
}

#[test]
fn a_sleep_in_a_timed_call_or_in_a_blocking_one_is_not_left_for_untimed_calls_to_claim() {
    let mut thread = SimulatedThread::new(None);
    let mut cpu_nanos = 0;
    // Takes a sample after 1000 ns on the core, and returns what an untimed call could then claim.
    let mut claimable = |thread: &mut SimulatedThread| {
        NOW.set(NOW.get() + 1000);
        cpu_nanos += 1000;
        thread.0.estimate_from_sample(SampledTime { cpu_nanos, nanos: 1000 }, NOW.get(), 0);
        let reading = thread.0.unexplained_off_cpu(NOW.get() - cpu_nanos);
        thread.0.throttle.off_cpu.claim_sleep(1 << 30, reading)
    };
    claimable(&mut thread);
    let visit = thread.0.enter(&EventSite::direct(&RARE)).unwrap().unwrap();
    NOW.set(NOW.get() + 5000);
    thread.0.leave(visit);
    assert_eq!(claimable(&mut thread), 0);
    NOW.set(NOW.get() + 7000);
    thread.0.throttle.blocked += 4000;
    assert_eq!(claimable(&mut thread), 3000);
}

#[test]
fn time_that_no_computation_has_given_up_is_dropped_beyond_the_longest_backlog() {
    let (path, mut pending) = (SimulatedThread::new(None).0.base, PendingTimes::default());
    for _ in 0..100 {
        pending.add(PendingTime { path, ticks: 10, waiting: 10 }, 50);
    }
    assert_eq!(pending.take(1000).map(|time| [time.ticks, time.waiting]), Some([60, 60]));
}
