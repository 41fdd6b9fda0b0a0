use popmeter_cube::Anchor;
use popmeter_metrics::{Metric, WaitState};

#[derive(Clone)]
pub(crate) struct KnownMetrics(Vec<Option<Metric>>);

impl KnownMetrics {
    pub fn new(anchor: &Anchor) -> Self {
        Self(anchor.metrics.iter().map(|metric| Metric::from_name(&metric.name)).collect())
    }

    pub fn at(&self, index: usize) -> Option<Metric> {
        self.0[index]
    }

    pub fn index_of(&self, metric: Metric) -> Option<usize> {
        self.0.iter().position(|&known| known == Some(metric))
    }

    pub fn has(&self, metric: Metric) -> bool {
        self.index_of(metric).is_some()
    }

    pub fn classify<T>(&self, meaning: impl Fn(Metric) -> Option<T>) -> Vec<Option<T>> {
        self.0.iter().map(|known| known.and_then(&meaning)).collect()
    }
}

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
