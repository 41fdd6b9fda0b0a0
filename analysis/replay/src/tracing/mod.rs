//! Keeps a trace after the replay: the whole log if that fits, and otherwise windows of it.
//!
//! `selection` decides what to keep. `records` turns a log into the records of the trace's format, and `writer` takes those up
//! the tree of ranks to rank 0, which has the file.

mod records;
mod selection;
mod writer;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use popmeter_eventlog::{RecordedLog, SamplePoints};
use popmeter_metrics::WaitState;
use popmeter_trace::WindowDescription;

pub use self::writer::TraceWriter;
use crate::model::context::ReplayContext;
use crate::model::findings::WaitInstance;

/// A rank's log after the replay, with what the ranks have agreed on in that.
pub struct ReplayedLog {
    pub(crate) log: RecordedLog,
    pub(crate) context: ReplayContext,
    /// The earliest start of any rank.
    pub job_start: u64,
    /// The sample points that all ranks have kept, the time in which they lie, and at how many the clocks can be trusted.
    pub(crate) points: SamplePoints,
    pub(crate) system_time: Range<u64>,
    pub(crate) usable_points: usize,
    /// The size of the longest log, if all logs are whole.
    pub(crate) whole_log_bytes: Option<u64>,
    /// The largest of all ranks.
    pub clock_uncertainty: u64,
    pub(crate) longest_waits: BTreeMap<WaitState, Vec<WaitInstance>>,
}

/// What a trace may take, if it need not have all that was logged.
#[derive(Clone, Copy)]
pub struct TraceLimits<'a> {
    /// The bytes for each rank's records. All ranks must give the same number.
    pub bytes: u64,
    /// Whether the time for it has run out. The fewest windows that allow an estimate are kept all the same.
    pub is_late: &'a dyn Fn() -> bool,
}

/// The calls of one node on one location.
#[derive(Clone, Copy, Default)]
pub struct TracedCalls {
    pub count: f64,
    pub nanos: f64,
}

/// What has been written for one rank.
#[derive(Default)]
pub struct TracedRank {
    pub windows: Vec<WindowDescription>,
    /// By location and node, the logged calls of the whole run. For windows, these are estimates.
    pub calls: HashMap<(u32, u32), TracedCalls>,
    /// When the rank's measurement began.
    pub start: u64,
}
