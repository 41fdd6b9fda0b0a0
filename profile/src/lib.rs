//! The recorder: what each thread did, by call path.
//!
//! At any instant a thread is either inside one measured call or computing between two. The hot path stores clock
//! ticks and counts in the thread's own memory; names and units wait for the end, when a [`Recording`] is taken.

mod count;
mod ledger;
mod locator;
mod operation;
mod recorder;
mod recording;
mod shared;
mod thread;
mod tls;
mod tree;

pub use count::{Count, Counts};
pub use ledger::Tally;
pub use operation::{Class, Operation};
pub use recorder::{Options, Recorder};
pub use recording::{CallTotals, Computation, Doubts, Recording, ThreadRecording};
pub use thread::{Thread, Visit};
pub use tls::with_thread;
pub use tree::{Frame, MAX_DEPTH, MAX_REPEATS, Marker, Node, NodeId, ROOT};
