//! The points in time around which windows are kept.

use std::ops::Range;

/// The level at which one period holds all of time.
const TOP_LEVEL: u32 = 62;

/// Silences may multiply the number of sample points by this at most, since the replay must visit each point.
const MAX_POINTS_FACTOR: u64 = 32;

/// How much of the run's `whole` length decides the level of its points. A point in one of the `silences` takes no room
/// and gives no window, so those do not count.
pub fn active_length(whole: u64, silences: &[Range<u64>]) -> u64 {
    let silent: u64 = silences.iter().map(|silence| silence.end.saturating_sub(silence.start)).sum();
    whole.saturating_sub(silent).max(whole / MAX_POINTS_FACTOR)
}

/// One point in each period of 2^level nanoseconds, evenly distributed over it. A period's point is also that of one of
/// its halves.
#[derive(Clone, Copy)]
pub struct SamplePoints {
    pub level: u32,
}

/// The finaliser of SplitMix64.
fn mix(mut word: u64) -> u64 {
    word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

impl SamplePoints {
    /// The lowest level at which `length` nanoseconds have no more than about `count` points.
    pub fn at_most(count: u64, length: u64) -> Self {
        Self { level: (length / count.max(1)).max(1).next_power_of_two().ilog2().min(TOP_LEVEL) }
    }

    /// The point of the period that starts at `start`, and the highest level that has this point.
    fn of_period(self, start: u64) -> (u64, u32) {
        let draw =
            |level: u32| start >> level << level | mix(mix(start >> level) ^ u64::from(level)) >> 1 >> (63 - level);
        let mut chosen = (draw(TOP_LEVEL), TOP_LEVEL);
        for level in (self.level..TOP_LEVEL).rev() {
            if chosen.0 >> level != start >> level {
                chosen = (draw(level), level);
            }
        }
        chosen
    }

    /// The points in `time`, in order, each with the highest level that has it.
    pub fn within(self, time: Range<u64>) -> impl Iterator<Item = (u64, u32)> {
        let periods = time.start >> self.level..=time.end >> self.level;
        periods.map(move |period| self.of_period(period << self.level)).filter(move |(point, _)| time.contains(point))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_has_one_point_and_higher_levels_have_a_part_of_them() {
        let points = |level| Vec::from_iter(SamplePoints { level }.within(1 << 40..3 << 39));
        let (fine, coarse) = (points(27), points(30));
        assert!(fine.iter().map(|(point, _)| point >> 27).eq(1 << 13..3 << 12));
        assert!(fine.iter().filter(|&&(_, highest)| highest >= 30).eq(&coarse));
        let mut by_eighth = [0; 8];
        for (point, _) in fine {
            by_eighth[(point >> 24) as usize % 8] += 1;
        }
        // Each count has a mean of 512 and a standard deviation of 21.
        assert!(by_eighth.iter().all(|count| (440..584).contains(count)), "{by_eighth:?}");
    }
}
