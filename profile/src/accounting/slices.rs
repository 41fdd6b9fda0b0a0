//! A thread's time per class over the run, in a fixed number of slices that double in width when they run out.

use popmeter_counters::TickRate;
use popmeter_metrics::TimeClass;
use popmeter_recording::{SLICES, Span};

use crate::location::LocationId;
use crate::single_writer::RelaxedU64;

const FIRST_SHIFT: u64 = 10;
/// No time lies near this, so the first one takes the slow way.
const NO_ORIGIN: u64 = 1 << 63;

/// The width in ticks of the slices of a thread that has run for `length`.
pub(crate) fn width(length: u64) -> u64 {
    (length / SLICES as u64 + 1).next_power_of_two().max(1 << FIRST_SHIFT)
}

pub(crate) struct ThreadSlices {
    pub location: LocationId,
    origin: RelaxedU64,
    shift: RelaxedU64,
    /// The slice in which the latest interval has ended, and the tick at which that is over.
    current: RelaxedU64,
    current_end: RelaxedU64,
    /// What belongs in that slice, and is not there yet.
    recent: [RelaxedU64; TimeClass::COUNT],
    ticks: [[RelaxedU64; TimeClass::COUNT]; SLICES],
}

impl ThreadSlices {
    pub fn new(location: LocationId) -> Self {
        let slices = Self {
            location,
            origin: RelaxedU64::ZERO,
            shift: RelaxedU64::ZERO,
            current: RelaxedU64::ZERO,
            current_end: RelaxedU64::ZERO,
            recent: [RelaxedU64::ZERO; TimeClass::COUNT],
            ticks: [const { [RelaxedU64::ZERO; TimeClass::COUNT] }; SLICES],
        };
        slices.origin.set(NO_ORIGIN);
        slices
    }

    /// Like `add`, for an interval that follows all others given to this. It takes one comparison.
    #[inline(always)]
    pub fn add_latest(&self, class: TimeClass, ticks: u64, to: u64, origin: impl FnOnce() -> Option<u64>) {
        if self.is_current(to) {
            self.add_recent(class, ticks);
        } else {
            self.add_and_advance(class, to.wrapping_sub(ticks), to, origin);
        }
    }

    /// Whether an interval that follows all others and ends at `to` lies in the same slice as the last.
    #[inline(always)]
    pub fn is_current(&self, to: u64) -> bool {
        to < self.current_end.get()
    }

    #[inline(always)]
    pub fn add_recent(&self, class: TimeClass, ticks: u64) {
        self.recent[class as usize].add(ticks);
    }

    #[cold]
    #[inline(never)]
    fn add_and_advance(&self, class: TimeClass, from: u64, to: u64, origin: impl FnOnce() -> Option<u64>) {
        self.flush_recent();
        self.add(class, from, to, origin);
        if let Some(elapsed) = to.checked_sub(self.origin.get()) {
            self.current.set(elapsed >> self.shift.get());
            self.current_end.set(self.origin.get().saturating_add((self.current.get() + 1) << self.shift.get()));
        }
    }

    /// `origin` tells when the window starts, if it has. This cannot panic.
    #[inline(always)]
    pub fn add(&self, class: TimeClass, from: u64, to: u64, origin: impl FnOnce() -> Option<u64>) {
        let [first, last] =
            [from, to].map(|time| time.wrapping_sub(self.origin.get()).wrapping_shr(self.shift.get() as u32));
        match self.ticks.get(first as usize) {
            Some(slice) if first == last => slice[class as usize].add(to.wrapping_sub(from)),
            _ => self.spread(class, from, to, origin),
        }
    }

    #[cold]
    #[inline(never)]
    fn spread(&self, class: TimeClass, from: u64, to: u64, origin: impl FnOnce() -> Option<u64>) {
        let Some(origin) = origin() else { return };
        let [from, to] = [from, to].map(|time| time.saturating_sub(origin));
        self.origin.set(origin);
        while 1 << self.shift.get() < width(to) {
            self.widen();
        }
        let width = 1 << self.shift.get();
        for (slice, start) in self.ticks.iter().zip((0..).map(|index: u64| index.saturating_mul(width))) {
            slice[class as usize].add(to.min(start.saturating_add(width)).saturating_sub(from.max(start)));
        }
    }

    fn flush_recent(&self) {
        for (recent, slice) in self.recent.iter().zip(&self.ticks[self.current.get() as usize % SLICES]) {
            let ticks = recent.get();
            recent.set(0);
            slice.add(ticks);
        }
    }

    fn widen(&self) {
        self.flush_recent();
        self.shift.add(1);
        self.current_end.set(0);
        for class in 0..TimeClass::COUNT {
            let ticks = |slice: usize| self.ticks.get(slice).map_or(0, |slice| slice[class].get());
            for slice in 0..SLICES {
                self.ticks[slice][class].set(ticks(2 * slice) + ticks(2 * slice + 1));
            }
        }
    }

    /// A reader that comes while the slices move on or widen misplaces some of that thread's time.
    pub fn spans(&self, end: u64, rate: TickRate) -> impl Iterator<Item = Span> {
        let shift = self.shift.get();
        let end = end.saturating_sub(self.origin.get());
        let spans = self.ticks.iter().zip(0u64..).flat_map(move |(slice, index)| {
            let [start, end] = [index, index + 1].map(|edge| rate.nanos((edge << shift).min(end)));
            let recent = |class| if index == self.current.get() { self.recent[class as usize].get() } else { 0 };
            TimeClass::ALL.map(|class| Span {
                class,
                start,
                end,
                nanos: rate.nanos(slice[class as usize].get() + recent(class)),
            })
        });
        spans.filter(|span| span.nanos > 0)
    }
}

#[cfg(test)]
mod tests {
    use popmeter_counters::Stamp;

    use super::*;

    #[test]
    fn an_interval_is_cut_at_the_edges_and_widening_keeps_every_tick_in_its_place() {
        let slices = ThreadSlices::new(0);
        let rate = TickRate::between(Stamp { ticks: 0, nanos: 0 }, Stamp { ticks: 1, nanos: 1 });
        let add = |class, from: u64, to: u64| slices.add_latest(class, to - from, 7 + to, || Some(7));
        let read = |class| {
            let spans = slices.spans(u64::MAX, rate).filter(|span| span.class == class);
            Vec::from_iter(spans.map(|span| (span.start, span.end, span.nanos)))
        };
        add(TimeClass::Useful, 0, 1000);
        add(TimeClass::Mpi, 1000, 2100);
        add(TimeClass::Useful, 2100, 2110);
        assert_eq!(read(TimeClass::Mpi), [(0, 1024, 24), (1024, 2048, 1024), (2048, 3072, 52)]);
        add(TimeClass::Io, 200_000, 200_001);
        assert_eq!(read(TimeClass::Mpi), [(0, 4096, 1100)]);
        assert_eq!([read(TimeClass::Useful), read(TimeClass::Io)], [[(0, 4096, 1010)], [(196_608, 200_704, 1)]]);
    }
}
