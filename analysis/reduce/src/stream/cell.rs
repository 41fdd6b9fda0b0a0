//! The unit of the stream: one value, and where in the profile it belongs.

use popmeter_metrics::{Metric, TimeClass};
use serde::{Deserialize, Serialize};

use crate::metric_id::MetricId;
use crate::paths::tree::CnodeId;

/// One value of the profile, in nanoseconds, bytes or occurrences. A value that is not sent is zero.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ProfileCell {
    pub position: CellPosition,
    pub value: u64,
}

// A rank holds all of its own cells at once, and a message's worth for each of its children.
const _: () = assert!(size_of::<ProfileCell>() == 24);
const _: () = assert!(popmeter_recording::SLICES <= u8::MAX as usize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CellPosition {
    /// One thread's value of a metric in a call path.
    Metric { metric: MetricId, cnode: CnodeId, rank: u32, thread: u32 },
    /// The time that all threads of one rank have worked in a call path. The profile does not store it. Rank 0 needs it
    /// to derive the critical path's imbalance, so it travels in that metric's row.
    Work { cnode: CnodeId },
    /// One thread's time of one class in one time slice.
    Slice { slice: u8, class: TimeClass, rank: u32, thread: u32 },
    /// One field of the line for `rank` and `partner` in the table of pairs. A line's fields are always all sent, even
    /// if they are zero, and follow each other in their order.
    Pair { rank: u32, partner: u32, field: PairField },
}

/// The columns of the table that says how much each rank has had to do with each other rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PairField {
    MessagesSent,
    BytesSent,
    NanosWaited,
}

/// The cells that rank 0 handles together. Keys compare in the order in which the rows are written to the profile.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowKey {
    /// The values of all locations for one metric and call path.
    Metric { metric: MetricId, cnode: CnodeId },
    /// The time of all locations in one time slice and class.
    Slice { slice: u8, class: TimeClass },
    /// One rank's lines in the table of pairs.
    Pairs { rank: u32 },
}

impl ProfileCell {
    pub fn row(&self) -> RowKey {
        match self.position {
            CellPosition::Metric { metric, cnode, .. } => RowKey::Metric { metric, cnode },
            CellPosition::Work { cnode } => RowKey::Metric { metric: Metric::CriticalPathImbalance.into(), cnode },
            CellPosition::Slice { slice, class, .. } => RowKey::Slice { slice, class },
            CellPosition::Pair { rank, .. } => RowKey::Pairs { rank },
        }
    }
}
