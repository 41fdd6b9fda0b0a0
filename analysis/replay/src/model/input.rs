//! What a rank brings to the replay.

use std::time::Duration;

use popmeter_eventlog::RecordedLog;

use super::activity::Activity;
use super::call::CallKind;
use super::timebase::Timebase;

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
    /// In a job of at most this many ranks, one rank re-times the run and does the backward pass for all.
    pub hosted_ranks: u32,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { chunk_steps: 2048, exact_segments: 2048, spare_memory: 4 << 20, hosted_ranks: 8 }
    }
}

/// All the time that one location has spent in the MPI call at one node.
#[derive(Clone, Copy, Debug)]
pub struct CallTime {
    pub node: u32,
    pub location: u32,
    pub nanos: u64,
    /// The number of calls that have been logged, which leaves out polls that found nothing.
    pub calls: u64,
    /// A number that is the same for all calls of one MPI function.
    pub function: u64,
    pub is_in_parallel_region: bool,
}

/// One rank's log, and what it takes to interpret that. Times are nanoseconds on the job's clock.
pub struct ReplayInput<'a> {
    pub log: RecordedLog,
    /// Converts the log's ticks to the job's clock.
    pub timebase: Timebase,
    /// A number that is the same for the ranks that read the same clock.
    pub clock_domain: u64,
    /// The most nanoseconds by which that conversion was wrong at the start and at the end of the run.
    pub clock_uncertainty: u64,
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
    /// The time in each MPI call path, as the recorder has measured it. Estimates are shares of these.
    pub call_times: Vec<CallTime>,
    /// Returns an activity's identity: a number that is the same on all ranks for activities that count as one.
    pub identify: &'a mut dyn FnMut(Activity) -> u64,
    /// The recorder's id of each location, as the log has it: the master first, then its workers, then any others.
    pub location_ids: Vec<u32>,
    /// How many of the locations are the master's OpenMP workers.
    pub workers: u32,
    /// From this many bytes on, a standard send waits for its receive on the ideal network.
    pub rendezvous: u64,
    /// How long the replay may take. With `None`, it gets what is left of the time for the end of a run.
    pub time_limit: Option<Duration>,
    /// How much of that time the rest of the analysis takes.
    pub time_for_other_work: Duration,
    pub tuning: Tuning,
}
