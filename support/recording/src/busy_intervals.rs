//! When one process has kept a device busy, in bounded memory, so that the union over processes can be found afterwards.
//!
//! A short run keeps all intervals. A long one keeps only those that contain a *sample point*. Time is divided into periods
//! whose length is a power of two, and a hash puts one point into each. The point of a period is also that of the half in
//! which it lies. So processes need no message to agree: all of them still have the points of the longest period.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

/// The most intervals that are kept.
const MAX_INTERVALS: usize = 8192;

/// A time in which a device was busy, in nanoseconds of the host's monotonic clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BusyInterval {
    pub start: u64,
    pub end: u64,
    /// Whether a kernel was computing. Otherwise only data was moved.
    pub is_kernel: bool,
}

/// The nanoseconds for which a device was busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BusyTime {
    /// With at least one kernel.
    pub kernels: u64,
    /// With transfers, and no kernel.
    pub transfers: u64,
}

impl BusyTime {
    pub fn add(&mut self, is_kernel: bool, nanos: u64) {
        *(if is_kernel { &mut self.kernels } else { &mut self.transfers }) += nanos;
    }
}

/// Intervals in ascending order that do not overlap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BusyIntervals {
    intervals: Vec<BusyInterval>,
    /// A period has `2^level` nanoseconds. At level 0, each nanosecond is a point, and nothing has been dropped.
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

impl BusyInterval {
    fn points(&self, level: u8) -> u64 {
        points_before(self.end, level).saturating_sub(points_before(self.start, level))
    }

    /// The union of `intervals`, in ascending order. Where a kernel and a transfer overlap, the time is the kernel's.
    pub fn union(intervals: impl Iterator<Item = Self>) -> Vec<Self> {
        let edges = intervals.filter(|it| it.start < it.end);
        let mut edges = Vec::from_iter(edges.flat_map(|it| [(it.start, it.is_kernel, 1), (it.end, it.is_kernel, -1)]));
        edges.sort_unstable_by_key(|&(time, ..)| time);
        let (mut union, mut start, mut transfers, mut kernels) = (Vec::new(), 0, 0, 0);
        for (end, is_kernel, change) in edges {
            if start < end && transfers + kernels > 0 {
                Self { start, end, is_kernel: kernels > 0 }.append_to(&mut union);
            }
            *(if is_kernel { &mut kernels } else { &mut transfers }) += change;
            start = end;
        }
        union
    }

    fn append_to(self, intervals: &mut Vec<Self>) {
        match intervals.last_mut() {
            Some(last) if (last.end, last.is_kernel) == (self.start, self.is_kernel) => last.end = self.end,
            _ => intervals.push(self),
        }
    }
}

impl BusyIntervals {
    /// Adds an interval that follows all earlier ones.
    pub fn push(&mut self, interval: BusyInterval) {
        if interval.points(self.level) > 0 {
            interval.append_to(&mut self.intervals);
        }
        while self.intervals.len() > MAX_INTERVALS {
            self.level += 1;
            self.intervals.retain(|interval| interval.points(self.level) > 0);
        }
    }
}

/// How the work of the processes that share a device overlaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceSharing {
    /// The sample points in the union of all their work, and the sum of those in each one's own.
    union: BusyTime,
    sum: BusyTime,
    /// One standard deviation of the device's busy time, in nanoseconds. It is 0 if no interval was dropped.
    pub error_nanos: u64,
}

impl DeviceSharing {
    pub fn of(processes: &[BusyIntervals]) -> Self {
        let level = processes.iter().map(|process| process.level).max().unwrap_or(0).min(63);
        let all = || processes.iter().flat_map(|process| &process.intervals).copied();
        let [mut union, mut sum] = [BusyTime::default(); 2];
        all().for_each(|interval| sum.add(interval.is_kernel, interval.points(level)));
        BusyInterval::union(all()).iter().for_each(|interval| union.add(interval.is_kernel, interval.points(level)));
        // Only the overlap is estimated. Each point adds between 0 and one less than the number of processes to it.
        let overlap = sum.kernels + sum.transfers - union.kernels - union.transfers;
        let variance = overlap.max(1).saturating_mul(processes.len().saturating_sub(1) as u64);
        Self { union, sum, error_nanos: if level == 0 { 0 } else { variance.isqrt() << level } }
    }

    /// A process's part of the union, given its own busy time. The parts of all processes add up to the union.
    pub fn part_of(&self, own: BusyTime) -> BusyTime {
        let scaled = |own: u64, union: u64, sum: u64| {
            (u128::from(own) * u128::from(union)).checked_div(sum.into()).map_or(own, |part| part as u64)
        };
        BusyTime {
            kernels: scaled(own.kernels, self.union.kernels, self.sum.kernels),
            transfers: scaled(own.transfers, self.union.transfers, self.sum.transfers),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernels(times: impl Iterator<Item = (u64, u64)>) -> BusyIntervals {
        let mut intervals = BusyIntervals::default();
        times.for_each(|(start, end)| intervals.push(BusyInterval { start, end, is_kernel: true }));
        intervals
    }

    #[test]
    fn each_period_has_one_point_which_is_also_that_of_a_half() {
        let points =
            |level| Vec::from_iter((0..256).filter(|&at| points_before(at + 1, level) > points_before(at, level)));
        for level in 1..=8 {
            assert_eq!(Vec::from_iter(points(level).iter().map(|at| at >> level)), Vec::from_iter(0..256 >> level));
            assert!(points(level).iter().all(|point| points(level - 1).contains(point)));
        }
    }

    /// One process is busy for the first 40% of each step, and the other from 30% to 60%, in three pieces.
    #[test]
    fn the_union_of_a_long_run_is_estimated_within_its_error() {
        const STEPS: u64 = 300_000;
        for step in [1000, 1 << 20, 1_234_560] {
            let tenth = |index: u64, tenths: u64| index * step + step * tenths / 10;
            let first = kernels((0..STEPS).map(|at| (tenth(at, 0), tenth(at, 4))));
            let second = kernels((0..STEPS).flat_map(|at| (3..6).map(move |n| (tenth(at, n), tenth(at, n + 1) - 1))));
            assert!(first.intervals.len().max(second.intervals.len()) <= MAX_INTERVALS);
            let sharing = DeviceSharing::of(&[first, second]);
            let union = sharing.part_of(BusyTime { kernels: STEPS * (step * 7 / 10 - 3), transfers: 0 }).kernels;
            assert!(union.abs_diff(STEPS * (step * 6 / 10 - 2)) <= 3 * sharing.error_nanos, "{step}: {union}");
            assert!((1..STEPS * step / 200).contains(&sharing.error_nanos));
        }
    }
}
