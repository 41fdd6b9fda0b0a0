//! Moves a part of a recorded value down to a sub-metric, such as Late Sender out of point-to-point time.

use std::collections::HashMap;

use popmeter_metrics::Metric;

use crate::attribution::profile::RankProfile;
use crate::metric_id::MetricId;
use crate::paths::tree::PathId;

pub struct SubMetricSplitter {
    /// For a metric, a call path and a thread: the indexes of their values in [`RankProfile::values`].
    indexes: HashMap<(MetricId, PathId, u32), Vec<usize>>,
}

impl SubMetricSplitter {
    /// Only the values that `profile` has now can be split later.
    pub fn new(profile: &RankProfile) -> Self {
        let mut indexes = HashMap::<_, Vec<_>>::new();
        for (index, value) in profile.values.iter().enumerate() {
            indexes.entry((value.metric, value.path, value.thread)).or_default().push(index);
        }
        Self { indexes }
    }

    /// Adds up to `value` to `metric`, and takes as much from its ancestors at the same path and thread, nearest first.
    ///
    /// The replay's clock differs a little from the recorder's, so `value` may be more than the ancestors have. It is
    /// then cut, since a part must not exceed the whole.
    pub fn split_off(&self, profile: &mut RankProfile, metric: Metric, path: PathId, thread: u32, value: u64) {
        let mut missing = value;
        for &index in metric.ancestry().filter_map(|whole| self.indexes.get(&(whole.into(), path, thread))).flatten() {
            let whole = &mut profile.values[index].value;
            let taken = missing.min(*whole);
            *whole -= taken;
            missing -= taken;
        }
        profile.add(metric, path, thread, value - missing);
    }
}
