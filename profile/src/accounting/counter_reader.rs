//! Reads a thread's hardware counters at the start and the end of its computations, as far as that is cheap.
//!
//! Where the computations after a call path are too short to read them all, a random part of them is read, and the
//! counts are scaled up. That is stratified sampling: short and long computations are scaled separately, and the first
//! few, which include the warm-up, stand only for themselves.

use std::cell::Cell;

use popmeter_counters::{Clock, CounterReading, ThreadCounters, TickRate};
use popmeter_recording::{EventRate, IntervalCounts, MAX_EVENTS, NodeId};

use crate::single_writer::RelaxedU64;

/// The length of computation that pays for reading it, as a multiple of the cost of one reading. The two readings then
/// take 1% of the time.
const QUANTUM_IN_READINGS: u64 = 200;
/// This many computations after each call path are read however short they are.
const ALWAYS_READ: u64 = 16;

/// For each hardware event: its count, and the ticks for which its counter ran meanwhile.
pub(crate) type EventRates = [[u64; 2]; MAX_EVENTS];

/// The first, the short or the long computations after one call path.
#[derive(Debug, Default)]
struct Stratum {
    /// The number of all these computations, read or not.
    visits: RelaxedU64,
    /// The ticks of all of them.
    total: RelaxedU64,
    /// The number of those that were read at both ends.
    visits_read: RelaxedU64,
    /// The ticks of those that were read.
    covered: RelaxedU64,
    /// The ticks between their readings. Unlike `covered`, this leaves out the time of the readings themselves.
    span: RelaxedU64,
    /// The sums of the [`EventRates`] of all readings.
    rates: [[RelaxedU64; 2]; MAX_EVENTS],
}

impl Stratum {
    /// The count of an event, with the time for which it was counted in ticks, not nanoseconds.
    fn rate(&self, event: usize) -> EventRate {
        let [count, ticks] = &self.rates[event];
        EventRate { count: count.get(), nanos: ticks.get() }
    }

    /// Estimates the ticks for which counters would have run if every computation had been read, from the time of the
    /// unread ones.
    fn by_time(&self) -> u64 {
        self.span.get() + self.total.get().saturating_sub(self.covered.get())
    }

    /// Estimates the same from the number of computations. That suits short ones, whose time a reading distorts.
    fn by_visits(&self) -> u64 {
        EventRate { count: self.span.get(), nanos: self.visits_read.get() }
            .over(self.visits.get())
            .unwrap_or(self.by_time())
    }
}

/// The hardware counts of the computation that follows one call path. Any thread may read them.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct CounterTotals {
    first: Stratum,
    short: Stratum,
    long: Stratum,
}

impl CounterTotals {
    /// Scales the counts up to all computation after the call path `after`. `None` if no event was ever counted there.
    pub fn read(&self, after: NodeId, events: usize, rate: TickRate) -> Option<IntervalCounts> {
        let Self { first, short, long } = self;
        let strata = [(first, first.by_time()), (short, short.by_visits()), (long, long.by_time())];
        let sum = |of: &dyn Fn(&Stratum) -> u64| rate.nanos(strata.iter().map(|(stratum, _)| of(stratum)).sum());
        let estimate = |event| {
            let mut pooled = EventRate::default();
            for (stratum, _) in strata {
                pooled.add(stratum.rate(event));
            }
            strata.iter().map(|&(stratum, ticks)| stratum.rate(event).over(ticks).or(pooled.over(ticks))).sum()
        };
        let counts: Vec<Option<u64>> = (0..events).map(estimate).collect();
        let read = |stratum: &Stratum| {
            let running = (0..events).map(|event| stratum.rate(event).nanos).fold(stratum.span.get(), u64::min);
            EventRate { count: stratum.covered.get(), nanos: stratum.span.get() }.over(running).unwrap_or(0)
        };
        let nanos = sum(&|stratum| stratum.total.get().max(stratum.covered.get()));
        counts.iter().any(Option::is_some).then(|| IntervalCounts { after, nanos, read: sum(&read), counts })
    }
}

/// What the owning thread keeps for one call path in order to read counters after it.
pub(crate) struct PathCounters {
    counter_totals: &'static CounterTotals,
    /// How many computations to leave out before the next is read.
    to_skip: Cell<u64>,
    /// The number and the ticks of the computations that were taken back. Reading those costs as much as reading
    /// others.
    taken_back: Cell<(u64, u64)>,
}

