//! The call paths that compute most, as far as samples or instrumentation show.

use popmeter_cube::Anchor;
use serde::Serialize;

use super::path_sums::{PathQuantity, PathSums};
use crate::convention::{self, attribute, counter};
use crate::input::call_tree::path_names;
use crate::numeric::{largest, ratio, total};

/// A call path with much useful time.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HotSpot {
    pub path: Vec<String>,
    /// Its exclusive useful time (without what it calls), in seconds and summed over all threads.
    pub time: f64,
    /// The samples that `time` rests on. 0 if another tool has timed the function directly.
    pub samples: u64,
    /// The sampling error of `time` as one standard deviation: `time` divided by the square root of `samples`.
    pub error: f64,
    /// The mean time divided by the largest. It compares the masters for code outside parallel regions, and all masters
    /// and workers for code inside.
    pub balance: Option<f64>,
    /// Instructions per cycle, if the counters were read for this call path.
    pub ipc: Option<f64>,
}

/// Collects the counts that hot spots need. Their times come from [`PathSums`].
pub(crate) struct HotSpotFold {
    /// The index of each event's metric in the profile. `None` if its counts by call path are missing or unusable.
    instructions_metric: Option<usize>,
    cycles_metric: Option<usize>,
    /// The count of each event for each cnode, summed over all locations.
    instructions: Vec<f64>,
    cycles: Vec<f64>,
}

impl HotSpotFold {
    pub fn new(anchor: &Anchor) -> Self {
        // Counts that were spread over functions by their time would show an IPC that was not measured for them.
        let event = |name| anchor.metric(name).filter(|_| !anchor.attributes.contains_key(attribute::COUNTS_BY_TIME));
        Self {
            instructions_metric: event(counter::INSTRUCTIONS),
            cycles_metric: event(counter::CYCLES),
            instructions: vec![0.0; anchor.cnodes.len()],
            cycles: vec![0.0; anchor.cnodes.len()],
        }
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64]) {
        if self.instructions_metric == Some(metric) {
            self.instructions[cnode] = total(values);
        } else if self.cycles_metric == Some(metric) {
            self.cycles[cnode] = total(values);
        }
    }

    /// A cnode's instructions per cycle, if the counters were read for it.
    pub fn ipc(&self, cnode: usize) -> Option<f64> {
        self.instructions_metric.and(ratio(self.instructions[cnode], self.cycles[cnode]))
    }

    /// The hot spots, the largest first. `None` for a run that popmeter has measured without sampling.
    pub fn finish(&self, anchor: &Anchor, paths: &PathSums) -> Option<Vec<HotSpot>> {
        let describe = |cnode: usize| {
            let (time, samples) = (paths.at(PathQuantity::Useful, cnode), paths.at(PathQuantity::Samples, cnode));
            HotSpot {
                path: path_names(anchor, cnode),
                time,
                samples: samples as u64,
                error: ratio(time, samples.sqrt()).unwrap_or(0.0),
                balance: paths.balance[cnode],
                ipc: self.ipc(cnode),
            }
        };
        // In a sampled run, time at a call path without samples is not known to have been computed there.
        let sampled_time = |(cnode, time)| if paths.samples(cnode) == Some(0) { 0.0 } else { time };
        (paths.has(PathQuantity::Samples) || !convention::is_own(anchor))
            .then(|| largest(paths.all(PathQuantity::Useful).enumerate().map(sampled_time)).map(describe).collect())
    }
}
