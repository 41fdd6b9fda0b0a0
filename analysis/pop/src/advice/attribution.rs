//! Tells sampling noise from real differences, and names the ranks that are responsible for a finding.

use super::advisor::Advisor;
use crate::models::location_sums::Quantity;
use crate::numeric::{max, ratio};
use crate::report::advice::Finding;
use crate::sections::path_sums::PathQuantity;

/// A few samples can all fall into a focus by chance. So its noise is computed as if this many more lay outside it.
const ASSUMED_OUTSIDE: f64 = 20.0;

/// Ranks stand out only if the highest has more than this many times the mean.
const OUTLIER_FACTOR: f64 = 1.25;
/// A rank is then named if its excess over the mean is at least this share of the highest rank's.
const PART_OF_FIRST: f64 = 0.5;
/// The most ranks that a finding names.
const LISTED_RANKS: usize = 8;
/// By how many standard deviations a sampled time must exceed what the largest of several equal times shows by chance.
const CERTAINTY: f64 = 2.0;

/// By how many seconds chance alone can lift one of `peers` equal sampled times above their mean. `time` is that of one
/// peer, and `period` is the seconds that a sample stands for.
///
/// Sample counts are taken as Poisson-distributed, so a time has the variance `time * period`. The largest of n such
/// times is expected about sqrt(2 ln n) standard deviations above their mean.
pub(super) fn noise(time: f64, period: f64, peers: usize) -> f64 {
    let peers = peers.max(2) as f64;
    // `f64::ln` would make the preloaded library depend on the C maths library.
    (CERTAINTY + (2.0 * libm::log(peers)).sqrt()) * (time * period * (1.0 - 1.0 / peers)).sqrt()
}

impl Advisor<'_> {
    /// The seconds that one sample stands for, as a mean over the whole focus. `None` without samples.
    pub(super) fn sampling_period(&self) -> Option<f64> {
        let sampled = self
            .paths
            .all(PathQuantity::Useful)
            .zip(self.paths.all(PathQuantity::Samples))
            .filter(|&(_, samples)| samples > 0.0);
        ratio(sampled.map(|(time, _)| time).sum(), self.paths.total(PathQuantity::Samples))
    }

    /// The largest imbalance, in seconds, that sampling noise alone can show in the focus. It is 0 unless the focus begins
    /// or ends at a sampled function, since the totals of a run and of a marked region are exact.
    pub(super) fn noise_in_focus(&self) -> f64 {
        let period = self.sampling_period().filter(|_| self.focus.rests_on_samples(self.anchor));
        let samples = max(self.sums.of(Quantity::Samples).iter().copied());
        // The run's total is exact, so a focus with nearly all samples has nearly no noise. A cut has lost the others.
        let outside = self.samples_outside + ASSUMED_OUTSIDE;
        let outside = ratio(outside, outside + self.paths.total(PathQuantity::Samples))
            .filter(|_| !self.report.partial)
            .unwrap_or(1.0);
        period.map_or(0.0, |period| noise(samples * outside * period, period, self.report.locations))
    }

    /// Given a value for each rank, the ranks that are furthest above the mean, the highest first.
    pub(super) fn highest_ranks(&self, by_rank: &[f64]) -> Vec<u32> {
        let (mean, most) = (self.mean(by_rank), max(by_rank.iter().copied()));
        self.ranks_from(by_rank, mean + PART_OF_FIRST * (most - mean))
    }

    /// Given a value for each rank, the ranks that have at least `least`, the highest first.
    pub(super) fn ranks_from(&self, by_rank: &[f64], least: f64) -> Vec<u32> {
        let ranks = self.teams.by_rank.iter().map(|team| team.rank).zip(by_rank);
        let mut ranks: Vec<_> = ranks.filter(|&(_, &value)| value >= least).collect();
        ranks.sort_by(|a, b| b.1.total_cmp(a.1));
        ranks.into_iter().take(LISTED_RANKS).map(|(rank, _)| rank).collect()
    }

    /// Given each rank's part in the loss, names the ranks that stand out, or says that all have it alike.
    pub(super) fn name_ranks(&self, finding: &mut Finding, by_rank: &[f64]) {
        let mean = self.mean(by_rank);
        if max(by_rank.iter().copied()) > OUTLIER_FACTOR * mean {
            finding.ranks = self.highest_ranks(by_rank);
        } else {
            finding.all_ranks = by_rank.len() > 1 && by_rank.iter().all(|&value| value > PART_OF_FIRST * mean);
        }
    }
}