impl PathCounters {
    pub fn new(counter_totals: &'static CounterTotals) -> Self {
        Self { counter_totals, to_skip: Cell::new(0), taken_back: Cell::default() }
    }

    /// The fast path of [`CounterReader::begin`] for the computation after a call. If a reading is due, it returns
    /// `None` and changes nothing.
    #[inline(always)]
    pub fn try_skip(&self) -> Option<()> {
        self.to_skip.set(self.to_skip.get().checked_sub(1)?);
        Some(())
    }

    /// Adds a computation of `length` ticks to its stratum, and returns that stratum.
    #[inline(always)]
    fn count(&self, is_long: bool, length: u64) -> &'static Stratum {
        let stratum = self.stratum(is_long);
        stratum.visits.add(1);
        stratum.total.add(length);
        stratum
    }

    #[inline(always)]
    fn stratum(&self, is_long: bool) -> &'static Stratum {
        match self.counter_totals {
            CounterTotals { first, .. } if first.visits.get() < ALWAYS_READ => first,
            CounterTotals { long, .. } if is_long => long,
            CounterTotals { short, .. } => short,
        }
    }
}

/// What a reading has added to a stratum.
#[derive(Default)]
struct Charge {
    /// The tick up to which it has counted.
    at: u64,
    /// The ticks that it has added to `covered` and to `span`, if the computation was read at both ends.
    read: Option<[u64; 2]>,
    rates: EventRates,
}

/// One thread's open hardware counters, and the state of reading them.
#[repr(align(128))]
pub(crate) struct CounterReader {
    counters: Box<dyn ThreadCounters>,
    events: usize,
    clock: Clock,
    /// The ticks of computation that pay for one pair of readings. A computation of at least this length is a long one.
    quantum: u64,
    random: fastrand::Rng,
    /// The latest reading of each event.
    last: [CounterReading; MAX_EVENTS],
    /// The reading before that, and what was counted between the two. They are kept here, and not on the program's stack.
    previous: [CounterReading; MAX_EVENTS],
    rates: EventRates,
    /// The tick at which the latest reading ended. `None` if it failed, or if there was none.
    read_at: Option<u64>,
    /// If the latest reading was taken in the present computation, the tick from which that computation counts as read.
    covered_from: Option<u64>,
    last_charge: Charge,
}

impl CounterReader {
    /// Measures what a reading costs, which decides how many computations are read.
    pub fn new(mut counters: Box<dyn ThreadCounters>, events: usize, clock: Clock) -> Self {
        let mut last = Default::default();
        let cost = |_| {
            let start = clock.now();
            counters.read(&mut last);
            clock.now().saturating_sub(start)
        };
        let quantum = QUANTUM_IN_READINGS * (0..4).map(cost).min().unwrap_or(0);
        Self {
            counters,
            events,
            clock,
            quantum,
            random: fastrand::Rng::with_seed(clock.now()),
            last,
            previous: last,
            rates: EventRates::default(),
            read_at: None,
            covered_from: None,
            last_charge: Charge::default(),
        }
    }

    /// Takes a reading. Returns the ticks since the reading before, and leaves what has been counted in them in `rates`.
    #[inline(never)]
    fn read(&mut self) -> Option<u64> {
        self.previous = self.last;
        let earlier = self.read_at.take();
        let now = self.clock.now();
        popmeter_primitives::keeping_errno(|| self.counters.read(&mut self.last))?;
        self.read_at = Some(self.clock.now());
        let ticks = now.saturating_sub(earlier?);
        for ((rate, last), before) in self.rates.iter_mut().zip(&self.last).zip(&self.previous).take(self.events) {
            let enabled = last.enabled.wrapping_sub(before.enabled);
            let running = last.running.wrapping_sub(before.running);
            // The kernel multiplexes events if there are too few counters, so an event may have run for a part of the
            // time only.
            let share = if running >= enabled {
                ticks
            } else {
                (u128::from(ticks) * u128::from(running) / u128::from(enabled)) as u64
            };
            *rate = [last.count.saturating_sub(before.count), share];
        }
        Some(ticks)
    }

    /// Takes a reading, and adds all that was counted since the reading before to `stratum`.
    #[cold]
    fn charge(&mut self, stratum: &Stratum, now: u64) -> Option<()> {
        let from = self.covered_from.take();
        let ticks = self.read()?;
        if let Some(from) = from {
            stratum.visits_read.add(1);
            stratum.covered.add(now.saturating_sub(from));
            stratum.span.add(ticks);
        }
        for (sum, &amount) in stratum.rates.as_flattened().iter().zip(self.rates.as_flattened()) {
            sum.add(amount);
        }
        self.last_charge.at = now;
        self.last_charge.read = from.map(|from| [now.saturating_sub(from), ticks]);
        self.last_charge.rates = self.rates;
        Some(())
    }

