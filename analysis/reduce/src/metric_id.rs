//! The metrics of one job's profile: popmeter's fixed tree, and the events that the job has counted.

use popmeter_metrics::{Metric, Unit};
use serde::{Deserialize, Serialize};

/// A metric of the profile. Ids compare in the order in which the profile lists its metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum MetricId {
    Fixed(Metric),
    /// A hardware or software event, by its index in [`crate::parameters::JobEvents::shared`]. Each is a root of the
    /// metric tree, with nothing below it.
    Event(u8),
}

const _: () = assert!(popmeter_recording::MAX_EVENTS <= u8::MAX as usize);

impl From<Metric> for MetricId {
    fn from(metric: Metric) -> Self {
        Self::Fixed(metric)
    }
}

impl MetricId {
    /// `None` for a counted event.
    pub fn fixed(self) -> Option<Metric> {
        match self {
            Self::Fixed(metric) => Some(metric),
            Self::Event(_) => None,
        }
    }

    pub fn parent(self) -> Option<Self> {
        self.fixed()?.parent().map(Self::Fixed)
    }

    pub fn unit(self) -> Unit {
        self.fixed().map_or(Unit::Occurrences, Metric::unit)
    }

    /// Whether this metric is `other` or lies below it in the metric tree.
    pub fn is_within(self, other: Metric) -> bool {
        self.fixed().is_some_and(|metric| metric.is_within(other))
    }

    /// The metrics whose rows need a value that was measured for this one.
    ///
    /// These are the metric itself and its ancestors, since a profile stores each metric with its sub-metrics included.
    /// They are also the imbalance metrics: those get a copy of the values from which rank 0 then derives them.
    pub fn feeds(self) -> impl Iterator<Item = Self> {
        let derived: &[Metric] = match self {
            Self::Fixed(Metric::Computation) => &[
                Metric::Imbalance,
                Metric::Overload,
                Metric::OverloadSingleParticipant,
                Metric::Underload,
                Metric::UnderloadNonParticipation,
                Metric::UnderloadSingularity,
            ],
            Self::Fixed(Metric::CriticalPath) => &[Metric::CriticalPathImbalance],
            _ => &[],
        };
        let ancestry = std::iter::successors(Some(self), |id| id.parent());
        ancestry.chain(derived.iter().copied().map(Self::Fixed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn computation_feeds_its_ancestors_and_all_of_the_computational_imbalance() {
        let imbalance = Metric::ALL.into_iter().filter(|metric| metric.is_within(Metric::Imbalance));
        let expected = Vec::from_iter(Metric::Computation.ancestry().chain(imbalance).map(MetricId::from));
        assert_eq!(Vec::from_iter(MetricId::from(Metric::Computation).feeds()), expected);
        assert_eq!(Vec::from_iter(MetricId::Event(3).feeds()), [MetricId::Event(3)]);
    }
}
