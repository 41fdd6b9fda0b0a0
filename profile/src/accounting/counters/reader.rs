//! Chooses the computations whose counts are read, and takes the readings.

use popmeter_counters::{Clock, CounterReading, ThreadCounters};
use popmeter_recording::{EventRate, MAX_EVENTS};

use super::totals::{CounterTotals, EventRates, PathCounters, Stratum, WHOLE_VISIT};
use crate::single_writer::RelaxedU64;

/// The length of computation that pays for reading it, as a multiple of the cost of one reading. The two readings then
/// take 1% of the time.
const QUANTUM_IN_READINGS: u64 = 200;
/// Counting is suspended for popmeter's work this often in one computation, and after that only once in each quantum.
const FREE_SUSPENSIONS: u32 = 2;

/// How the program has entered popmeter. The instructions that lead up to the reading differ between the two.
#[derive(Clone, Copy)]
pub enum EntryKind {
    /// By a sample, or by a call that is always timed.
    Usual,
    /// By a call that could have gone untimed, such as one for a lock.
    Throttled,
}

/// For each [`EntryKind`] and event, what popmeter itself adds between the reading as it returns and the one as it is entered again.
pub type OwnCounts = [[u64; MAX_EVENTS]; 2];

/// Whether the present computation is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ReadState {
    NotChosen,
    /// It has been chosen, but popmeter's own code is running.
    Suspended,
    /// A reading has been taken, and the program is running.
    Counting,
}

/// What has been counted in one computation, or in its part since the last sample.
#[derive(Clone, Copy, Default)]
struct GatheredCounts {
    /// The tick from which the computation counts as read.
    from: u64,
    /// The number of stretches between two readings, and their ticks.
    stretches: u32,
    span: u64,
    rates: EventRates,
}

impl GatheredCounts {
    /// For each event, the share of the computation for which it has had a counter.
    fn visits_counted(&self) -> impl Iterator<Item = u64> {
        self.rates.iter().map(|&[_, ticks]| ticks.saturating_mul(WHOLE_VISIT).checked_div(self.span).unwrap_or(0))
    }
}

/// One thread's open hardware counters, and the state of reading them.
#[repr(C, align(128))]
pub(crate) struct CounterReader {
    state: ReadState,
    /// A computation of at least this many ticks is a long one.
    long: u64,
    /// The ticks of computation that pay for one pair of readings. It is `None` if that must be measured again.
    quantum: Option<u64>,
    /// The least value of `long`. An interrupt must not turn a short computation into a long one.
    least_long: u64,
    counters: Box<dyn ThreadCounters>,
    events: usize,
    clock: Clock,
    random: fastrand::Rng,
    own: OwnCounts,
    /// For each kind of entry, the least that each event has counted in any stretch.
    least: [[Option<u64>; MAX_EVENTS]; 2],
    /// The kind of entry into popmeter that ends the present stretch.
    entry_kind: EntryKind,
    /// The ticks that all readings of this thread have taken.
    cost: &'static RelaxedU64,
    /// The latest reading of each event, and the one before. They are kept here, and not on the program's stack.
    last: [CounterReading; MAX_EVENTS],
    previous: [CounterReading; MAX_EVENTS],
    /// The tick at which the latest reading ended. `None` if it failed, or if there was none.
    read_at: Option<u64>,
    /// The tick at which popmeter has been entered, if it has suspended counting then.
    suspended_at: Option<u64>,
    gathered: GatheredCounts,
    /// The tick at which `gathered` was added to a stratum, and the ticks that it has covered.
    charged: (u64, u64),
    /// A tick, with the thread's CPU time in ticks and its number of preemptions at that moment.
    core_use: [u64; 3],
    /// The first tick of a computation, and its ticks in which the program has not run, as in samples.
    not_running: (u64, u64),
    /// The first tick of the last computation that was found to be long.
    last_long: Option<u64>,
    millisecond: u64,
}

impl CounterReader {
    /// `millisecond` is in ticks of `clock`. The time of all readings is added to `cost`.
    pub fn new(
        counters: Box<dyn ThreadCounters>,
        events: usize,
        (clock, millisecond): (Clock, u64),
        own: OwnCounts,
        cost: &'static RelaxedU64,
    ) -> Self {
        let mut reader = Self {
            state: ReadState::NotChosen,
            long: 0,
            quantum: None,
            least_long: millisecond / 5,
            counters,
            events,
            clock,
            random: fastrand::Rng::with_seed(clock.now()),
            own,
            least: Default::default(),
            entry_kind: EntryKind::Usual,
            cost,
            last: Default::default(),
            previous: Default::default(),
            read_at: None,
            suspended_at: None,
            gathered: GatheredCounts::default(),
            charged: (0, 0),
            core_use: [0; 3],
            not_running: (0, 0),
            last_long: None,
            millisecond,
        };
        reader.measure_quantum();
        reader.note_core_use();
        reader
    }