    /// Undoes [`Self::end`] for the latest computation, which had `length` ticks and ended at the tick `end`.
    pub fn take_back(&mut self, path_counters: &PathCounters, length: u64, end: u64) {
        let stratum = match path_counters.counter_totals {
            CounterTotals { first, short, long } if short.visits.get() + long.visits.get() == 0 => first,
            CounterTotals { long, .. } if length >= self.quantum => long,
            CounterTotals { short, .. } => short,
        };
        stratum.visits.subtract(1);
        stratum.total.subtract(length);
        path_counters.taken_back.update(|(visits, ticks)| (visits + 1, ticks + length));
        if self.last_charge.at != end {
            return;
        }
        if let Some([covered, span]) = self.last_charge.read {
            stratum.visits_read.subtract(1);
            stratum.covered.subtract(covered);
            stratum.span.subtract(span);
        }
        for (sum, &amount) in stratum.rates.as_flattened().iter().zip(self.last_charge.rates.as_flattened()) {
            sum.subtract(amount);
        }
    }

    /// A computation of `length` ticks, which followed the call path of `path_counters`, ends at `now`. This neither
    /// allocates nor panics.
    #[inline(always)]
    pub fn end(&mut self, path_counters: &PathCounters, length: u64, now: u64) {
        let stratum = path_counters.count(length >= self.quantum, length);
        // A long computation that was not chosen for reading still tells its rate, if it makes up nearly all the time
        // since the last reading.
        let is_telling = || self.read_at.is_some_and(|at| now.saturating_sub(at) <= length.saturating_add(length / 8));
        if self.covered_from.is_some() || (length >= self.quantum && is_telling()) {
            self.charge(stratum, now);
        }
    }

    /// An interval begins at `now`: the computation after the call path of `path_counters`, or with `None` a call.
    #[inline(always)]
    pub fn begin(&mut self, path_counters: Option<&PathCounters>, now: u64) {
        self.covered_from = None;
        let Some(path_counters) = path_counters else { return };
        let to_skip = path_counters.to_skip.get();
        path_counters.to_skip.set(to_skip.wrapping_sub(1));
        if to_skip == 0 {
            self.start_reading(path_counters, now);
        }
    }

    /// The fast path of [`Self::end`] followed by [`Self::begin`] for a call. If a reading may be due, it returns
    /// `None` and changes nothing.
    #[inline(always)]
    pub fn try_end(&self, path_counters: &PathCounters, length: u64) -> Option<()> {
        if self.covered_from.is_some() || length >= self.quantum {
            return None;
        }
        path_counters.count(false, length);
        Some(())
    }

    /// Takes the reading at the start of a computation, and chooses how many to skip after it. That number is random,
    /// because a fixed one could fall into step with the program's loops.
    #[cold]
    fn start_reading(&mut self, path_counters: &PathCounters, now: u64) {
        let CounterTotals { short, long, .. } = path_counters.counter_totals;
        let (visits, ticks) = path_counters.taken_back.get();
        let so_far = EventRate {
            count: short.visits.get() + long.visits.get() + visits,
            nanos: short.total.get() + long.total.get() + ticks,
        };
        let in_a_quantum = so_far.over(self.quantum).unwrap_or(0);
        path_counters.to_skip.set(self.random.u64(..=in_a_quantum.saturating_mul(2)));
        self.read();
        self.covered_from = self.read_at.map(|_| now);
    }

    /// For the sampler's signal handler, which has interrupted a computation that began at the tick `since`. If that is
    /// a long one, it is read from here on. Returns what was counted since the previous reading in this computation, if
    /// there was one.
    pub fn sample(&mut self, path_counters: &PathCounters, since: u64) -> Option<EventRates> {
        if !self.counters.is_safe_in_handlers() {
            return None;
        }
        let now = self.clock.now();
        if now.saturating_sub(since) < self.quantum {
            return None;
        }
        let rates = if self.covered_from.is_some() {
            self.charge(path_counters.stratum(true), now).map(|()| self.rates)
        } else {
            self.read().and(None)
        };
        self.covered_from = self.read_at.map(|_| now);
        rates
    }
}

#[cfg(test)]
#[path = "counter_reader_tests.rs"]
mod tests;
