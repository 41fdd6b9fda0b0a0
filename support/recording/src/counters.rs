//! The counts of hardware and software events, such as instructions and cycles.

use serde::{Deserialize, Serialize};

use crate::NodeId;

/// The most events that are counted in one run.
pub const MAX_EVENTS: usize = 12;

/// An event that is counted, by the unique name and the title of its metric.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    pub metric: String,
    pub title: String,
}

/// A count, and the time in which it came about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub count: u64,
    pub nanos: u64,
}

impl Rate {
    /// The count that goes with another length of time.
    pub fn over(self, nanos: u64) -> Option<u64> {
        (u128::from(self.count) * u128::from(nanos)).checked_div(self.nanos.into())?.try_into().ok()
    }

    pub fn add(&mut self, other: Self) {
        (self.count, self.nanos) = (self.count.saturating_add(other.count), self.nanos + other.nanos);
    }
}

/// What counters have shown of the computation after one call path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counted {
    pub after: NodeId,
    /// The computation that the counts stand for, and the part of that for which they were read.
    pub nanos: u64,
    pub read: u64,
    /// By event. `None` for one that never had a counter here.
    pub counts: Vec<Option<u64>>,
}
