//! One location's timeline, which can give the time profile of any interval of the run so far.
//!
//! The interval that explains a wait may reach back to the start of the run, but keeping all segments would take too
//! much memory. So only the recent ones are exact. Older ones are summed into *aggregates*, which are merged in pairs
//! as they age, so that memory grows with the logarithm of the run's length. An interval that covers a part of an
//! aggregate gets that share of each of its activities.

use std::cell::Cell;

use super::profile::{SegmentState, TimeProfile};

/// At most this many aggregates have the same level. An interval that starts inside one therefore also covers at least
/// three more that are as large or half as large, which bounds the share of the interval that is estimated.
const AGGREGATES_PER_LEVEL: usize = 4;

/// How many segments from the start of the previous interval are scanned, before a binary search is used.
const NEARBY_SEGMENTS: usize = 16;

/// The sum of consecutive old segments.
struct SegmentAggregate {
    start: u64,
    end: u64,
    /// How often it has been merged. Each level has twice as many segments as the one below.
    level: u32,
    /// The nanoseconds in each state.
    parts: Vec<(SegmentState, u64)>,
}

/// A segment that is kept exactly. It starts where the one before it ends.
#[derive(Clone, Copy)]
struct RecentSegment {
    state: SegmentState,
    end: u64,
}

/// The segments that one chunk has added to a timeline, as the backward pass gets them.
pub struct ChunkSegments {
    /// The time at which the last segment ends.
    pub end: u64,
    /// Each segment's state and its length in nanoseconds, in the order of time.
    pub segments: Vec<(SegmentState, u64)>,
}

impl ChunkSegments {
    /// The time at which the first segment starts.
    pub fn start(&self) -> u64 {
        self.end - self.segments.iter().map(|(_, length)| length).sum::<u64>()
    }
}

/// What one location has done from the start of the measurement window on.
#[derive(Default)]
pub struct Timeline {
    /// The time before `recent_start`, the oldest first.
    aggregates: Vec<SegmentAggregate>,
    /// The time at which the first of `recent` starts.
    recent_start: u64,
    recent: Vec<RecentSegment>,
    /// How many of `recent` belong to earlier chunks, and have been handed to the backward pass.
    exported: usize,
    /// The index in `recent` at which the previous interval started. The next one usually starts a little later.
    search_hint: Cell<usize>,
}

impl Timeline {
    pub fn starting_at(start: u64) -> Self {
        Self { recent_start: start, ..Self::default() }
    }

    #[inline]
    fn start_of(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.recent_start, |before| self.recent[before].end)
    }

    #[inline]
    fn state_and_length(&self, index: usize) -> (SegmentState, u64) {
        let RecentSegment { state, end } = self.recent[index];
        (state, end - self.start_of(index))
    }

    /// The time up to which the timeline is known.
    #[inline]
    pub fn end(&self) -> u64 {
        self.start_of(self.recent.len())
    }

    /// Appends a segment that lasts until `end`, and returns its length. If the timeline reaches that far already, this
    /// appends nothing and returns 0.
    #[inline]
    pub fn extend(&mut self, state: SegmentState, end: u64) -> u64 {
        let length = end.saturating_sub(self.end());
        if length > 0 {
            self.recent.push(RecentSegment { state, end });
        }
        length
    }

    /// Adds the time from `since` to `until` to `profile`.
    pub fn add_to_profile(&self, since: u64, until: u64, profile: &mut TimeProfile) {
        let overlap = |start: u64, end: u64| end.min(until).saturating_sub(start.max(since));
        for aggregate in self.aggregates.iter().rev().take_while(|aggregate| aggregate.end > since) {
            let covered = u128::from(overlap(aggregate.start, aggregate.end));
            let length = u128::from(aggregate.end - aggregate.start);
            for &(state, nanos) in &aggregate.parts {
                profile.add(state, (u128::from(nanos) * covered / length) as u64);
            }
        }
        let first = self.first_ending_after(since);
        let mut start = self.start_of(first);
        for &RecentSegment { state, end } in &self.recent[first..] {
            if start >= until {
                break;
            }
            profile.add(state, overlap(start, end));
            start = end;
        }
    }

    /// Returns the index of the first recent segment that ends after `time`.
    #[inline]
    fn first_ending_after(&self, time: u64) -> usize {
        let hint = self.search_hint.get();
        let first = if hint <= self.recent.len()
            && self.start_of(hint) <= time
            && let Some(offset) =
                self.recent[hint..].iter().take(NEARBY_SEGMENTS).position(|segment| segment.end > time)
        {
            hint + offset
        } else {
            self.recent.partition_point(|segment| segment.end <= time)
        };
        self.search_hint.set(first);
        first
    }

    /// Returns the segments that have been appended since this was last called.
    pub fn export_chunk(&mut self) -> ChunkSegments {
        let segments = (self.exported..self.recent.len()).map(|index| self.state_and_length(index)).collect();
        self.exported = self.recent.len();
        ChunkSegments { end: self.end(), segments }
    }

    /// Sums the exported segments into aggregates, except for the last `exact` of them or a few more. `scratch` must be
    /// empty, and is left empty.
    pub fn compact(&mut self, exact: usize, scratch: &mut TimeProfile) {
        let size = exact.div_ceil(AGGREGATES_PER_LEVEL);
        let old = self.exported.saturating_sub(exact) / size * size;
        for first in (0..old).step_by(size) {
            for index in first..first + size {
                let (state, length) = self.state_and_length(index);
                scratch.add(state, length);
            }
            self.aggregates.push(SegmentAggregate {
                start: self.start_of(first),
                end: self.start_of(first + size),
                level: 0,
                parts: scratch.parts().collect(),
            });
            scratch.clear();
            self.merge_aggregates(scratch);
        }
        self.recent_start = self.start_of(old);
        self.exported -= old;
        self.recent.drain(..old);
    }

    /// Merges the two oldest aggregates of any level that has too many into one of the next level.
    fn merge_aggregates(&mut self, scratch: &mut TimeProfile) {
        let is_one_level = |run: &[SegmentAggregate]| run[0].level == run[AGGREGATES_PER_LEVEL].level;
        while let Some(oldest) = self.aggregates.windows(AGGREGATES_PER_LEVEL + 1).position(is_one_level) {
            let next = self.aggregates.remove(oldest + 1);
            let merged = &mut self.aggregates[oldest];
            for &(state, nanos) in merged.parts.iter().chain(&next.parts) {
                scratch.add(state, nanos);
            }
            merged.end = next.end;
            merged.level = next.level + 1;
            merged.parts = scratch.parts().collect();
            scratch.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_timeline_takes_little_memory_and_still_gives_the_exact_profile_of_a_steady_loop() {
        let (working, waiting) = (SegmentState::working(0), SegmentState::waiting(1));
        let mut timeline = Timeline::starting_at(0);
        let mut profile = TimeProfile::default();
        for step in 0..100_000 {
            timeline.extend(working, 40 * step + 30);
            timeline.extend(waiting, 40 * step + 40);
            timeline.export_chunk();
            timeline.compact(16, &mut profile);
        }
        let aggregates = timeline.aggregates.len();
        assert!(timeline.recent.len() < 20 && aggregates < 70, "{aggregates} aggregates");
        timeline.add_to_profile(400_040, 4_000_000 - 20, &mut profile);
        assert_eq!([profile.get(working), profile.get(waiting)], [2_699_960, 899_980]);
    }
}