    /// Measures what a reading costs, which decides how many computations are read. Several readings are timed together,
    /// since one can take less than a tick.
    #[cold]
    fn measure_quantum(&mut self) {
        const TOGETHER: u64 = 4;
        let batch = |_| {
            let start = self.clock.now();
            for _ in 0..TOGETHER {
                popmeter_primitives::keeping_errno(|| self.counters.read(&mut self.last));
            }
            self.clock.now().saturating_sub(start).max(1)
        };
        let quantum = QUANTUM_IN_READINGS * (0..3).map(batch).min().unwrap_or(0) / TOGETHER;
        (self.quantum, self.long, self.read_at) = (Some(quantum), quantum.max(self.least_long), None);
    }

    /// What this reader would subtract if all its computations so far had been empty.
    pub fn least_counts(&self) -> OwnCounts {
        self.least.map(|least| least.map(Option::unwrap_or_default))
    }

    /// Counts the time of a reading. If that was very long, the thread has been preempted, which is no cost of popmeter's.
    fn add_cost(&self, from: u64, to: u64) {
        self.cost.add(to.saturating_sub(from).min(self.long / 10));
    }

    /// Takes a reading. Returns the tick at which it began, and the ticks since the reading before if there was one.
    #[inline(never)]
    fn read(&mut self) -> (u64, Option<u64>) {
        self.previous = self.last;
        let (earlier, now) = (self.read_at.take(), self.clock.now());
        let is_read = popmeter_primitives::keeping_errno(|| self.counters.read(&mut self.last)).is_some();
        let end = self.clock.now();
        self.add_cost(now, end);
        if is_read {
            self.read_at = Some(end);
        } else if earlier.is_some() {
            // The next readings may take a slower way, as when the kernel has begun to multiplex the events.
            self.quantum = None;
        }
        (now, earlier.filter(|_| is_read).map(|earlier| now.saturating_sub(earlier)))
    }

    /// Takes a reading, and adds what the program has counted since the one before to `gathered`. Returns its first tick.
    #[inline(always)]
    fn gather(&mut self) -> u64 {
        let (now, ticks) = self.read();
        match ticks {
            Some(ticks) => self.add_stretch(ticks),
            None => self.state = ReadState::NotChosen,
        }
        now
    }

    #[inline(never)]
    fn add_stretch(&mut self, ticks: u64) {
        self.state = ReadState::Suspended;
        self.gathered.stretches += 1;
        self.gathered.span += ticks;
        let (own, least) = (&self.own[self.entry_kind as usize], &mut self.least[self.entry_kind as usize]);
        for event in 0..self.events.min(MAX_EVENTS) {
            let (last, before) = (self.last[event], self.previous[event]);
            let enabled = last.enabled.wrapping_sub(before.enabled);
            let running = last.running.wrapping_sub(before.running);
            let count = last.count.saturating_sub(before.count);
            // In a short stretch, the kernel's work for changing the events would make up much of the time.
            if running < enabled && ticks < self.least_long {
                continue;
            }
            // The kernel multiplexes events if there are too few counters, so an event may have run for a part of the
            // time only.
            let part = |of: u64| match running >= enabled {
                true => of,
                false => (u128::from(of) * u128::from(running) / u128::from(enabled)) as u64,
            };
            if running >= enabled {
                least[event] = Some(least[event].map_or(count, |least| least.min(count)));
            }
            let [sum, counted_ticks] = &mut self.gathered.rates[event];
            *sum += count.saturating_sub(part(own[event]));
            *counted_ticks += part(ticks);
        }
    }

    /// Adds what has been gathered to `stratum`, as the counts up to `now`.
    fn charge(&mut self, stratum: &Stratum, now: u64) {
        let GatheredCounts { from, span, rates, .. } = &self.gathered;
        self.charged = (now, now.saturating_sub(*from));
        stratum.visits_read.add(1);
        stratum.covered.add(self.charged.1);
        stratum.span.add(*span);
        for (sum, &amount) in stratum.rates.as_flattened().iter().zip(rates.as_flattened()) {
            sum.add(amount);
        }
        stratum.visits_counted.iter().zip(self.gathered.visits_counted()).for_each(|(sum, share)| sum.add(share));
    }

