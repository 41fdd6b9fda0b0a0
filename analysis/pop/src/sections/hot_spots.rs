//! The call paths that compute most, as far as samples or instrumentation show.

use popmeter_cube::Anchor;
use serde::Serialize;

use super::path_sums::{PathQuantity, PathSums};
use crate::convention::{self, attribute, counter};
use crate::input::call_tree::path_names;
use crate::numeric::{largest, ratio, total};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HotSpot {
    pub path: Vec<String>,
    /// Without what it calls.
    pub time: f64,
    /// 0 if another tool has timed the function itself.
    pub samples: u64,
    /// One standard deviation of `time`, from the number of samples.
    pub error: f64,
    /// Mean against largest: over masters outside parallel regions, over all teams' threads inside.
    pub balance: Option<f64>,
    pub ipc: Option<f64>,
}

pub(crate) struct HotSpotFold {
    instructions_metric: Option<usize>,
    cycles_metric: Option<usize>,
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

    /// `None` if popmeter has not sampled the run.
    pub fn finish(&self, anchor: &Anchor, paths: &PathSums) -> Option<Vec<HotSpot>> {
        let describe = |cnode: usize| {
            let (time, samples) = (paths.at(PathQuantity::Useful, cnode), paths.at(PathQuantity::Samples, cnode));
            HotSpot {
                path: path_names(anchor, cnode),
                time,
                samples: samples as u64,
                error: ratio(time, samples.sqrt()).unwrap_or(0.0),
                balance: paths.distribution[cnode].balance,
                ipc: self.instructions_metric.and(ratio(self.instructions[cnode], self.cycles[cnode])),
            }
        };
        let sampled_time = |(cnode, time)| if paths.samples(cnode) == Some(0) { 0.0 } else { time };
        (paths.has(PathQuantity::Samples) || !convention::is_own(anchor))
            .then(|| largest(paths.all(PathQuantity::Useful).enumerate().map(sampled_time)).map(describe).collect())
    }
}
