//! A thread's time in each time class over the course of the run. The run is cut into a fixed number of slices, whose
//! width doubles whenever the run outgrows them.

use popmeter_counters::TickRate;
use popmeter_metrics::TimeClass;
use popmeter_recording::{SLICES, SliceTime};

use crate::location::LocationId;
use crate::single_writer::RelaxedU64;

/// Slices are at least 2 to this power ticks wide.
const FIRST_SHIFT: u64 = 10;
/// Stands for the origin until that is known. No real tick lies near it, so the first interval takes the slow path,
/// which asks for the origin.
const NO_ORIGIN: u64 = 1 << 63;

/// The width, in ticks, of the slices of a thread that has run for `length` ticks.
pub(crate) fn width(length: u64) -> u64 {
    (length / SLICES as u64 + 1).next_power_of_two().max(1 << FIRST_SHIFT)
}

/// The time slices that one thread records for one location. Any thread may read them.
///
/// The fast path uses only the first two fields, which lie together at the start of a cache line.
#[repr(C, align(64))]
pub(crate) struct ThreadSlices {
    /// The tick at which the current slice ends.
    current_end: RelaxedU64,
    /// Ticks that belong in the current slice, and are not in `ticks` yet. They have a fixed address, so the hot path
    /// need not compute an index.
    recent: [RelaxedU64; TimeClass::COUNT],
    pub location: LocationId,
    /// The tick at which slice 0 starts.
    origin: RelaxedU64,
    /// A slice is 2 to this power ticks wide.
    shift: RelaxedU64,
    /// The index of the current slice, in which the latest interval has ended.
    current: RelaxedU64,
    /// Indexed by slice, and then by time class.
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

    /// Like [`Self::add`], for an interval of `ticks` that ends at `to` and comes after all others that were given to
    /// this method. Usually that takes one comparison and one addition.
    #[inline(always)]
    pub fn add_latest(&self, class: TimeClass, ticks: u64, to: u64, origin: impl FnOnce() -> Option<u64>) {
        if self.is_current(to) {
            self.add_recent(class, ticks);
        } else {
            self.add_and_advance(class, to.wrapping_sub(ticks), to, origin);
        }
    }

    /// Whether an interval that comes after all others, and ends at the tick `to`, still lies in the current slice.
    #[inline(always)]
    pub fn is_current(&self, to: u64) -> bool {
        to < self.current_end.get()
    }

    /// Adds to the current slice. To be called only if [`Self::is_current`] holds for the interval.
    #[inline(always)]
    pub fn add_recent(&self, class: TimeClass, ticks: u64) {
        self.recent[class as usize].add(ticks);
    }

    /// Adds an interval that ends outside the current slice, and makes the slice of its end the current one.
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

    /// Adds the interval between the ticks `from` and `to`. `origin` gives the tick at which slice 0 starts, or `None`
    /// if the window has not opened, and then the interval is dropped. This cannot panic.
    #[inline(always)]
    pub fn add(&self, class: TimeClass, from: u64, to: u64, origin: impl FnOnce() -> Option<u64>) {
        let [first, last] =
            [from, to].map(|time| time.wrapping_sub(self.origin.get()).wrapping_shr(self.shift.get() as u32));
        match self.ticks.get(first as usize) {
            Some(slice) if first == last => slice[class as usize].add(to.wrapping_sub(from)),
            _ => self.spread(class, from, to, origin),
        }
    }

    /// Divides an interval among the slices that it overlaps, after widening them if it lies beyond the last.
    #[cold]
    #[inline(never)]
    fn spread(&self, class: TimeClass, from: u64, to: u64, origin: impl FnOnce() -> Option<u64>) {
        let Some(origin) = origin() else { return };
        let [from, to] = [from, to].map(|time| time.saturating_sub(origin));
        self.origin.set(origin);
        while 1 << self.shift.get() < width(to) {
            self.widen();
        }
        self.for_each_overlap(from, to, |slice, ticks| slice[class as usize].add(ticks));
    }

    /// Passes to `visit` each slice that the interval overlaps, with the ticks of the overlap. `from` and `to` count from the origin.
    #[inline(always)]
    fn for_each_overlap(&self, from: u64, to: u64, visit: impl Fn(&[RelaxedU64; TimeClass::COUNT], u64)) {
        let shift = self.shift.get();
        let width = 1 << shift;
        for (index, slice) in
            (from >> shift..=to >> shift).map_while(|index| Some((index, self.ticks.get(index as usize)?)))
        {
            let start = index << shift;
            visit(slice, to.min(start.saturating_add(width)).saturating_sub(from.max(start)));
        }
    }

    /// Moves the latest interval of the class `old`, between the ticks `from` and `to`, to the class `new`.
    pub fn reclassify(&self, old: TimeClass, new: TimeClass, from: u64, to: u64) {
        if self.try_reclassify(old, new, to - from).is_some() {
            return;
        }
        self.flush_recent();
        let [from, to] = [from, to].map(|time| time.saturating_sub(self.origin.get()));
        self.for_each_overlap(from, to, |slice, ticks| {
            slice[old as usize].subtract(ticks);
            slice[new as usize].add(ticks);
        });
    }

    /// The fast path of [`Self::reclassify`], for an interval of `ticks`. It returns `None` and changes nothing if a
    /// slice has ended since the interval began, which has emptied `recent`.
    #[inline(always)]
    pub fn try_reclassify(&self, old: TimeClass, new: TimeClass, ticks: u64) -> Option<()> {
        let recent = &self.recent[old as usize];
        recent.set(recent.get().checked_sub(ticks)?);
        self.add_recent(new, ticks);
        Some(())
    }

    fn flush_recent(&self) {
        for (recent, slice) in self.recent.iter().zip(&self.ticks[self.current.get() as usize % SLICES]) {
            let ticks = recent.get();
            recent.set(0);
            slice.add(ticks);
        }
    }

    /// Doubles the width of the slices by merging neighbours.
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

    /// Reads the slices that have any time, up to the tick `end`. If the owner advances or widens the slices meanwhile,
    /// some of its time is misplaced.
    pub fn spans(&self, end: u64, rate: TickRate) -> impl Iterator<Item = SliceTime> {
        let shift = self.shift.get();
        let end = end.saturating_sub(self.origin.get());
        let spans = self.ticks.iter().zip(0u64..).flat_map(move |(slice, index)| {
            let [start, end] = [index, index + 1].map(|edge| rate.nanos((edge << shift).min(end)));
            let recent = |class| if index == self.current.get() { self.recent[class as usize].get() } else { 0 };
            TimeClass::ALL.map(|class| SliceTime {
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
