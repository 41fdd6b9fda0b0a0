//! Links the metrics of a file, which have names and indexes, to the [`Metric`]s that popmeter knows.

use popmeter_cube::Anchor;
use popmeter_metrics::{Metric, WaitState};

/// For each metric of a profile, by its index there, the [`Metric`] of that name. Hardware events and the metrics that
/// only other tools know have `None`.
#[derive(Clone)]
pub(crate) struct KnownMetrics(Vec<Option<Metric>>);

impl KnownMetrics {
    pub fn new(anchor: &Anchor) -> Self {
        Self(anchor.metrics.iter().map(|metric| Metric::from_name(&metric.name)).collect())
    }

    /// The metric at this index of the profile, if popmeter knows it.
    pub fn at(&self, index: usize) -> Option<Metric> {
        self.0[index]
    }

    /// The index of a metric in the profile, if the profile has it.
    pub fn index_of(&self, metric: Metric) -> Option<usize> {
        self.0.iter().position(|&known| known == Some(metric))
    }

    pub fn has(&self, metric: Metric) -> bool {
        self.index_of(metric).is_some()
    }

    /// A table that gives, for each index of the profile, what `meaning` makes of the metric there.
    pub fn classify<T>(&self, meaning: impl Fn(Metric) -> Option<T>) -> Vec<Option<T>> {
        self.0.iter().map(|known| known.and_then(&meaning)).collect()
    }
}

/// The wait states that do not overlap, in the order in which they are added up, and listed if their times are equal.
///
/// That order shows in reports, in ties and in the last digit of sums. So it stays that of released versions: the wait
/// states of Cube's formula as given here, and then the others as they are declared.
pub(crate) fn ordered_wait_states() -> Vec<WaitState> {
    const FIRST: [WaitState; 8] = [
        WaitState::LateSender,
        WaitState::LateReceiver,
        WaitState::EarlyReduce,
        WaitState::EarlyScan,
        WaitState::LateBroadcast,
        WaitState::AllToAll,
        WaitState::Barrier,
        WaitState::Finalize,
    ];
    let mut states = Vec::from_iter(WaitState::disjoint());
    states.sort_by_key(|state| FIRST.iter().position(|first| first == state).unwrap_or(FIRST.len()));
    states
}
