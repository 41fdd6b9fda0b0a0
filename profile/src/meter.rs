//! Reads a thread's counters at the two ends of its computations, as far as that is cheap.
//!
//! Each call path earns its readings: the computation after it is read once for each [`PATIENCE`] readings' worth of
//! time that it has taken. So long computations are always read, and the rest is estimated from its own kind.

use std::cell::Cell;

use popmeter_counters::{Clock, Counters, MAX_EVENTS, Reading, TickRate};

use crate::shared::Sum;
use crate::{Counted, NodeId, Rate};

/// Two readings in this many times the cost of one take 1%.
const PATIENCE: u64 = 200;
/// So many computations after each call path are read in any case.
const FREE_TURNS: u64 = 16;

/// For each event: its count, and the ticks in which that came about.
pub(crate) type Rates = [[u64; 2]; MAX_EVENTS];

/// What has been counted after one call path.
#[derive(Debug, Default)]
pub(crate) struct Metered {
    /// The computation that was read from end to end; and its length without the readings themselves.
    covered: Sum,
    span: Sum,
    rates: [[Sum; 2]; MAX_EVENTS],
}

impl Metered {
    pub fn read(&self, after: NodeId, events: usize, rate: TickRate) -> Option<Counted> {
        let of_event = |[count, ticks]: &[Sum; 2]| Rate { count: count.get(), nanos: rate.nanos(ticks.get()) };
        let rates: Vec<_> = self.rates.iter().take(events).map(of_event).collect();
        let [covered, span] = [&self.covered, &self.span].map(|ticks| rate.nanos(ticks.get()));
        rates.iter().any(|rate| rate.nanos > 0).then_some(Counted { after, covered, span, rates })
    }
}

/// A call path's part in this.
pub(crate) struct Gauge {
    metered: &'static Metered,
    earned: Cell<u64>,
    turns: Cell<u64>,
}

impl Gauge {
    pub fn new(metered: &'static Metered) -> Self {
        Self { metered, earned: Cell::new(0), turns: Cell::new(0) }
    }
}

pub(crate) struct Meter {
    counters: Box<dyn Counters>,
    events: usize,
    clock: Clock,
    /// The ticks that earn a turn.
    quantum: u64,
    /// The latest reading, and when it ended.
    last: [Reading; MAX_EVENTS],
    read_at: Option<u64>,
    /// If that reading lies in the present computation: the moment that it stands for.
    covered_from: Option<u64>,
}

impl Meter {
    pub fn new(mut counters: Box<dyn Counters>, events: usize, clock: Clock) -> Self {
        let mut last = Default::default();
        let cost = |_| {
            let start = clock.now();
            counters.read(&mut last);
            clock.now().saturating_sub(start)
        };
        let quantum = PATIENCE * (0..4).map(cost).min().unwrap_or(0);
        Self { counters, events, clock, quantum, last, read_at: None, covered_from: None }
    }

    /// Returns the ticks since the reading before, and what has been counted in them.
    #[inline(never)]
    fn read(&mut self) -> Option<(u64, Rates)> {
        let (before, earlier, now) = (self.last, self.read_at.take(), self.clock.now());
        popmeter_callpath::linking::keeping_errno(|| self.counters.read(&mut self.last))?;
        self.read_at = Some(self.clock.now());
        let (ticks, mut rates) = (now.saturating_sub(earlier?), Rates::default());
        for ((rate, last), before) in rates.iter_mut().zip(self.last).zip(before).take(self.events) {
            let [enabled, running] =
                [last.enabled.wrapping_sub(before.enabled), last.running.wrapping_sub(before.running)];
            let share = if running >= enabled {
                ticks
            } else {
                (u128::from(ticks) * u128::from(running) / u128::from(enabled)) as u64
            };
            *rate = [last.count.saturating_sub(before.count), share];
        }
        Some((ticks, rates))
    }

    /// Reads, and gives all since the reading before to the computation after `gauge`.
    fn charge(&mut self, gauge: &Gauge, now: u64) -> Option<Rates> {
        let (from, (ticks, rates)) = (self.covered_from.take(), self.read()?);
        let Metered { covered, span, rates: sums } = gauge.metered;
        if let Some(from) = from {
            covered.add(now.saturating_sub(from));
            span.add(ticks);
        }
        sums.as_flattened().iter().zip(rates.as_flattened()).for_each(|(sum, &amount)| sum.add(amount));
        Some(rates)
    }

    /// The computation after `gauge` ends at `now`. None of this allocates or panics.
    #[inline(always)]
    pub fn end(&mut self, gauge: &Gauge, length: u64, now: u64) {
        gauge.earned.set(gauge.earned.get().saturating_add(length));
        // One that is long against all since the last reading tells its rate, even if it has come unforeseen.
        let is_telling = || self.read_at.is_some_and(|at| now.saturating_sub(at) <= length.saturating_add(length / 8));
        if self.covered_from.is_some() || (length >= self.quantum && is_telling()) {
            self.charge(gauge, now);
        }
    }

