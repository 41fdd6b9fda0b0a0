//! The table of MPI functions: the time, calls, bytes and message sizes of each, over all of its call paths.

use std::collections::BTreeMap;

use popmeter_cube::{Anchor, Cnode};
use popmeter_metrics::{Metric, Paradigm, SizeClass};
use serde::Serialize;

use super::waits::WaitFold;
use crate::input::call_tree::paradigm_of;
use crate::input::metrics::KnownMetrics;
use crate::numeric::total;
use crate::sections::path_sums::{PathQuantity, PathSums};

/// One MPI function, with its figures summed over all threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct MpiFunction {
    pub name: String,
    pub time: f64,
    /// The part of `time` that is in wait states, if those are known.
    pub waiting: Option<f64>,
    pub calls: u64,
    /// The bytes sent plus the bytes received, or those read and written.
    pub bytes: u64,
    /// The classes of size that have any messages, the smallest first. `None` if sizes were not recorded.
    pub sizes: Option<Vec<MessageSizes>>,
}

/// The number of messages of at least `from` bytes and fewer than `below`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct MessageSizes {
    pub from: u64,
    pub below: Option<u64>,
    pub messages: u64,
}

/// Sums the messages of each class of size by MPI function. The other figures come from [`PathSums`].
pub(crate) struct MessageSizeFold {
    /// For each metric of the profile, the class that it counts.
    classes: Vec<Option<SizeClass>>,
    has_sizes: bool,
    /// For each cnode, the first region that has the name of its own. A merged profile may have several.
    region_of_cnode: Vec<usize>,
    by_region: BTreeMap<usize, [f64; SizeClass::COUNT]>,
}

impl MessageSizeFold {
    pub fn new(anchor: &Anchor, metrics: &KnownMetrics) -> Self {
        let mut first_named = BTreeMap::new();
        let region = |cnode: &Cnode| *first_named.entry(&anchor.regions[cnode.region].name).or_insert(cnode.region);
        Self {
            classes: metrics.classify(|metric| SizeClass::ALL.into_iter().find(|class| class.metric() == metric)),
            has_sizes: metrics.has(Metric::Messages),
            region_of_cnode: anchor.cnodes.iter().map(region).collect(),
            by_region: BTreeMap::new(),
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.classes[metric].is_some()
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64]) {
        if let Some(class) = self.classes[metric] {
            self.by_region.entry(self.region_of_cnode[cnode]).or_default()[class.index()] += total(values);
        }
    }

    /// All MPI functions that the focus has calls of or time in, the longest first.
    pub fn finish(&self, anchor: &Anchor, paths: &PathSums, waits: &WaitFold) -> Vec<MpiFunction> {
        let mut functions = BTreeMap::<usize, MpiFunction>::new();
        for (cnode, &region) in self.region_of_cnode.iter().enumerate() {
            let at = |quantity| paths.at(quantity, cnode);
            let is_mpi = at(PathQuantity::Mpi) > 0.0 || paradigm_of(&anchor.regions[region]) == Some(Paradigm::Mpi);
            // Score-P has an artificial region of MPI's paradigm, `PARALLEL`, around the whole program.
            let is_function = anchor.regions[region].role != "artificial" && anchor.regions[region].name != "PARALLEL";
            if is_mpi && is_function && at(PathQuantity::Mpi) + at(PathQuantity::Visits) > 0.0 {
                let function = functions.entry(region).or_default();
                function.time += at(PathQuantity::Mpi);
                function.waiting = waits.has_waits().then(|| function.waiting.unwrap_or(0.0) + waits.waiting[cnode]);
                function.calls = function.calls.saturating_add(at(PathQuantity::Visits) as u64);
                let bytes = at(PathQuantity::Bytes) + at(PathQuantity::FileBytes);
                function.bytes = function.bytes.saturating_add(bytes as u64);
            }
        }
        let complete = |(region, function): (usize, MpiFunction)| {
            let counts = self.by_region.get(&region).copied().unwrap_or_default();
            let used = SizeClass::ALL.into_iter().zip(counts).filter(|&(_, messages)| messages > 0.0);
            let sizes = used.map(|(class, messages)| MessageSizes {
                from: class.lower(),
                below: class.upper(),
                messages: messages as u64,
            });
            MpiFunction {
                name: anchor.regions[region].name.clone(),
                sizes: self.has_sizes.then(|| sizes.collect()),
                ..function
            }
        };
        let mut functions = Vec::from_iter(functions.into_iter().map(complete));
        functions.sort_by(|a, b| b.time.total_cmp(&a.time));
        functions
    }
}
