//! Tests and probes that find nothing. They are not logged one by one, since a program may spin on them.

use popmeter_recording::NodeId;

/// The empty polls of one thread since its last logged call.
#[derive(Clone, Copy, Default)]
pub(crate) struct EmptyPolls {
    /// The call path of the last of them.
    pub node: NodeId,
    /// The time in all of them.
    pub ticks: u64,
}
