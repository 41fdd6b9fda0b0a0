//! The counts of hardware and software events, such as instructions and cycles.

use serde::{Deserialize, Serialize};

use crate::NodeId;

/// The most events that are counted in one run.
pub const MAX_EVENTS: usize = 12;

/// A hardware or software event that is counted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    /// The unique name of the event's metric in the profile, such as `PAPI_TOT_INS`.
    pub metric: String,
    /// The name that reports show, such as "instructions".
    pub title: String,
}

/// A number of events, and the time in which they were counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventRate {
    pub count: u64,
    /// The time in nanoseconds. Inside the recorder it is still in clock ticks.
    pub nanos: u64,
}

impl EventRate {
    /// The count that this rate gives in a time of `nanos`. Returns `None` if the rate has no time, or on overflow.
    pub fn over(self, nanos: u64) -> Option<u64> {
        (u128::from(self.count) * u128::from(nanos)).checked_div(self.nanos.into())?.try_into().ok()
    }

    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.nanos += other.nanos;
    }
}

/// One thread's event counts in all the computation that follows one call path.
///
/// Reading the counters around every short interval would cost too much. So the recorder reads them for a random part
/// of the intervals, and scales the counts up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IntervalCounts {
    /// The call path that the thread had left last.
    pub after: NodeId,
    /// The nanoseconds of computation that `counts` stand for.
    pub nanos: u64,
    /// The nanoseconds of that computation for which the counters were really read.
    pub read: u64,
    /// The scaled count of each of [`Recording::counters`](crate::Recording::counters). It is `None` for an event that
    /// multiplexing never gave a counter here.
    pub counts: Vec<Option<u64>>,
}
