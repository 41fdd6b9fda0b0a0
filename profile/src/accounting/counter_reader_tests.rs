//! The choice and the scaling of counter readings, with a fake clock and one fake event.

use popmeter_counters::Stamp;

use super::*;

/// The ticks that one reading of the fake counters takes.
const COST: u64 = 10;

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static EVENT: Cell<CounterReading> = Cell::default();
    static READINGS: Cell<u64> = const { Cell::new(0) };
}

struct FakeCounters;

impl ThreadCounters for FakeCounters {
    fn read(&mut self, readings: &mut [CounterReading; MAX_EVENTS]) -> Option<()> {
        NOW.set(NOW.get() + COST);
        READINGS.set(READINGS.get() + 1);
        readings[0] = EVENT.get();
        Some(())
    }

    fn is_safe_in_handlers(&self) -> bool {
        true
    }
}

/// Lets `ticks` pass. The event has a counter for `running` of them, and counts `rate` in each of those.
fn advance(ticks: u64, running: u64, rate: u64) {
    let before = EVENT.get();
    NOW.set(NOW.get() + ticks);
    EVENT.set(CounterReading {
        count: before.count + running * rate,
        enabled: before.enabled + ticks,
        running: before.running + running,
    });
}

/// Runs each computation after a call in which the event counts fast, as it does in busy waiting. Returns the ticks
/// of all computations, and what was counted for them.
fn play(computations: impl Iterator<Item = impl FnOnce(&mut CounterReader, &PathCounters)>) -> (u64, IntervalCounts) {
    let mut counter_reader = CounterReader::new(Box::new(FakeCounters), 1, Clock::Nanos(|| NOW.get()));
    let path_counters = PathCounters::new(Box::leak(Box::default()));
    let mut total = 0;
    for compute in computations {
        advance(5, 5, 1000);
        let start = NOW.get();
        counter_reader.begin(Some(&path_counters), start);
        compute(&mut counter_reader, &path_counters);
        let end = NOW.get();
        counter_reader.end(&path_counters, end - start, end);
        counter_reader.begin(None, end);
        total += end - start;
    }
    (
        total,
        path_counters
            .counter_totals
            .read(0, 1, TickRate::between(Stamp { ticks: 0, nanos: 0 }, Stamp { ticks: 1, nanos: 1 }))
            .unwrap(),
    )
}

/// Plays computations with the given ticks and counts per tick. The event has a counter all the time.
fn steady(computations: impl Iterator<Item = (u64, u64)>) -> (u64, IntervalCounts) {
    play(computations.map(|(ticks, rate)| move |_: &mut CounterReader, _: &PathCounters| advance(ticks, ticks, rate)))
}

#[test]
fn long_computations_are_all_read_and_spinning_in_calls_is_left_out() {
    let (total, counted) = steady([(2000, 3); 100].into_iter());
    assert_eq!((counted.nanos, counted.read, counted.counts[0]), (total, total, Some(600_000)));
}

#[test]
fn dense_calls_bound_the_cost_and_the_estimate_leaves_out_the_time_of_reading() {
    let (total, counted) = steady(std::iter::repeat_n((4, 3), 1_000_000));
    assert!(READINGS.get() * COST <= total / 90 && counted.read < total / 50);
    assert_eq!(counted.counts[0], Some(12_000_000));
}

#[test]
fn the_warm_up_is_not_scaled_up() {
    let (_, counted) = steady([(4, 4)].into_iter().chain(std::iter::repeat_n((4, 0), 200_000)));
    assert_eq!(counted.counts[0], Some(16));
}

#[test]
fn the_readings_do_not_fall_into_step_with_a_loop() {
    let (_, counted) = steady([(400, 1), (4, 0), (4, 0), (4, 0)].into_iter().cycle().take(1_000_000));
    assert!(counted.counts[0].unwrap().abs_diff(100_000_000) < 3_000_000, "{counted:?}");
}

#[test]
fn a_multiplexed_event_is_scaled_to_the_whole_time() {
    let (total, counted) = play((0..3).map(|_| |_: &mut CounterReader, _: &PathCounters| advance(4000, 1000, 2)));
    assert_eq!((counted.read, counted.counts[0]), (total / 4, Some(24_000)));
}

#[test]
fn a_long_computation_after_a_burst_is_not_judged_by_the_burst() {
    let (total, counted) = steady((0..10).flat_map(|_| [(1, 0); 1000].into_iter().chain([(100_000, 700)])));
    assert!(counted.counts[0].unwrap().abs_diff(700_000_000) < 20_000_000 && counted.read < total / 2, "{counted:?}");
}

#[test]
fn a_sample_gets_what_was_counted_since_the_reading_before() {
    let compute = |counter_reader: &mut CounterReader, path_counters: &PathCounters| {
        for (ticks, rate) in [(5000, 1), (300, 4)] {
            advance(ticks, ticks, rate);
            assert_eq!(counter_reader.sample(path_counters, 0).unwrap()[0], [ticks * rate, ticks]);
        }
        advance(100, 100, 2);
    };
    assert_eq!(play([compute].into_iter()).1.counts[0], Some(6400));
}

#[test]
fn computations_that_are_taken_back_leave_no_counts_and_are_rarely_read() {
    let mut counter_reader = CounterReader::new(Box::new(FakeCounters), 1, Clock::Nanos(|| NOW.get()));
    let path_counters = PathCounters::new(Box::leak(Box::default()));
    let mut compute = |ticks, rate, is_waiting: bool| {
        advance(5, 5, 1000);
        let start = NOW.get();
        counter_reader.begin(Some(&path_counters), start);
        advance(ticks, ticks, rate);
        let end = NOW.get();
        counter_reader.end(&path_counters, end - start, end);
        if is_waiting {
            counter_reader.take_back(&path_counters, end - start, end);
        }
    };
    for _ in 0..20 {
        compute(2000, 3, false);
        compute(3000, 1000, true);
    }
    (0..100_000).for_each(|_| compute(5, 1000, true));
    let rate = TickRate::between(Stamp { ticks: 0, nanos: 0 }, Stamp { ticks: 1, nanos: 1 });
    let counted = path_counters.counter_totals.read(0, 1, rate).unwrap();
    assert_eq!((counted.nanos, counted.counts[0]), (20 * (2000 + COST), Some(120_000)));
    assert!(READINGS.get() < 2000, "{}", READINGS.get());
}
