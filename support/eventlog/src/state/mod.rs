//! What a replay must know in order to start in the middle of a log.
//!
//! A [`LogState`] follows a process's events in the order of time, and knows at each point:
//!
//! - the communicators, with how many collective operations and messages each has carried (`communicators`, `tally`);
//! - the requests that are active (`requests`);
//! - the OpenMP teams that each thread is in (`threads`).
//!
//! Saving all of that wherever a window might start would take too much room. So each *section* of the log (see
//! `sampling`) gets an *undo record* (`undo`), with the earlier values of only those parts that its events use. The
//! records of a window's sections together give all that matters to that window, as it was when the window began.

mod communicators;
mod log_state;
mod requests;
mod tally;
mod threads;
mod undo;

pub use communicators::{GroupTally, SentTotals};
pub(crate) use log_state::LogState;
pub use tally::{MessageTally, NEIGHBOUR_TAG, WIN_COMPLETE_TAG, WIN_POST_TAG, tag_group};
