//! The results of the replay that are no values of metrics. They travel to rank 0 with the definitions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use popmeter_metrics::WaitState;
use popmeter_replay::{ReplaySummary, WORST_KEPT};
use serde::{Deserialize, Serialize};

use crate::paths::tree::PathId;

#[derive(Clone, Serialize, Deserialize)]
pub struct ReplayOverview {
    /// The figures of the whole job, which all ranks have alike.
    pub summary: ReplaySummary,
    /// How long the replay has taken. After merging, this is the time on the lowest rank.
    pub seconds: f64,
    /// By how many nanoseconds the clock of any of the merged ranks may differ from rank 0's.
    pub clock_uncertainty: u64,
    /// The longest instances of each wait state, longest first.
    pub longest_waits: BTreeMap<WaitState, Vec<LongWait>>,
}

/// One instance of a wait state.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LongWait {
    pub nanos: u64,
    /// When the waiting began, in nanoseconds from the start of the measured window.
    pub start: u64,
    pub rank: u32,
    pub thread: u32,
    /// The rank that was waited for.
    pub partner: u32,
    pub path: PathId,
}

impl ReplayOverview {
    /// Follows a merge of call trees, after which the path `p` has the id `new_ids[p]`.
    pub fn renumber_paths(&mut self, new_ids: &[PathId]) {
        for wait in self.longest_waits.values_mut().flatten() {
            wait.path = new_ids[wait.path as usize];
        }
    }

    /// Adds the overview of other ranks, whose paths must have been renumbered already.
    pub fn merge(&mut self, other: Self) {
        self.clock_uncertainty = self.clock_uncertainty.max(other.clock_uncertainty);
        for (state, waits) in other.longest_waits {
            let longest = self.longest_waits.entry(state).or_default();
            longest.extend(waits);
            longest.sort_by_key(|wait| Reverse(wait.nanos));
            longest.truncate(WORST_KEPT);
        }
    }
}
