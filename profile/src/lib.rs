//! The recorder: what each thread did, by call path.
//!
//! At any instant a thread is either inside one measured call or computing between two. The hot path stores clock
//! ticks and counts in the thread's own memory; names and units wait for the end, when a [`popmeter_recording::Recording`] is taken.

mod account;
mod closing;
mod contention;
pub mod entry;
mod files;
mod functions;
mod ledger;
mod locator;
mod log;
mod meter;
mod observation;
mod recorder;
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
pub use locator::Site;
pub use popmeter_arch::entry_point;
pub use recorder::{Options, Recorder};
pub use regions::{Opened, STOPPED};
pub use team::Team;
pub use thread::{Thread, Visit};
pub use tls::{enter, enter_and, enter_call, hold_samples, leave, leave_and, sample, with_known_thread, with_thread};
