//! One rank's part of the profile, before its call tree is unified with those of the other ranks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use popmeter_pop::LineTable;
use popmeter_recording::NodeId;
use serde::{Deserialize, Serialize};

use super::thread_places::ThreadPlaces;
use crate::metric_id::MetricId;
use crate::paths::tree::{NamedCallTree, PathId};

/// The index of the master thread among the threads of a rank.
pub const MASTER: u32 = 0;

/// A value in nanoseconds, bytes or occurrences. It is exclusive: it has not been added to the metric's ancestors yet.
#[derive(Clone, Copy)]
pub struct AttributedValue {
    pub metric: MetricId,
    pub path: PathId,
    pub thread: u32,
    pub value: u64,
}

/// How many calls have a call path with a marker in place of some frames, for each kind of marker.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct IncompletePaths {
    pub unknown_callers: u64,
    pub omitted_frames: u64,
    pub pooled: u64,
}

#[derive(Clone)]
pub struct RankProfile {
    pub tree: NamedCallTree,
    /// These are in no order. Several may have the same metric, path and thread, and then add up.
    pub values: Vec<AttributedValue>,
    /// How the samples have divided computation among call paths, so that the replay's findings can be divided alike.
    ///
    /// The key is a thread, and the path that the computation would have without samples. The value has the nanoseconds
    /// that went to each call path.
    pub computation_parts: HashMap<(u32, PathId), BTreeMap<PathId, u64>>,
    /// For each thread and each of its calls, the times among which the computation after that call is divided.
    pub computation_after: HashMap<(u32, NodeId), Vec<AttributedValue>>,
    /// The number that each of its devices has on its host.
    pub devices: Vec<u32>,
    /// An upper bound of one standard deviation of the busy time of a device that ranks share. It is 0 if that is exact.
    pub shared_device_error_nanos: u64,
    /// For each call path, the nanoseconds that the master and its workers have worked there, without waiting. Only the
    /// replay fills this in, for the critical path's imbalance.
    pub work: BTreeMap<PathId, u64>,
    /// For each thread, the nanoseconds of its recorded computation in which it was blocked or spinning, if those do not
    /// count as useful.
    pub not_computing: BTreeMap<u32, u64>,
    /// For the master's call paths, the nanoseconds for which threads outside OpenMP have computed meanwhile.
    pub work_of_pool: BTreeMap<PathId, u64>,
    /// Where in the source the samples have fallen.
    pub lines: LineTable,
    /// The path of the call that started MPI, such as `MPI_Init`.
    pub init_call: Option<PathId>,
    pub incomplete_paths: IncompletePaths,
    /// The names of the instrumented functions that the recorder stopped measuring, as they were tiny and frequent.
    pub muted_functions: BTreeSet<String>,
    /// Where the threads were last seen. This is empty unless the run was cut short.
    pub last_seen: ThreadPlaces,
}

impl RankProfile {
    pub(super) fn new() -> Self {
        Self {
            // The root gets its name when the tree is merged into the rank's definitions.
            tree: NamedCallTree::new(""),
            values: Vec::new(),
            computation_parts: HashMap::new(),
            computation_after: HashMap::new(),
            devices: Vec::new(),
            shared_device_error_nanos: 0,
            work: BTreeMap::new(),
            not_computing: BTreeMap::new(),
            work_of_pool: BTreeMap::new(),
            lines: LineTable::default(),
            init_call: None,
            incomplete_paths: IncompletePaths::default(),
            muted_functions: BTreeSet::new(),
            last_seen: ThreadPlaces::default(),
        }
    }

    /// Adds a value, unless it is zero.
    pub fn add(&mut self, metric: impl Into<MetricId>, path: PathId, thread: u32, value: u64) {
        if value > 0 {
            self.values.push(AttributedValue { metric: metric.into(), path, thread, value });
        }
    }

    /// Adds to [`Self::work`], unless `nanos` is zero.
    pub fn add_work(&mut self, path: PathId, nanos: u64) {
        if nanos > 0 {
            *self.work.entry(path).or_default() += nanos;
        }
    }
}