    /// Undoes [`Self::end`] for the latest computation, which had `length` ticks and ended at the tick `end`.
    pub fn take_back(&mut self, path_counters: &PathCounters, length: u64, end: u64) {
        let stratum = match path_counters.counter_totals {
            CounterTotals { first, short, long } if short.visits.get() + long.visits.get() == 0 => first,
            CounterTotals { long, .. } if self.last_long == Some(end - length) => long,
            CounterTotals { short, .. } => short,
        };
        stratum.visits.subtract(1);
        stratum.total.subtract(length);
        path_counters.taken_back.update(|(visits, ticks)| (visits + 1, ticks + length));
        if self.charged.0 != end {
            return;
        }
        stratum.visits_read.subtract(1);
        stratum.covered.subtract(self.charged.1);
        stratum.span.subtract(self.gathered.span);
        for (sum, &amount) in stratum.rates.as_flattened().iter().zip(self.gathered.rates.as_flattened()) {
            sum.subtract(amount);
        }
        stratum.visits_counted.iter().zip(self.gathered.visits_counted()).for_each(|(sum, share)| sum.subtract(share));
    }

    /// Reads the thread's use of its core. Returns the ticks for which it has had none since the last call of this
    /// function, or 0 if it has not been preempted.
    #[cold]
    #[inline(never)]
    fn note_core_use(&mut self) -> u64 {
        let start = self.clock.now();
        let (cpu_nanos, preemptions) = popmeter_primitives::keeping_errno(|| self.counters.core_use());
        let (now, cpu) = (self.clock.now(), (u128::from(cpu_nanos) * u128::from(self.millisecond) / 1_000_000) as u64);
        self.add_cost(start, now);
        let [then, cpu_then, preemptions_then] = std::mem::replace(&mut self.core_use, [now, cpu, preemptions]);
        let off_core = now.saturating_sub(then).saturating_sub(cpu.saturating_sub(cpu_then));
        if preemptions > preemptions_then { off_core } else { 0 }
    }

    /// Whether the computation that began at the tick `since` is a long one by now. A short one stays short if samples or a
    /// preemption have drawn it out, since its counts must not be estimated from that time.
    ///
    /// The core's use is noted after each long call and computation. So a long time without a core has lain in this one.
    fn is_long(&mut self, since: u64, now: u64) -> bool {
        let not_running = if self.not_running.0 == since { self.not_running.1 } else { 0 };
        let length = now.saturating_sub(since).saturating_sub(not_running);
        if length >= self.long && length.saturating_sub(self.note_core_use()) >= self.long {
            self.last_long = Some(since);
        } else if length >= self.long {
            // The time without a core is known only now, and must be remembered in case this is asked again.
            self.not_running = (since, not_running + length);
        }
        self.last_long == Some(since)
    }

    /// A computation of `length` ticks, which followed the call path of `path_counters`, ends at `now`. This neither
    /// allocates nor panics.
    #[inline(always)]
    pub fn end(&mut self, path_counters: &PathCounters, length: u64, now: u64) {
        if self.try_end(path_counters, length).is_none() {
            self.end_in_full(path_counters, length, now);
        }
    }

    /// The fast path of [`Self::end`]. If a reading may be due, it returns `None` and changes nothing.
    #[inline(always)]
    pub fn try_end(&self, path_counters: &PathCounters, length: u64) -> Option<()> {
        if self.state != ReadState::NotChosen || length >= self.long {
            return None;
        }
        path_counters.count(false, length);
        Some(())
    }

    #[cold]
    #[inline(never)]
    fn end_in_full(&mut self, path_counters: &PathCounters, length: u64, now: u64) {
        if self.state == ReadState::Counting {
            self.gather();
        }
        let is_long = self.is_long(now - length, now);
        let stratum = path_counters.count(is_long, length);
        if self.state == ReadState::NotChosen && is_long && self.read_at.is_some() {
            self.read_after_all(path_counters.counter_totals, stratum, length, now);
        }
        if self.state == ReadState::Suspended && self.gathered.stretches > 0 {
            self.charge(stratum, now);
        }
        self.state = ReadState::NotChosen;
    }

    /// Takes a reading at the end of a long computation that was not chosen. The counts since the last reading give its rate
    /// if it makes up nearly all of that time. Otherwise they are a bound, which is used if the estimate would exceed it,
    /// as when the kernel has drawn out a short computation. Either way, none of the computation counts as read.
    #[inline(never)]
    fn read_after_all(&mut self, totals: &CounterTotals, stratum: &Stratum, length: u64, now: u64) {
        self.gathered = GatheredCounts { from: now, ..GatheredCounts::default() };
        self.gather();
        let span = std::mem::take(&mut self.gathered.span);
        if span <= length.saturating_add(length / 8) {
            return;
        }
        let [count, ticks] = self.gathered.rates[0];
        if ticks == span && totals.expected(stratum, 0, length) > Some(count) {
            self.gathered.rates.iter_mut().for_each(|[_, ticks]| *ticks = length.min(*ticks));
        } else {
            self.state = ReadState::NotChosen;
        }
    }

    /// A call of `length` ticks has ended.
    #[inline(always)]
    pub fn end_call(&mut self, length: u64) {
        if !self.is_short_call(length) {
            self.note_core_use();
        }
    }

