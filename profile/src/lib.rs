//! The recorder: what each thread did, by call path.
//!
//! At any instant a thread is either inside one measured call or computing between two. The hot path stores clock
//! ticks and counts in the thread's own memory; names and units wait for the end, when a [`Recording`] is taken.

mod closing;
mod contention;
mod count;
pub mod entry;
mod ledger;
mod locator;
mod log;
mod observation;
mod operation;
mod recorder;
mod recording;
mod regions;
mod shared;
mod team;
#[cfg(test)]
mod team_tests;
mod thread;
mod tls;
mod tree;

pub use contention::{note_acquisition, note_release};
pub use count::{Count, Counts};
pub use ledger::Tally;
pub use locator::Site;
pub use operation::{Class, Operation};
pub use recorder::{Options, Recorder};
pub use recording::{CallTotals, Computation, Doubts, Recording, Role, Sample, ThreadRecording};
pub use regions::STOPPED;
pub use team::Team;
pub use thread::{Thread, Visit};
pub use tls::{enter, hold_samples, leave, leave_and, sample, with_thread};
pub use tree::{Frame, MAX_DEPTH, MAX_REPEATS, Marker, Node, NodeId, ROOT};
