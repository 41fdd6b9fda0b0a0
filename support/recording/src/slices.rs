//! When in the run a thread spent its time. The run is cut into time slices of equal width.

use popmeter_metrics::TimeClass;
use serde::{Deserialize, Serialize};

/// The most time slices that a run has. Their width doubles whenever the run outgrows them.
pub const SLICES: usize = 64;

/// An amount of time of one class that a thread spent somewhere within an interval, which is usually one time slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SliceTime {
    pub class: TimeClass,
    /// The start of the interval, in nanoseconds from the start of the measured window.
    pub start: u64,
    /// The end of the interval, on the same scale as `start`.
    pub end: u64,
    /// The nanoseconds of the interval that belong to `class`.
    pub nanos: u64,
}

impl SliceTime {
    /// A span whose interval belongs to `class` entirely.
    pub fn whole(class: TimeClass, start: u64, end: u64) -> Self {
        Self { class, start, end, nanos: end.saturating_sub(start) }
    }
}
