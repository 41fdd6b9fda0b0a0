//! The call paths that compute most, as far as samples show.

use popmeter_cube::{Anchor, Row};
use serde::Serialize;

use crate::convention::{HELPER_THREAD, SAMPLES_METRIC, attribute, counter};
use crate::efficiency::{max, ratio};
use crate::fold::names;
use crate::waits::largest;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HotSpot {
    pub path: Vec<String>,
    /// Without what it calls.
    pub time: f64,
    pub samples: u64,
    /// One standard deviation of `time`, from the number of samples.
    pub error: f64,
    /// Mean against largest: over masters outside parallel regions, over all teams' threads inside.
    pub balance: Option<f64>,
    pub ipc: Option<f64>,
}

pub(crate) struct HotSpotFold {
    computation: Option<usize>,
    samples: Option<usize>,
    /// Instructions and cycles: their metrics, and their sums by cnode.
    counters: [Option<usize>; 2],
    counts: Vec<[f64; 2]>,
    /// By location: outside and inside parallel regions.
    is_peer: Vec<[bool; 2]>,
    /// Time, balance and samples.
    by_cnode: Vec<(f64, Option<f64>, f64)>,
}

impl HotSpotFold {
    pub fn new(anchor: &Anchor) -> Self {
        let is_peer =
            anchor.locations.iter().map(|thread| [thread.rank == 0, !thread.name.starts_with(HELPER_THREAD)]).collect();
        Self {
            computation: anchor.metric("comp"),
            samples: anchor.metric(SAMPLES_METRIC),
            counters: [counter::INSTRUCTIONS, counter::CYCLES]
                .map(|name| anchor.metric(name).filter(|_| !anchor.attributes.contains_key(attribute::COUNTS_BY_TIME))),
            counts: vec![[0.0; 2]; anchor.cnodes.len()],
            is_peer,
            by_cnode: vec![(0.0, None, 0.0); anchor.cnodes.len()],
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.samples.is_some()
            && [[self.computation, self.samples], self.counters].as_flattened().contains(&Some(metric))
    }

    pub fn add(&mut self, metric: usize, cnode: usize, row: &Row, in_region: bool) {
        let (time, balance, samples) = &mut self.by_cnode[cnode];
        if Some(metric) == self.samples {
            *samples = row.reals().sum();
        } else if let Some(counter) = self.counters.iter().position(|&counter| counter == Some(metric)) {
            self.counts[cnode][counter] = row.reals().sum();
        } else if Some(metric) == self.computation {
            let peers = || {
                row.reals()
                    .zip(&self.is_peer)
                    .filter(|(_, is_peer)| is_peer[usize::from(in_region)])
                    .map(|(time, _)| time)
            };
            *time = row.reals().sum();
            *balance = ratio(peers().sum(), max(peers()) * peers().count() as f64).map(|balance| balance.min(1.0));
        }
    }

    /// Also gives the number of all samples. `None` if the run was not sampled.
    pub fn finish(&self, anchor: &Anchor) -> Option<(Vec<HotSpot>, u64)> {
        self.samples?;
        let describe = |cnode: usize| {
            let (time, balance, samples) = self.by_cnode[cnode];
            let [instructions, cycles] = self.counts[cnode];
            let ipc = self.counters[0].and(ratio(instructions, cycles));
            HotSpot {
                path: names(anchor, cnode),
                time,
                samples: samples as u64,
                error: time / samples.sqrt(),
                balance,
                ipc,
            }
        };
        let sampled = self.by_cnode.iter().map(|&(time, _, samples)| if samples > 0.0 { time } else { 0.0 });
        Some((
            largest(sampled).map(describe).collect(),
            self.by_cnode.iter().map(|&(.., samples)| samples as u64).sum(),
        ))
    }
}
