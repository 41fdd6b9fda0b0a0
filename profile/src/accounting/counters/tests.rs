//! The choice and the scaling of counter readings, with a fake clock and one fake event.

use std::cell::Cell;

use popmeter_counters::{Clock, CounterReading, Stamp, ThreadCounters, TickRate};
use popmeter_recording::{IntervalCounts, MAX_EVENTS};

use super::*;

/// The ticks that one reading of the fake counters takes.
const COST: u64 = 10;
/// What the event counts in popmeter's own code between two readings.
const OWN: u64 = 50;
/// What it counts in addition if the second reading follows the check for throttling.
const CHECK: u64 = 7;

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static EVENT: Cell<CounterReading> = Cell::default();
    /// The ticks that one reading takes, and whether the next fails.
    static READING: Cell<(u64, bool)> = const { Cell::new((COST, false)) };
    /// The ticks for which the thread has had no core.
    static PREEMPTED: Cell<u64> = const { Cell::new(0) };
    static READINGS: Cell<u64> = const { Cell::new(0) };
}

struct FakeCounters;

impl ThreadCounters for FakeCounters {
    fn read(&mut self, readings: &mut [CounterReading; MAX_EVENTS]) -> Option<()> {
        let (cost, fails) = READING.replace((READING.get().0, false));
        NOW.set(NOW.get() + cost);
        READINGS.set(READINGS.get() + 1);
        count(OWN as i64);
        readings[0] = EVENT.get();
        (!fails).then_some(())
    }

    /// A tick is 100 ns.
    fn core_use(&self) -> (u64, u64) {
        (100 * (NOW.get() - PREEMPTED.get()), PREEMPTED.get())
    }

    fn is_safe_in_handlers(&self) -> bool {
        true
    }
}

/// Changes the event's count, while no time passes.
fn count(change: i64) {
    EVENT.set(CounterReading { count: EVENT.get().count.wrapping_add_signed(change), ..EVENT.get() });
}

fn reader() -> CounterReader {
    let clock = (Clock::Nanos(|| NOW.get()), 10_000);
    CounterReader::new(
        Box::new(FakeCounters),
        1,
        clock,
        [[OWN; MAX_EVENTS], [OWN + CHECK; MAX_EVENTS]],
        Box::leak(Box::default()),
    )
}

