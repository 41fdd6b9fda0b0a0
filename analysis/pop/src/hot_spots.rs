//! The call paths that compute most, as far as samples or instrumentation show.

use popmeter_cube::Anchor;
use serde::Serialize;

use crate::convention::{self, attribute, counter};
use crate::efficiency::ratio;
use crate::fold::names;
use crate::path_sums::{PathSums, Sum};
use crate::sums::total;
use crate::waits::largest;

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
    /// Instructions and cycles: their metrics, and their sums by cnode.
    counters: [Option<usize>; 2],
    counts: Vec<[f64; 2]>,
}

impl HotSpotFold {
    pub fn new(anchor: &Anchor) -> Self {
        Self {
            counters: [counter::INSTRUCTIONS, counter::CYCLES]
                .map(|name| anchor.metric(name).filter(|_| !anchor.attributes.contains_key(attribute::COUNTS_BY_TIME))),
            counts: vec![[0.0; 2]; anchor.cnodes.len()],
        }
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64]) {
        if let Some(counter) = self.counters.iter().position(|&counter| counter == Some(metric)) {
            self.counts[cnode][counter] = total(values);
        }
    }

    /// `None` if popmeter has not sampled the run.
    pub fn finish(&self, anchor: &Anchor, paths: &PathSums) -> Option<Vec<HotSpot>> {
        let describe = |cnode: usize| {
            let (time, samples) = (paths.at(Sum::Useful, cnode), paths.at(Sum::Samples, cnode));
            let [instructions, cycles] = self.counts[cnode];
            HotSpot {
                path: names(anchor, cnode),
                time,
                samples: samples as u64,
                error: ratio(time, samples.sqrt()).unwrap_or(0.0),
                balance: paths.sharing[cnode].balance,
                ipc: self.counters[0].and(ratio(instructions, cycles)),
            }
        };
        let placed = |(cnode, time)| if paths.samples(cnode) == Some(0) { 0.0 } else { time };
        (paths.has(Sum::Samples) || !convention::is_own(anchor))
            .then(|| largest(paths.all(Sum::Useful).enumerate().map(placed)).map(describe).collect())
    }
}
