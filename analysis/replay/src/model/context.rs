//! What the passes know of the stretch of the run that they replay, which is either all of it or one window.

use std::ops::Range;

use super::call::{CallKind, FailedPolls};
use super::hash::{MatchKey, ReplayMap};
use super::input::Tuning;
use super::timebase::Timebase;

/// What the matching must know of the messages that were under way when a window began.
#[derive(Clone, Default)]
pub struct MessagesUnderWay {
    /// For channels to this rank: how many more messages had been sent than received. The number is negative if the
    /// sender's window begins a little earlier than the receiver's.
    pub by_channel: ReplayMap<MatchKey, i64>,
    /// The groups of channels (see `tag_group`) for which those numbers are not known, with their sum.
    pub unknown_groups: ReplayMap<MatchKey, i64>,
}

/// What stays the same throughout the passes on one rank. Fields without a comment are those of `ReplayInput`.
#[derive(Clone)]
pub struct ReplayContext {
    /// This rank, and the number of ranks in the job.
    pub rank: u32,
    pub ranks: u32,
    pub timebase: Timebase,
    /// When the measurement began, and when this replay begins.
    pub run_start: u64,
    pub start: u64,
    pub end: u64,
    /// The time at which the replay ends on all ranks. For a whole run, that is the latest `end` of any rank.
    pub job_end: u64,
    /// Only what happens in this time goes into the results. A window is replayed with a margin on each side of it.
    pub counted: Range<u64>,
    /// Whether the run goes on after `job_end`. The calls that end there have then been cut short.
    pub is_cut: bool,
    pub under_way: MessagesUnderWay,
    pub last_node: u32,
    pub last_polls: FailedPolls,
    pub kinds: Vec<CallKind>,
    /// Maps the recorder's id of a location to its index, which is what the replay calls a location.
    pub locations_by_id: ReplayMap<u32, u32>,
    /// The recorder's id of the master's location.
    pub master_id: u32,
    /// The number of this rank's locations.
    pub locations: usize,
    pub workers: u32,
    pub rendezvous: u64,
    pub tuning: Tuning,
}

impl ReplayContext {
    /// A copy for the log of a window, whose times are on the job's clock already.
    pub fn for_window(&self) -> Self {
        Self { timebase: Timebase::through([0, 0], [1, 1]), ..self.clone() }
    }

    #[inline]
    pub fn kind(&self, node: u32) -> CallKind {
        self.kinds[node as usize]
    }

    /// Returns the location that has the recorder's id `id`. All unknown ids share one extra location after the last.
    pub fn location(&self, id: u32) -> u32 {
        self.locations_by_id.get(&id).copied().unwrap_or(self.locations as u32)
    }
}

/// The nanoseconds from `start` to `end` that lie in `counted`.
#[inline]
pub fn counted_nanos(counted: &Range<u64>, start: u64, end: u64) -> u64 {
    end.min(counted.end).saturating_sub(start.max(counted.start))
}

/// The share of the time from `start` to `end` that lies in `counted`. An instant counts either wholly or not at all.
#[inline]
pub fn counted_share(counted: &Range<u64>, start: u64, end: u64) -> f64 {
    if counted.start <= start && end < counted.end {
        return 1.0;
    }
    counted_nanos(counted, start, end) as f64 / (end - start).max(1) as f64
}
