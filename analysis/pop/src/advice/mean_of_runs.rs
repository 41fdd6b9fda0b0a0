//! Imbalance that moves between ranks from run to run. In the mean of their times, it looks like waiting in turn.

use super::advisor::Advisor;
use crate::convention::attribute;
use crate::numeric::{max, ratio};

/// Less than this share of the runtime is left to the figures of the mean.
const MIN_HIDDEN_IMBALANCE: f64 = 0.01;

impl Advisor<'_> {
    fn busiest_of_runs(&self) -> Option<f64> {
        self.anchor.attributes.get(attribute::BUSIEST_OF_RUNS)?.parse().ok().filter(|time: &f64| time.is_finite())
    }

    /// Whether it covers what the runs' busiest ranks are known for.
    fn covers_whole_runs(&self) -> bool {
        !(self.report.is_focused() || self.report.whole || self.report.period.is_some() || self.lacks_ranks)
    }

    /// By how much each run's own busiest rank exceeds that of their mean, if that is known and matters.
    pub(super) fn hidden_imbalance(&self) -> Option<f64> {
        let busiest = self.busiest_of_runs().filter(|_| self.covers_whole_runs())?.min(self.report.runtime);
        let hidden_imbalance = busiest - max(self.by_rank(|_, rank| rank.outside_mpi));
        (hidden_imbalance >= MIN_HIDDEN_IMBALANCE * self.report.runtime).then_some(hidden_imbalance)
    }

    pub(super) fn balance_of_runs(&self) -> Option<f64> {
        let busy = self.by_rank(|_, rank| rank.outside_mpi);
        ratio(self.mean(&busy), max(busy.iter().copied()) + self.hidden_imbalance()?)
    }

    /// An addition to the cure for a loss that may be such imbalance.
    pub(super) fn caveat_for_a_mean(&self) -> Option<&'static str> {
        (self.busiest_of_runs().is_some() && !self.covers_whole_runs()).then_some(
            " In a mean of runs, this may also be load imbalance that moves between ranks from run to run: check it on \
             one run first.",
        )
    }

    pub fn note_on_a_mean(&self) -> Option<String> {
        Some(format!(
            "In the runs themselves, the Load Balance of ranks is {:.3}. The tree of their mean shows the difference as \
             waiting; the advice does not.",
            self.balance_of_runs()?
        ))
    }
}
