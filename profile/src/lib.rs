//! The recorder: what each thread did, by call path.
//!
//! At any instant a thread is either inside one measured call or computing between two. The hot path stores clock
//! ticks and counts in the thread's own memory; names and units wait for the end, when a [`Recording`] is taken.

mod account;
mod closing;
mod contention;
mod count;
pub mod entry;
mod files;
mod functions;
mod ledger;
mod locator;
mod log;
mod meter;
mod observation;
mod operation;
mod recorder;
mod recording;
mod regions;
mod shared;
mod slices;
mod team;
#[cfg(test)]
mod team_tests;
mod thread;
mod tls;
mod tree;

pub use account::Tally;
pub use contention::{note_acquisition, note_release};
pub use count::{Count, Counts};
pub use locator::Site;
pub use operation::{Class, Operation};
pub use popmeter_arch::entry_point;
pub use popmeter_counters::{Counter, MAX_EVENTS};
pub use recorder::{Options, Recorder};
pub use recording::{
    CallTotals, Computation, Counted, Doubts, LastSeen, Rate, Recording, Role, Sample, ThreadRecording,
};
pub use regions::{Opened, STOPPED};
pub use slices::{SLICES, Span, TimeClass};
pub use team::Team;
pub use thread::{Thread, Visit};
pub use tls::{enter, enter_and, enter_call, hold_samples, leave, leave_and, sample, with_known_thread, with_thread};
pub use tree::{Frame, MAX_DEPTH, MAX_REPEATS, Marker, Node, NodeId, ROOT};