/// Runs one computation after a call in which the event counts fast, as it does in busy waiting. So it does in popmeter's
/// code before and after the computation. Returns the computation's first and last tick.
fn run(
    counter_reader: &mut CounterReader,
    path_counters: &PathCounters,
    compute: impl FnOnce(&mut CounterReader, &PathCounters),
) -> [u64; 2] {
    advance(5, 5, 1000);
    let start = NOW.get();
    counter_reader.begin(Some(path_counters));
    count(900);
    if counter_reader.is_suspended() {
        counter_reader.resume(start);
    }
    compute(counter_reader, path_counters);
    let end = NOW.get();
    counter_reader.suspend(EntryKind::Usual);
    count(900);
    counter_reader.end(path_counters, end - start, end);
    counter_reader.begin(None);
    [start, end]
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

/// Runs each computation. Returns the ticks of all, and what was counted for them.
fn play(computations: impl Iterator<Item = impl FnOnce(&mut CounterReader, &PathCounters)>) -> (u64, IntervalCounts) {
    let mut counter_reader = reader();
    let path_counters = PathCounters::new(Box::leak(Box::default()));
    let mut total = 0;
    for compute in computations {
        let [start, end] = run(&mut counter_reader, &path_counters, compute);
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
fn each_kind_of_entry_has_its_own_counts_taken_out() {
    let (_, counted) = play((0..100).map(|index| {
        move |counter_reader: &mut CounterReader, _: &PathCounters| {
            advance(4000, 4000, 3);
            if index % 4 == 0 {
                count(CHECK as i64);
                counter_reader.suspend(EntryKind::Throttled);
            }
        }
    }));
    assert_eq!(counted.counts[0], Some(1_200_000));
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
    let compute = |_: &mut CounterReader, _: &PathCounters| {
        advance(4000, 1000, 2);
        // The event has a counter for only a quarter of popmeter's own code too.
        count((OWN / 4) as i64 - OWN as i64);
    };
    let (total, counted) = play([compute; 3].into_iter());
    assert_eq!((counted.read, counted.counts[0]), (total / 4, Some(24_000)));
}

#[test]
fn a_long_computation_after_a_burst_is_not_judged_by_the_burst() {
    let (total, counted) = steady((0..10).flat_map(|_| [(1, 0); 1000].into_iter().chain([(100_000, 700)])));
    assert!(counted.counts[0].unwrap().abs_diff(700_000_000) < 20_000_000 && counted.read < total / 2, "{counted:?}");
}

#[test]
fn a_sample_gets_what_was_counted_since_the_one_before_and_adds_nothing() {
    let compute = |counter_reader: &mut CounterReader, path_counters: &PathCounters| {
        let start = NOW.get() - COST;
        for (ticks, rate) in [(5000, 1), (300, 4)] {
            advance(ticks, ticks, rate);
            let rates = counter_reader.around_sample(path_counters, start, |rates| {
                advance(40, 40, 1000);
                rates.unwrap()[0]
            });
            assert_eq!(rates, [ticks * rate, ticks]);
        }
        advance(100, 100, 2);
    };
    assert_eq!(play([compute].into_iter()).1.counts[0], Some(6400));
}

#[test]
fn computations_that_are_taken_back_leave_no_counts_and_are_rarely_read() {
    let mut counter_reader = reader();
    let path_counters = PathCounters::new(Box::leak(Box::default()));
    let mut compute = |ticks, rate, is_waiting: bool| {
        let [start, end] = run(&mut counter_reader, &path_counters, |_, _| advance(ticks, ticks, rate));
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

#[test]
fn a_short_computation_stays_short_if_it_is_preempted_or_sampled() {
    let compute = |turn: u64| {
        move |counter_reader: &mut CounterReader, path_counters: &PathCounters| {
            let start = NOW.get() - if counter_reader.is_counting() { COST } else { 0 };
            advance(20, 20, 3);
            if turn % 1000 < 2 {
                NOW.set(NOW.get() + 50_000);
                PREEMPTED.set(PREEMPTED.get() + 50_000);
            }
            if turn % 500 == 1 {
                counter_reader.around_sample(path_counters, start, |_| advance(3000, 3000, 7));
            }
            advance(20, 20, 3);
        }
    };
    assert_eq!(play((100..100_100).map(compute)).1.counts[0], Some(12_000_000));
}

#[test]
fn the_entry_into_the_sampling_handler_is_not_scaled_up_to_all_short_computations() {
    let compute = |turn: u64| {
        move |counter_reader: &mut CounterReader, path_counters: &PathCounters| {
            let start = NOW.get() - if counter_reader.is_counting() { COST } else { 0 };
            advance(20, 20, 3);
            if turn > 10_000 && turn.is_multiple_of(7) {
                count(2000);
                counter_reader.around_sample(path_counters, start, |_| ());
            }
            advance(20, 20, 3);
        }
    };
    assert_eq!(play((0..100_000).map(compute)).1.counts[0], Some(12_000_000));
}

#[test]
fn time_in_the_kernel_is_not_scaled_up_to_counts() {
    let compute = |turn: u64| {
        move |_: &mut CounterReader, _: &PathCounters| {
            advance(40, 40, 3);
            if turn % 10_000 == 5000 {
                advance(500_000, 500_000, 0);
            }
        }
    };
    // At the rate of the short computations, the time in the kernel would add 15 million.
    let counted = play((0..100_000).map(compute)).1;
    assert!(counted.counts[0].unwrap().abs_diff(12_000_000) < 6_000_000, "{counted:?}");
}

#[test]
fn interrupts_do_not_distort_a_multiplexed_event() {
    let compute = |turn: u64| {
        move |counter_reader: &mut CounterReader, _: &PathCounters| {
            // The event has a counter in every other computation, and the others are drawn out.
            if turn.is_multiple_of(2) || turn < 16 {
                advance(40, 40, 3)
            } else {
                advance(400, 0, 3)
            }
            count(if counter_reader.is_counting() && turn % 2 == 1 && turn >= 16 { -(OWN as i64) } else { 0 });
        }
    };
    assert_eq!(play((0..100_000).map(compute)).1.counts[0], Some(12_000_000));
}

#[test]
fn the_cost_stays_bounded_when_readings_become_slow() {
    let compute = |turn: u64| {
        move |_: &mut CounterReader, _: &PathCounters| {
            if turn == 10 {
                READING.set((30 * COST, true));
            }
            advance(40, 40, 3);
        }
    };
    let (total, counted) = play((0..1_000_000).map(compute));
    assert!(READINGS.get() * 30 * COST <= total / 90, "{}", READINGS.get());
    assert!(counted.counts[0].unwrap().abs_diff(120_000_000) < 1000, "{counted:?}");
}

#[test]
fn many_visits_to_popmeter_in_one_computation_take_few_readings() {
    let compute = |counter_reader: &mut CounterReader, _: &PathCounters| {
        for _ in 0..100_000 {
            advance(5, 5, 1);
            counter_reader.suspend(EntryKind::Usual);
            if counter_reader.is_suspended() {
                counter_reader.resume(0);
            }
        }
    };
    let (total, counted) = play([compute].into_iter());
    // The entry that ends the computation is one of those without a reading, so popmeter's work in it is counted.
    assert!(READINGS.get() * COST <= total / 90 && counted.counts[0] == Some(500_000 + 900), "{counted:?}");
}
