//! The call paths that compute most, as far as samples or instrumentation show.

use popmeter_cube::Anchor;
use serde::Serialize;

use super::counters::CACHE_LINE;
use super::instruction_mix::{DecodedByPath, InstructionMix};
use crate::convention::{self, attribute, counter};
use crate::input::call_tree::path_names;
use crate::numeric::{largest, ratio, total};
use crate::sections::path_sums::{PathQuantity, PathSums};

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
    /// Its floating-point operations, and the bytes of its last-level cache misses, if the counters were read for it.
    pub flops: Option<f64>,
    pub memory_bytes: Option<f64>,
    /// Of its sampled time in floating-point arithmetic, the share in vector instructions.
    pub vector_share: Option<f64>,
    pub mix: Option<InstructionMix>,
}

/// Collects the counts that hot spots need. Their times come from [`PathSums`].
pub(crate) struct HotSpotFold {
    instructions: CountByPath,
    cycles: CountByPath,
    flops: CountByPath,
    memory_bytes: CountByPath,
}

/// A weighted sum of events for each cnode, over all locations.
struct CountByPath {
    /// The index of each event's metric in the profile, with its weight. Empty if the counts are missing or unusable.
    metrics: Vec<(usize, f64)>,
    sums: Vec<f64>,
}

impl CountByPath {
    /// `None` if the profile lacks one of the `events`.
    fn new(anchor: &Anchor, events: &[(&str, f64)]) -> Option<Self> {
        let metrics =
            events.iter().map(|&(name, weight)| Some((anchor.metric(name)?, weight))).collect::<Option<_>>()?;
        // Counts that were spread over functions by their time would show rates that were not measured for them.
        let is_usable = !anchor.attributes.contains_key(attribute::COUNTS_BY_TIME);
        is_usable.then(|| Self { metrics, sums: vec![0.0; anchor.cnodes.len()] })
    }

    fn at(&self, cnode: usize) -> Option<f64> {
        self.sums.get(cnode).copied()
    }
}

impl HotSpotFold {
    pub fn new(anchor: &Anchor) -> Self {
        let of = |events: &[_]| CountByPath::new(anchor, events);
        let by_width = counter::ARITHMETIC.map(|(name, width)| (name, f64::from(width)));
        let [instructions, cycles, flops, memory_bytes] = [
            of(&[(counter::INSTRUCTIONS, 1.0)]),
            of(&[(counter::CYCLES, 1.0)]),
            of(&by_width).or_else(|| of(&[(counter::FLOPS, 1.0)])),
            of(&[(counter::CACHE_MISSES, CACHE_LINE)]),
        ]
        .map(|count| count.unwrap_or(CountByPath { metrics: Vec::new(), sums: Vec::new() }));
        Self { instructions, cycles, flops, memory_bytes }
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64]) {
        for count in [&mut self.instructions, &mut self.cycles, &mut self.flops, &mut self.memory_bytes] {
            if let Some(&(_, weight)) = count.metrics.iter().find(|&&(index, _)| index == metric) {
                count.sums[cnode] += weight * total(values);
            }
        }
    }

    /// A cnode's instructions per cycle, if the counters were read for it.
    pub fn ipc(&self, cnode: usize) -> Option<f64> {
        ratio(self.instructions.at(cnode)?, self.cycles.at(cnode)?)
    }

    /// The hot spots, the largest first. `None` for a run that popmeter has measured without sampling.
    pub fn finish(&self, anchor: &Anchor, paths: &PathSums, decoded: &DecodedByPath) -> Option<Vec<HotSpot>> {
        let describe = |cnode: usize| {
            let (time, samples) = (paths.at(PathQuantity::Useful, cnode), paths.at(PathQuantity::Samples, cnode));
            let mix = decoded.mix(&[cnode]);
            HotSpot {
                path: path_names(anchor, cnode),
                time,
                samples: samples as u64,
                error: ratio(time, samples.sqrt()).unwrap_or(0.0),
                balance: paths.balance[cnode],
                ipc: self.ipc(cnode),
                flops: self.flops.at(cnode),
                memory_bytes: self.memory_bytes.at(cnode),
                vector_share: mix.and_then(|mix| mix.vector_share()),
                mix,
            }
        };
        // In a sampled run, time at a call path without samples is not known to have been computed there.
        let sampled_time = |(cnode, time)| if paths.samples(cnode) == Some(0) { 0.0 } else { time };
        (paths.has(PathQuantity::Samples) || !convention::is_own(anchor))
            .then(|| largest(paths.all(PathQuantity::Useful).enumerate().map(sampled_time)).map(describe).collect())
    }
}
