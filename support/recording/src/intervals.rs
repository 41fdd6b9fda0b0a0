//! Intervals of time in bounded memory, kept so that those of several processes on a host can be compared afterwards.
//!
//! A short run keeps all intervals. A long one keeps only those that contain a *sample point*. Time is divided into periods
//! whose length is a power of two, and a hash puts one point into each. The point of a period is also that of the half in
//! which it lies. So processes need no message to agree: all of them still have the points of the longest period.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

/// The most intervals that are kept.
const MAX_INTERVALS: usize = 16_384;

/// A time in nanoseconds of the host's monotonic clock, and what was the case during it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval<Label> {
    pub start: u64,
    pub end: u64,
    pub label: Label,
}

/// Intervals in ascending order that do not overlap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SampledIntervals<Label> {
    intervals: Vec<Interval<Label>>,
    level: u8,
}

/// The number of sample points before `time`.
fn points_before(time: u64, level: u8) -> u64 {
    // The point's bits are drawn from the highest down, until one differs from that of `time`.
    let differing = (0..level).rev().find(|&bit| {
        let mut hasher = DefaultHasher::new();
        (bit, time >> bit >> 1).hash(&mut hasher);
        hasher.finish() & 1 != time >> bit & 1
    });
    (time >> level) + differing.map_or(0, |bit| time >> bit & 1)
}

impl<Label: PartialEq> Interval<Label> {
    /// The number of sample points in it, if a period has `2^level` nanoseconds.
    pub fn points(&self, level: u8) -> u64 {
        points_before(self.end, level).saturating_sub(points_before(self.start, level))
    }

    pub(crate) fn append_to(self, intervals: &mut Vec<Self>) {
        match intervals.last_mut() {
            Some(last) if last.end == self.start && last.label == self.label => last.end = self.end,
            _ => intervals.push(self),
        }
    }
}

impl<Label> Default for SampledIntervals<Label> {
    fn default() -> Self {
        Self::at_level(0)
    }
}

impl<Label> SampledIntervals<Label> {
    pub fn at_level(level: u8) -> Self {
        Self { intervals: Vec::new(), level }
    }

    /// A period has `2^level` nanoseconds. At level 0, each nanosecond is a point, and nothing has been dropped.
    pub fn level(&self) -> u8 {
        self.level.min(63)
    }

    pub fn intervals(&self) -> &[Interval<Label>] {
        &self.intervals
    }
}

impl<Label: Copy + PartialEq> SampledIntervals<Label> {
    /// Adds an interval that follows all earlier ones.
    pub fn push(&mut self, interval: Interval<Label>) {
        if interval.points(self.level) > 0 {
            interval.append_to(&mut self.intervals);
        }
        while self.intervals.len() > MAX_INTERVALS {
            self.level += 1;
            self.intervals.retain(|interval| interval.points(self.level) > 0);
        }
    }

    pub fn map(mut self, relabel: impl Fn(Label) -> Label) -> Self {
        self.intervals.iter_mut().for_each(|interval| interval.label = relabel(interval.label));
        self
    }

    /// The parts of the intervals that lie between two times.
    pub fn between(&self, start: u64, end: u64) -> impl Iterator<Item = Interval<Label>> {
        let later = &self.intervals[self.intervals.partition_point(|interval| interval.end <= start)..];
        let overlapping = later.iter().take_while(move |interval| interval.start < end);
        overlapping.map(move |it| Interval { start: it.start.max(start), end: it.end.min(end), label: it.label })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_has_one_point_which_is_also_that_of_a_half() {
        let points =
            |level| Vec::from_iter((0..256).filter(|&at| points_before(at + 1, level) > points_before(at, level)));
        for level in 1..=8 {
            assert_eq!(Vec::from_iter(points(level).iter().map(|at| at >> level)), Vec::from_iter(0..256 >> level));
            assert!(points(level).iter().all(|point| points(level - 1).contains(point)));
        }
    }

    /// The intervals cover 40% of each step, whose length may be a multiple of the period.
    #[test]
    fn the_points_of_a_long_run_give_the_share_of_time_that_is_covered() {
        const STEPS: u64 = 300_000;
        for step in [1000, 1 << 20, 1_234_560] {
            let mut kept = SampledIntervals::default();
            (0..STEPS)
                .for_each(|at| kept.push(Interval { start: at * step, end: at * step + step * 2 / 5, label: () }));
            assert!((MAX_INTERVALS / 3..=MAX_INTERVALS).contains(&kept.intervals.len()));
            let covered: u64 = kept.intervals.iter().map(|interval| interval.points(kept.level)).sum();
            assert!(((covered << kept.level) as f64 / (STEPS * step) as f64 - 0.4).abs() < 0.01, "{step}");
        }
    }
}
