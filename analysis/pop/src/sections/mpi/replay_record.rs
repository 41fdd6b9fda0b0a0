//! The results of the replay that do not add up over call paths, and so are stored as JSON beside the profile's
//! metrics. Released profiles depend on the names of the fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a profile keeps of its replay besides metrics. It covers the whole run, whatever the focus of a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplayRecord {
    pub replay: ReplayStatistics,
    /// How often each wait state has occurred, by the name of its metric.
    pub instances: BTreeMap<String, u64>,
    /// If the wait states are estimates: one standard deviation of each one's seconds, by the name of its metric.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub errors: BTreeMap<String, f64>,
    /// The seconds of the whole run, if the replay has been sampled.
    pub runtime: Option<f64>,
    /// The longest instances of each wait state, by the name of its metric.
    pub worst: BTreeMap<String, Vec<RecordedWait<usize>>>,
}

impl ReplayRecord {
    /// If `time` is an estimate from windows, the most that its standard deviation can be. It must be a part of the time
    /// of so many `threads`, so that its share in any window is between 0 and 1.
    pub(crate) fn largest_error(&self, time: f64, threads: usize) -> Option<f64> {
        let whole = self.runtime? * threads as f64;
        Some((time * (whole - time).max(0.0) / self.replay.windows.max(1) as f64).sqrt())
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("a record has only strings as keys")
    }
}

/// How far the replay got, what it cost, and how much of the run it could not match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplayStatistics {
    /// The share of the run that was replayed. If that is less than 1 and the run was not `sampled`, the profile is from
    /// release 0.1.0, and its wait states cover only the start of the run.
    pub coverage: f64,
    /// Whether the replay's figures are estimates for the whole run from windows, and from how many.
    pub sampled: bool,
    pub windows: u64,
    /// One standard deviation of Transfer. It is 0 for an exact replay. In a report, it is that of the focus.
    pub error: f64,
    /// How long the replay took.
    pub seconds: f64,
    /// The number of events that were replayed.
    pub events: u64,
    /// The size of all ranks' event logs.
    pub log_bytes: u64,
    /// MPI's Serialisation, for the same part of the run as the wait states.
    pub serialisation: Option<f64>,
    /// MPI's Transfer, likewise.
    pub transfer: Option<f64>,
    /// The sends, receives and collective calls that lack their counterpart. `None` if only the start of the run was
    /// replayed, since the counterpart might have come later.
    pub unmatched: Option<u64>,
    /// The operations that were not analysed: the unmatched ones, all others of their channels or communicators, and
    /// receives that a wildcard receive may have got ahead of.
    pub left_out: u64,
    /// The operations with processes of another MPI world, or on communicators whose creation was not seen.
    pub foreign: u64,
    /// The operations that another thread's call on the same channel may have overtaken.
    pub ambiguous: u64,
    /// The operations that, by the ranks' clocks, ended before their counterpart began.
    pub clock_violations: u64,
    /// The most seconds by which a rank's clock may be off after synchronisation.
    pub clock_uncertainty: f64,
}

impl ReplayStatistics {
    /// Whether the wait states are those of the run's start alone, as release 0.1.0 has left them for a long run.
    pub fn covers_only_start(&self) -> bool {
        self.coverage < 1.0 && !self.sampled
    }
}

/// One instance of a wait state. `P` is its call path: the number of a cnode in a file, and the names of the regions in
/// a report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedWait<P> {
    /// The seconds of waiting.
    pub length: f64,
    /// When the wait began, in seconds from the start of the measured window.
    pub start: f64,
    pub rank: u32,
    /// The number of the waiting thread in its rank. The master is 0.
    pub thread: u32,
    /// The rank that was waited for.
    pub partner: u32,
    pub path: P,
}
