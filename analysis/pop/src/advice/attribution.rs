//! Names the call paths and ranks that are responsible for a finding, leaving out what sampling noise could explain.

use super::advisor::Advisor;
use crate::input::call_tree::path_names;
use crate::models::location_sums::Quantity;
use crate::numeric::{few_largest, max, ratio};
use crate::report::advice::CallPathLoss;
use crate::sections::path_sums::PathQuantity;

/// A call path is named if it has this share of the loss of all call paths together, or half as much as the costliest.
const MIN_PART: f64 = 0.1;
/// Ranks are named only if the highest has more than this many times the mean.
const OUTLIER_FACTOR: f64 = 1.1;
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
fn noise(time: f64, period: f64, peers: usize) -> f64 {
    let peers = peers.max(2) as f64;
    // `f64::ln` would make the preloaded library depend on the C maths library.
    (CERTAINTY + (2.0 * libm::log(peers)).sqrt()) * (time * period * (1.0 - 1.0 / peers)).sqrt()
}

impl Advisor<'_> {
    /// The seconds that one sample stands for, as a mean over the whole focus. `None` without samples.
    fn sampling_period(&self) -> Option<f64> {
        let sampled = self
            .paths
            .all(PathQuantity::Useful)
            .zip(self.paths.all(PathQuantity::Samples))
            .filter(|&(_, samples)| samples > 0.0);
        ratio(sampled.map(|(time, _)| time).sum(), self.paths.total(PathQuantity::Samples))
    }

    /// The largest loss, in seconds, that sampling noise alone can show in the focus. It is 0 unless the focus begins
    /// or ends at a sampled function, since the totals of a run and of a marked region are exact.
    pub(super) fn noise_in_focus(&self) -> f64 {
        let period = self.sampling_period().filter(|_| self.focus.rests_on_samples(self.anchor));
        let samples = max(self.sums.of(Quantity::Samples).iter().copied());
        period.map_or(0.0, |period| noise(samples * period, period, self.report.locations))
    }

    /// Returns `seconds` if that is more than sampling noise can add to a cnode that takes `time` on one rank, and else
    /// 0. A cnode without samples has no noise.
    pub(super) fn beyond_noise(&self, cnode: usize, seconds: f64, time: f64) -> f64 {
        let period = ratio(self.paths.at(PathQuantity::Useful, cnode), self.paths.at(PathQuantity::Samples, cnode));
        if period.is_some_and(|period| seconds <= noise(time, period, self.ranks.len())) { 0.0 } else { seconds }
    }

    /// The few call paths with the largest loss. `loss` gives that of a cnode, in seconds of the runtime.
    pub(super) fn costliest_paths(&self, loss: impl Fn(usize) -> f64) -> Vec<CallPathLoss> {
        let losses = Vec::from_iter((0..self.anchor.cnodes.len()).map(|cnode| loss(cnode).max(0.0)));
        let largest = few_largest(losses.iter().copied());
        let least = (MIN_PART * losses.iter().sum::<f64>()).min(largest.first().map_or(0.0, |&(_, time)| time / 2.0));
        let describe = |(cnode, time)| CallPathLoss {
            path: path_names(self.anchor, cnode),
            time,
            samples: self.paths.supporting_samples(cnode),
        };
        largest.into_iter().filter(|&(_, time)| time >= least).map(describe).collect()
    }

    /// The call paths that compute most, among the cnodes that are `wanted`. `loss_per_second` is what each second of
    /// useful time, on any thread, costs in seconds of the runtime.
    pub(super) fn costliest_computation(
        &self,
        wanted: impl Fn(usize) -> bool,
        loss_per_second: f64,
    ) -> Vec<CallPathLoss> {
        self.costliest_paths(|cnode| {
            let time = self.paths.without_helpers(PathQuantity::Useful, cnode);
            if wanted(cnode) { self.beyond_noise(cnode, time, time) * loss_per_second } else { 0.0 }
        })
    }

    /// Given a value for each rank, the ranks that are well above the mean, the highest first.
    pub(super) fn outlying_ranks(&self, by_rank: &[f64]) -> Vec<u32> {
        let (mean, most) = (self.mean(by_rank), max(by_rank.iter().copied()));
        let ranks = self.teams.by_rank.iter().map(|team| team.rank).zip(by_rank);
        let stands_out = |value: f64| most > OUTLIER_FACTOR * mean && value - mean >= PART_OF_FIRST * (most - mean);
        let mut ranks: Vec<_> = ranks.filter(|&(_, &value)| stands_out(value)).collect();
        ranks.sort_by(|a, b| b.1.total_cmp(a.1));
        ranks.into_iter().take(LISTED_RANKS).map(|(rank, _)| rank).collect()
    }
}
