//! The list of the sections that a log still has, and which of them make up the window around a point in time.
//!
//! Times here are nanoseconds of *system time*: the system's monotonic clock, plus the offset to rank 0's that was
//! measured at the start. Unlike the processor's cycle counter, that clock is kept in step with other hosts by NTP.

use std::ops::Range;

use crate::store::StoredBytes;

/// One instant, both in ticks and in system time.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockReading {
    pub ticks: u64,
    pub nanos: u64,
}

/// The value at `x` on the straight line through two points.
pub(super) fn interpolate(x: u64, [x0, y0]: [u64; 2], [x1, y1]: [u64; 2]) -> u64 {
    let rise = (i128::from(x) - i128::from(x0)) * (i128::from(y1) - i128::from(y0));
    (i128::from(y0) + rise / i128::from(x1.saturating_sub(x0).max(1))).clamp(0, u64::MAX.into()) as u64
}

/// The calls of all threads that were left after `start`, up to and including `end`.
pub(super) struct Section {
    /// Sections are numbered from 1, so a gap in the numbers shows that some have been dropped.
    pub number: u64,
    pub start: ClockReading,
    pub end: ClockReading,
    /// The bytes of all events before this section and up to its end.
    pub bytes: Range<u64>,
    pub undo_record: StoredBytes,
}

/// The sections that have not been dropped, in the order of time. The latest is always among them.
#[derive(Default)]
pub struct Sections {
    pub(super) kept: Vec<Section>,
    /// The most bytes in a cell. The margin before it has a quarter of that, and the one after it an eighth.
    pub cell_bytes: u64,
}

impl Sections {
    /// The indexes of the sections that overlap `time`. `None` if any of those has been dropped.
    fn covering(&self, time: &Range<u64>) -> Option<Range<usize>> {
        let last_index = self.kept.len().checked_sub(1)?;
        let first = self.kept.partition_point(|section| section.end.nanos < time.start).min(last_index);
        let last = self.kept.partition_point(|section| section.end.nanos < time.end).min(last_index);
        let (earliest, latest) = (&self.kept[first], &self.kept[last]);
        let has_start = earliest.number == 1 || earliest.start.nanos <= time.start;
        (has_start && latest.number - earliest.number == (last - first) as u64).then_some(first..last + 1)
    }

    /// Like [`Self::covering`], but also `None` if those sections are too large for a cell.
    fn of_cell(&self, time: &Range<u64>) -> Option<Range<usize>> {
        self.covering(time).filter(|indexes| {
            indexes.len() <= 2
                || self.kept[indexes.end - 1].bytes.end - self.kept[indexes.start].bytes.start <= self.cell_bytes
        })
    }

    /// Whether all of `time` is kept, and has no more events than a cell may have.
    pub fn fits_a_cell(&self, time: &Range<u64>) -> bool {
        self.of_cell(time).is_some()
    }

    /// The cell around `point`, which is at most 2^`level` nanoseconds long. It is empty if the point has been dropped.
    pub fn cell(&self, point: u64, level: u32) -> Range<u64> {
        let aligned = |level: u32| point >> level << level..((point >> level) + 1) << level;
        (0..=level).rev().map(aligned).find(|cell| self.fits_a_cell(cell)).unwrap_or(point..point)
    }

    /// The indexes of the sections of `cell` and of its margins, as far as those have been kept.
    pub(super) fn with_margins(&self, cell: &Range<u64>) -> Range<usize> {
        let Some(Range { mut start, mut end }) = self.covering(cell) else { return 0..0 };
        let kept = &self.kept;
        let bytes = kept[start].bytes.start..kept[end - 1].bytes.end;
        let follows_directly = |index: usize| kept[index - 1].number + 1 == kept[index].number;
        while start > 0 && follows_directly(start) && bytes.start - kept[start].bytes.start < self.cell_bytes / 4 {
            start -= 1;
        }
        while end < kept.len() && follows_directly(end) && kept[end - 1].bytes.end - bytes.end < self.cell_bytes / 8 {
            end += 1;
        }
        start..end
    }

    /// The ticks that the window of `cell` covers. It starts at 0 if it has the log's first section, and ends at
    /// `u64::MAX` if it has the last. `None` if the cell has been dropped.
    pub fn window(&self, cell: &Range<u64>) -> Option<Range<u64>> {
        let indexes = self.with_margins(cell);
        let sections = &self.kept[indexes.clone()];
        let start = sections.first().map(|first| if first.number == 1 { 0 } else { first.start.ticks })?;
        Some(start..if indexes.end == self.kept.len() { u64::MAX } else { sections.last()?.end.ticks })
    }

    /// Converts system time to ticks. That is exact only for a time whose section has been kept.
    pub fn ticks_at(&self, nanos: u64) -> u64 {
        let index = self.kept.partition_point(|section| section.end.nanos < nanos).min(self.kept.len() - 1);
        let Section { start, end, .. } = self.kept[index];
        interpolate(nanos, [start.nanos, start.ticks], [end.nanos, end.ticks])
    }

    /// The inverse of [`Self::ticks_at`].
    pub fn nanos_at(&self, ticks: u64) -> u64 {
        let index = self.kept.partition_point(|section| section.end.ticks < ticks).min(self.kept.len() - 1);
        let Section { start, end, .. } = self.kept[index];
        interpolate(ticks, [start.ticks, start.nanos], [end.ticks, end.nanos])
    }

    /// The system time from the start of the log to its end.
    pub fn time(&self, first: ClockReading) -> Range<u64> {
        first.nanos..self.kept.last().map_or(first.nanos, |last| last.end.nanos)
    }

    /// The bytes of the events of all sections, including those that have been dropped.
    pub fn total_bytes(&self) -> u64 {
        self.kept.last().map_or(0, |last| last.bytes.end)
    }

    /// Whether no section has been dropped.
    pub fn is_whole(&self) -> bool {
        self.kept.last().is_none_or(|last| last.number == self.kept.len() as u64)
    }
}