    /// Computation begins at `now`, or with `None` a call.
    #[inline(always)]
    pub fn begin(&mut self, gauge: Option<&Gauge>, now: u64) {
        self.covered_from = None;
        let is_due = |gauge: &&Gauge| {
            gauge.turns.get().saturating_sub(FREE_TURNS - 1).saturating_mul(self.quantum) <= gauge.earned.get()
        };
        if let Some(gauge) = gauge.filter(is_due) {
            gauge.turns.set(gauge.turns.get().wrapping_add(1));
            self.read();
            self.covered_from = self.read_at.map(|_| now);
        }
    }

    /// In a signal handler, during the computation after `gauge`. From here on that is read in any case.
    pub fn sample(&mut self, gauge: &Gauge) -> Option<Rates> {
        let now = self.counters.is_safe_in_handlers().then(|| self.clock.now())?;
        let rates = if self.covered_from.is_some() { self.charge(gauge, now) } else { self.read().and(None) };
        self.covered_from = self.read_at.map(|_| now);
        rates
    }
}

#[cfg(test)]
mod tests {
    use popmeter_counters::Stamp;

    use super::*;

    const COST: u64 = 10;

    thread_local! {
        static NOW: Cell<u64> = const { Cell::new(0) };
        static EVENT: Cell<Reading> = Cell::default();
        static READINGS: Cell<u64> = const { Cell::new(0) };
    }

    struct Fake;

    impl Counters for Fake {
        fn read(&mut self, readings: &mut [Reading; MAX_EVENTS]) -> Option<()> {
            NOW.set(NOW.get() + COST);
            READINGS.set(READINGS.get() + 1);
            readings[0] = EVENT.get();
            Some(())
        }

        fn is_safe_in_handlers(&self) -> bool {
            true
        }
    }

    /// The event has a counter for `running` of the ticks, and counts `rate` in each of those.
    fn pass(ticks: u64, running: u64, rate: u64) {
        let before = EVENT.get();
        NOW.set(NOW.get() + ticks);
        EVENT.set(Reading {
            count: before.count + running * rate,
            enabled: before.enabled + ticks,
            running: before.running + running,
        });
    }

    /// Plays each computation after a call that spins, and returns their length with what was counted.
    fn play(computations: impl Iterator<Item = impl FnOnce(&mut Meter, &Gauge)>) -> (u64, Counted) {
        let mut meter = Meter::new(Box::new(Fake), 1, Clock::Nanos(|| NOW.get()));
        let (gauge, mut total) = (Gauge::new(Box::leak(Box::default())), 0);
        for compute in computations {
            pass(5, 5, 1000);
            let start = NOW.get();
            meter.begin(Some(&gauge), start);
            compute(&mut meter, &gauge);
            let end = NOW.get();
            meter.end(&gauge, end - start, end);
            meter.begin(None, end);
            total += end - start;
        }
        (
            total,
            gauge
                .metered
                .read(0, 1, TickRate::between(Stamp { ticks: 0, nanos: 0 }, Stamp { ticks: 1, nanos: 1 }))
                .unwrap(),
        )
    }

    #[test]
    fn long_computations_are_all_read_and_spinning_in_calls_is_left_out() {
        let (total, counted) = play((0..100).map(|_| |_: &mut Meter, _: &Gauge| pass(2000, 2000, 3)));
        assert_eq!((counted.covered, counted.rates[0].count, counted.whole(0, total)), (total, 600_000, Some(600_000)));
    }

    #[test]
    fn dense_calls_bound_the_cost_and_the_estimate_leaves_out_the_time_of_reading() {
        let (total, counted) = play((0..1_000_000).map(|_| |_: &mut Meter, _: &Gauge| pass(4, 4, 3)));
        assert!(READINGS.get() * COST <= total / 100 + 400 && counted.covered < total / 100);
        assert_eq!(counted.whole(0, total), Some(12_000_000));
    }

    #[test]
    fn an_event_that_takes_turns_is_scaled_to_the_whole_time() {
        let (total, counted) = play((0..3).map(|_| |_: &mut Meter, _: &Gauge| pass(4000, 1000, 2)));
        assert_eq!((counted.rates[0], counted.whole(0, total)), (Rate { count: 6000, nanos: 3000 }, Some(24_000)));
    }

    #[test]
    fn a_long_computation_after_a_burst_is_not_judged_by_the_burst() {
        let lengths = (0..10).flat_map(|_| [(1, 0); 1000].into_iter().chain([(100_000, 7)]));
        let (total, counted) =
            play(lengths.map(|(ticks, rate)| move |_: &mut Meter, _: &Gauge| pass(ticks, ticks, rate)));
        // Without them it would be 0. The spinning in the calls of the burst is in it.
        assert!(counted.whole(0, total).unwrap() >= 7_000_000 * 9 / 10 && counted.covered < total / 10);
    }

    #[test]
    fn a_sample_gets_what_was_counted_since_the_reading_before() {
        let compute = |meter: &mut Meter, gauge: &Gauge| {
            for (ticks, rate) in [(500, 1), (300, 4)] {
                pass(ticks, ticks, rate);
                assert_eq!(meter.sample(gauge).unwrap()[0], [ticks * rate, ticks]);
            }
            pass(100, 100, 2);
        };
        let (total, counted) = play([compute].into_iter());
        assert_eq!(counted.whole(0, total), Some(1900));
    }
}
