use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a profile keeps of its replay besides metrics. It is of the whole run, whatever the focus.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplayRecord {
    pub replay: ReplayStatistics,
    /// By metric.
    pub instances: BTreeMap<String, u64>,
    pub worst: BTreeMap<String, Vec<RecordedWait<usize>>>,
}

impl ReplayRecord {
    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("a record has only strings as keys")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplayStatistics {
    /// The share of the run, from its start, that was replayed.
    pub coverage: f64,
    pub seconds: f64,
    pub events: u64,
    pub log_bytes: u64,
    /// Of MPI in the covered part.
    pub serialisation: Option<f64>,
    pub transfer: Option<f64>,
    /// Only the end of a run shows this.
    pub unmatched: Option<u64>,
    pub left_out: u64,
    pub foreign: u64,
    pub ambiguous: u64,
    pub clock_violations: u64,
    pub clock_uncertainty: f64,
}

/// One wait. In a file, its path is the number of a cnode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedWait<P> {
    pub length: f64,
    /// From the start of the window.
    pub start: f64,
    pub rank: u32,
    pub thread: u32,
    /// The rank that it has waited for.
    pub partner: u32,
    pub path: P,
}
