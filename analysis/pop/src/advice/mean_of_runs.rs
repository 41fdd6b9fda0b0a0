//! Corrections for a profile that `popmeter mean` has made from several runs.
//!
//! If a different rank is the busiest in each run, the mean of their times looks balanced. The load imbalance is then
//! *hidden*: it shows as Serialisation, as if the ranks waited for each other in turn. A mean therefore stores the time
//! of each run's own busiest rank, from which the advice recovers that imbalance.

use super::advisor::Advisor;
use crate::convention::attribute;
use crate::numeric::{max, ratio};

/// Hidden imbalance of less than this share of the runtime is ignored.
const MIN_HIDDEN_IMBALANCE: f64 = 0.01;

impl Advisor<'_> {
    /// The seconds outside MPI of each run's own busiest rank, averaged over the runs. `None` unless the profile is a
    /// mean.
    fn busiest_of_runs(&self) -> Option<f64> {
        self.anchor.attributes.get(attribute::BUSIEST_OF_RUNS)?.parse().ok().filter(|time: &f64| time.is_finite())
    }

    /// Whether the report covers the default window of all ranks. The busiest rank of each run is known only for that.
    fn covers_whole_runs(&self) -> bool {
        !(self.report.is_focused() || self.report.whole || self.report.period.is_some() || self.lacks_ranks)
    }

    /// The seconds by which the runs' own busiest ranks exceed the busiest rank of their mean, if that is known and
    /// large enough to matter.
    pub(super) fn hidden_imbalance(&self) -> Option<f64> {
        let busiest = self.busiest_of_runs().filter(|_| self.covers_whole_runs())?.min(self.report.runtime);
        let hidden_imbalance = busiest - max(self.by_rank(|_, rank| rank.outside_mpi));
        (hidden_imbalance >= MIN_HIDDEN_IMBALANCE * self.report.runtime).then_some(hidden_imbalance)
    }

    /// The Load Balance of ranks with the hidden imbalance included. `None` if there is no such imbalance.
    pub(super) fn balance_of_runs(&self) -> Option<f64> {
        let busy = self.by_rank(|_, rank| rank.outside_mpi);
        ratio(self.mean(&busy), max(busy.iter().copied()) + self.hidden_imbalance()?)
    }

    /// A sentence to add to a cure if the loss may be hidden imbalance, which cannot be checked for this focus.
    pub(super) fn caveat_for_a_mean(&self) -> Option<&'static str> {
        (self.busiest_of_runs().is_some() && !self.covers_whole_runs()).then_some(
            " In a mean of runs, this may also be load imbalance that moves between ranks from run to run: check it on \
             one run first.",
        )
    }

    /// The note that explains why the advice and the efficiency tree disagree, if there is hidden imbalance.
    pub fn note_on_a_mean(&self) -> Option<String> {
        Some(format!(
            "In the runs themselves, the Load Balance of ranks is {:.3}. The tree of their mean shows the difference \
             as waiting; the advice does not.",
            self.balance_of_runs()?
        ))
    }
}
