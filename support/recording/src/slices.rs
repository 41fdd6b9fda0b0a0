//! When in the run a thread spent its time. The run is cut into time slices of equal width.

use popmeter_metrics::TimeClass;
use serde::{Deserialize, Serialize};

/// The most time slices that a run has. Their width doubles whenever the run outgrows them.
pub const SLICES: usize = 64;

/// Time of one class that lies somewhere between two moments. All are nanoseconds, from the start of the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub class: TimeClass,
    pub start: u64,
    pub end: u64,
    pub nanos: u64,
}

impl Span {
    pub fn whole(class: TimeClass, start: u64, end: u64) -> Self {
        Self { class, start, end, nanos: end.saturating_sub(start) }
    }
}
