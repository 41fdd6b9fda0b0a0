//! What a rank brings to the replay.

use std::time::Duration;

use popmeter_eventlog::Log;

use super::activity::Activity;
use super::call::{CallKind, FailedPolls};
use super::hash::ReplayMap;
use crate::clocks::Timebase;

/// Trades memory against speed and exactness. Only tests and benchmarks depart from the default.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A chunk of the forward pass ends when the busiest rank has taken this many steps. A typical call is three steps:
    /// entering it, starting an operation, and leaving it.
    pub chunk_steps: usize,
    /// How many segments from earlier chunks each location's timeline keeps exactly. Older ones are summed up.
    pub exact_segments: usize,
    /// The replay's working data gets at least this many bytes of memory, even if the log has used up the budget.
    pub spare_memory: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { chunk_steps: 2048, exact_segments: 2048, spare_memory: 4 << 20 }
    }
}

/// One rank's log, and what it takes to interpret that. Times are nanoseconds on the job's clock.
pub struct ReplayInput<'a> {
    pub log: Log,
    /// Converts the log's ticks to the job's clock.
    pub timebase: Timebase,
    /// The start of the measurement window.
    pub start: u64,
    /// When the master entered the closing call, normally `MPI_Finalize`. That call is not in the log.
    pub end: u64,
    /// The node of the closing call.
    pub last_node: u32,
    /// The failed polls just before the closing call: the node of the last one, and the nanoseconds in all of them.
    pub last_polls: (u32, u64),
    /// The kind of each node of the call tree.
    pub kinds: Vec<CallKind>,
    /// Returns an activity's identity: a number that is the same on all ranks for activities that count as one.
    pub identify: &'a mut dyn FnMut(Activity) -> u64,
    /// The recorder's id of each location, as the log has it: the master first, then its workers, then any others.
    pub location_ids: Vec<u32>,
    /// How many of the locations are the master's OpenMP workers.
    pub workers: u32,
    /// From this many bytes on, a standard send waits for its receive on the ideal network.
    pub rendezvous: u64,
    /// How long the replay may take. `None` means 10 s or 2% of the run, whichever is longer.
    pub time_limit: Option<Duration>,
    pub tuning: Tuning,
}

/// What stays the same throughout a replay on one rank. Fields without a comment are those of [`ReplayInput`].
pub(crate) struct ReplayContext {
    /// This rank, and the number of ranks in the job.
    pub rank: u32,
    pub ranks: u32,
    pub timebase: Timebase,
    pub start: u64,
    pub end: u64,
    /// The latest `end` of any rank.
    pub job_end: u64,
    pub last_node: u32,
    pub last_polls: FailedPolls,
    pub kinds: Vec<CallKind>,
    /// Maps the recorder's id of a location to its index, which is what the replay calls a location.
    pub locations_by_id: ReplayMap<u32, u32>,
    /// The number of this rank's locations.
    pub locations: usize,
    pub workers: u32,
    pub rendezvous: u64,
    pub tuning: Tuning,
}

impl ReplayContext {
    #[inline]
    pub fn kind(&self, node: u32) -> CallKind {
        self.kinds[node as usize]
    }

    /// Returns the location that has the recorder's id `id`. All unknown ids share one extra location after the last.
    pub fn location(&self, id: u32) -> u32 {
        self.locations_by_id.get(&id).copied().unwrap_or(self.locations as u32)
    }
}