    /// Whether [`Self::end_call`] has nothing to do.
    #[inline(always)]
    pub fn is_short_call(&self, length: u64) -> bool {
        length < self.long
    }

    /// An interval begins: the computation after the call path of `path_counters`, or with `None` a call. If it is chosen
    /// for reading, that starts with [`Self::resume`].
    #[inline(always)]
    pub fn begin(&mut self, path_counters: Option<&PathCounters>) {
        (self.state, self.suspended_at) = (ReadState::NotChosen, None);
        if let Some(path_counters) = path_counters
            && path_counters.try_skip().is_none()
        {
            self.choose(path_counters);
        }
    }

    /// Chooses the present computation, and how many to skip after it. That number is random, because a fixed one could
    /// fall into step with the program's loops.
    #[cold]
    #[inline(never)]
    fn choose(&mut self, path_counters: &PathCounters) {
        let CounterTotals { short, long, .. } = path_counters.counter_totals;
        let (visits, ticks) = path_counters.taken_back.get();
        let so_far = EventRate {
            count: short.visits.get() + long.visits.get() + visits,
            nanos: short.total.get() + long.total.get() + ticks,
        };
        let in_a_quantum = so_far.over(self.quantum.unwrap_or(self.long)).unwrap_or(0);
        // The mean is two quanta, which leaves room for readings that are slower than the fastest.
        path_counters.to_skip.set(self.random.u64(..=in_a_quantum.saturating_mul(4)));
        (self.state, self.gathered.stretches) = (ReadState::Suspended, 0);
    }

    #[inline(always)]
    pub fn is_counting(&self) -> bool {
        self.state == ReadState::Counting
    }

    #[inline(always)]
    pub fn is_suspended(&self) -> bool {
        self.state == ReadState::Suspended
    }

    /// To be called as popmeter returns to the program, if counting [is suspended](Self::is_suspended). The computation
    /// has begun, or has had its last sample, at the tick `since`.
    pub fn resume(&mut self, since: u64) {
        if self.gathered.stretches == 0 {
            self.gathered = GatheredCounts { from: since, ..GatheredCounts::default() };
        }
        if self.quantum.is_none() {
            self.measure_quantum();
        }
        (self.suspended_at, self.entry_kind) = (None, EntryKind::Usual);
        self.read();
        self.state = if self.read_at.is_some() { ReadState::Counting } else { ReadState::NotChosen };
    }

    /// To be called as the program enters popmeter.
    #[inline(always)]
    pub fn suspend(&mut self, entry_kind: EntryKind) {
        #[cold]
        #[inline(never)]
        fn if_cheap(reader: &mut CounterReader, entry_kind: EntryKind) {
            let since_reading = || reader.clock.now().saturating_sub(reader.read_at.unwrap_or(0));
            if reader.gathered.stretches < FREE_SUSPENSIONS || Some(since_reading()) >= reader.quantum {
                reader.entry_kind = entry_kind;
                reader.suspended_at = Some(reader.gather());
            }
        }
        if self.is_counting() {
            if_cheap(self, entry_kind);
        }
    }

    /// The tick at which popmeter was entered, if [`Self::suspend`] has taken a reading since.
    pub fn suspended_at(&self) -> Option<u64> {
        self.suspended_at
    }

    /// Runs `take_sample` for the signal handler, which has interrupted a computation that began at the tick `since`. If
    /// that is a long one, it is read from here on, and `take_sample` gets what was counted since its previous sample.
    pub fn around_sample<T>(
        &mut self,
        path_counters: &PathCounters,
        since: u64,
        take_sample: impl FnOnce(Option<&EventRates>) -> T,
    ) -> T {
        let (now, may_read) = (self.clock.now(), self.counters.is_safe_in_handlers());
        if may_read && self.state == ReadState::Counting {
            self.gather();
        }
        let starts_anew = may_read && self.is_long(since, now);
        let has_rates = starts_anew && self.is_suspended() && self.gathered.stretches > 0;
        if has_rates {
            self.charge(path_counters.stratum(true), now);
        }
        // The entry into the handler has been counted. In a short computation, that would be scaled up to all those for
        // which this reading stands, so the others' readings are used alone.
        if may_read && !starts_anew && path_counters.counter_totals.short.visits_read.get() > 0 {
            self.state = ReadState::NotChosen;
        }
        let result = take_sample(has_rates.then_some(&self.gathered.rates));
        let earlier = if self.not_running.0 == since { self.not_running.1 } else { 0 };
        self.not_running = (since, earlier + self.clock.now().saturating_sub(now));
        if starts_anew {
            (self.state, self.gathered.stretches) = (ReadState::Suspended, 0);
        }
        if may_read && self.is_suspended() {
            self.resume(if starts_anew { now } else { since });
        }
        result
    }
}
