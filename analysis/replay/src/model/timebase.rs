//! The conversion from a rank's ticks to the job's clock, which is that of rank 0's host, in nanoseconds.

/// A stretch of time in which the conversion is a straight line.
#[derive(Clone, Copy, Debug)]
struct LinearPiece {
    /// The instant at which the stretch begins, both in ticks and on the job's clock.
    ticks: u64,
    nanos: u64,
    /// Nanoseconds per tick, as a fixed-point number with 64 fractional bits.
    slope: u128,
}

impl LinearPiece {
    fn between([ticks, nanos]: [u64; 2], [last_ticks, last_nanos]: [u64; 2]) -> Self {
        let rise = u128::from(last_nanos.saturating_sub(nanos)) << 64;
        Self { ticks, nanos, slope: rise.div_ceil(last_ticks.saturating_sub(ticks).max(1).into()) }
    }

    #[inline]
    fn length(&self, ticks: u64) -> u64 {
        (u128::from(ticks).wrapping_mul(self.slope) >> 64) as u64
    }
}

/// Converts a rank's ticks to the job's nanoseconds, by interpolating between instants that are known on both clocks.
#[derive(Clone, Debug)]
pub struct Timebase {
    first: LinearPiece,
    /// This is empty unless the drift of the rank's clock has been found to change.
    later: Vec<LinearPiece>,
    /// The last known instant.
    end: [u64; 2],
}

impl Timebase {
    /// Makes the linear conversion from two instants, each given as its tick and its time on the job's clock.
    pub fn through(first: [u64; 2], last: [u64; 2]) -> Self {
        Self { first: LinearPiece::between(first, last), later: Vec::new(), end: last }
    }

    /// Bends a linear conversion. Each of the `corrections`, which must be in the order of time, is a time that this
    /// conversion gives, and what to add to it. The first and the last known instant stay as they are.
    pub(crate) fn corrected(&self, corrections: &[(u64, i64)]) -> Self {
        let mut instants = vec![[self.first.ticks, self.first.nanos]];
        for &(nanos, offset) in corrections {
            let instant = [self.linear_ticks(nanos), nanos.saturating_add_signed(offset)];
            let is_between =
                |clock: usize| instants[instants.len() - 1][clock] < instant[clock] && instant[clock] < self.end[clock];
            if is_between(0) && is_between(1) {
                instants.push(instant);
            }
        }
        instants.push(self.end);
        let mut pieces = instants.array_windows().map(|&[from, to]| LinearPiece::between(from, to));
        Self { first: pieces.next().expect("there are two instants"), later: pieces.collect(), end: self.end }
    }

    /// The inverse of [`Self::time`], for a linear conversion.
    pub(crate) fn linear_ticks(&self, nanos: u64) -> u64 {
        let LinearPiece { ticks, nanos: start, slope } = self.first;
        ticks.saturating_add((u128::from(nanos.saturating_sub(start)) << 64).div_ceil(slope.max(1)) as u64)
    }

    /// Converts a duration.
    #[inline]
    pub fn length(&self, ticks: u64) -> u64 {
        self.first.length(ticks)
    }

    /// Converts an instant.
    #[inline]
    pub fn time(&self, ticks: u64) -> u64 {
        let piece =
            self.later[..self.later.partition_point(|piece| piece.ticks <= ticks)].last().unwrap_or(&self.first);
        piece.nanos.saturating_add(piece.length(ticks.saturating_sub(piece.ticks)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drift_is_spread_evenly_over_a_week() {
        let week = 7 * 86_400 * 1_000_000_000;
        let timebase = Timebase::through([50, 1000], [50 + 3 * week, 1000 + week + 600]);
        assert_eq!([0, week, 3 * week].map(|ticks| timebase.time(50 + ticks)), [1000, 1200 + week / 3, 1600 + week]);
    }

    #[test]
    fn each_stretch_between_known_instants_has_its_own_slope() {
        let timebase = Timebase::through([0, 0], [600, 300]).corrected(&[(100, 50), (200, -20)]);
        assert_eq!([100, 200, 300, 500, 600].map(|ticks| timebase.time(ticks)), [75, 150, 165, 240, 300]);
    }
}
