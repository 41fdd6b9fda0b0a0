//! The sums of the counter readings after one call path, and their scaling to all computation there.

use std::cell::Cell;

use popmeter_counters::TickRate;
use popmeter_recording::{EventRate, IntervalCounts, MAX_EVENTS, NodeId};

use crate::single_writer::RelaxedU64;

/// This many computations after each call path are read however short they are.
const ALWAYS_READ: u64 = 16;

/// The unit of [`Stratum::visits_counted`]: a computation for all of which an event has had a counter.
pub(super) const WHOLE_VISIT: u64 = 1 << 10;

/// For each hardware event: its count, and the ticks for which its counter ran meanwhile.
pub(crate) type EventRates = [[u64; 2]; MAX_EVENTS];

/// The first, the short or the long computations after one call path.
#[derive(Debug, Default)]
pub(super) struct Stratum {
    /// The number of all these computations, read or not.
    pub(super) visits: RelaxedU64,
    /// The ticks of all of them.
    pub(super) total: RelaxedU64,
    /// The number of those that were read at both ends.
    pub(super) visits_read: RelaxedU64,
    /// The ticks of those that were read.
    pub(super) covered: RelaxedU64,
    /// The ticks between their readings. Unlike `covered`, this leaves out the time of the readings themselves.
    pub(super) span: RelaxedU64,
    /// The sums of the [`EventRates`] of all readings.
    pub(super) rates: [[RelaxedU64; 2]; MAX_EVENTS],
    /// For each event, the computations that were read, each with the share of it for which the event had a counter.
    pub(super) visits_counted: [RelaxedU64; MAX_EVENTS],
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

    /// Scales an event's count up by the number of computations. Unlike their time, that is not changed by an interrupt.
    fn count_by_visits(&self, event: usize) -> Option<u64> {
        EventRate { nanos: self.visits_counted[event].get(), ..self.rate(event) }.over(self.visits.get() * WHOLE_VISIT)
    }
}

/// The hardware counts of the computation that follows one call path. Any thread may read them.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct CounterTotals {
    pub(super) first: Stratum,
    pub(super) short: Stratum,
    pub(super) long: Stratum,
}

impl CounterTotals {
    /// The count of an event in so many `ticks`, at the rate of `stratum`, or else at that of all strata together.
    pub(super) fn expected(&self, stratum: &Stratum, event: usize, ticks: u64) -> Option<u64> {
        let mut pooled = EventRate::default();
        for stratum in [&self.first, &self.short, &self.long] {
            pooled.add(stratum.rate(event));
        }
        stratum.rate(event).over(ticks).or(pooled.over(ticks))
    }

    /// Scales the counts up to all computation after the call path `after`. `None` if no event was ever counted there.
    pub fn read(&self, after: NodeId, events: usize, rate: TickRate) -> Option<IntervalCounts> {
        let Self { first, short, long } = self;
        let strata = [(first, first.by_time()), (short, short.by_visits()), (long, long.by_time())];
        let sum = |of: &dyn Fn(&Stratum) -> u64| rate.nanos(strata.iter().map(|(stratum, _)| of(stratum)).sum());
        let estimate = |event| {
            let [of_first, of_short, of_long] = strata.map(|(stratum, ticks)| self.expected(stratum, event, ticks));
            Some(of_first? + short.count_by_visits(event).or(of_short)? + of_long?)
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
    pub(super) counter_totals: &'static CounterTotals,
    /// How many computations to leave out before the next is read.
    pub(super) to_skip: Cell<u64>,
    /// The number and the ticks of the computations that were taken back. Reading those costs as much as reading
    /// others.
    pub(super) taken_back: Cell<(u64, u64)>,
}

impl PathCounters {
    pub fn new(counter_totals: &'static CounterTotals) -> Self {
        Self { counter_totals, to_skip: Cell::new(0), taken_back: Cell::default() }
    }

    /// The fast path of beginning the computation after a call. If a reading is due, it returns
    /// `None` and changes nothing.
    #[inline(always)]
    pub fn try_skip(&self) -> Option<()> {
        self.to_skip.set(self.to_skip.get().checked_sub(1)?);
        Some(())
    }

    /// Adds a computation of `length` ticks to its stratum, and returns that stratum.
    #[inline(always)]
    pub(super) fn count(&self, is_long: bool, length: u64) -> &'static Stratum {
        let stratum = self.stratum(is_long);
        stratum.visits.add(1);
        stratum.total.add(length);
        stratum
    }

    #[inline(always)]
    pub(super) fn stratum(&self, is_long: bool) -> &'static Stratum {
        match self.counter_totals {
            CounterTotals { first, .. } if first.visits.get() < ALWAYS_READ => first,
            CounterTotals { long, .. } if is_long => long,
            CounterTotals { short, .. } => short,
        }
    }
}
