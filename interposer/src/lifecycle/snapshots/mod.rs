//! Saves a snapshot of this rank's results from time to time, and when the process is about to end early. Messages and
//! the manual call such a file a *piece*.
//!
//! `saving` writes one. `periodic` has the thread that does so while the program runs, and `last` does so when it ends.

mod last;
mod periodic;
mod saving;

use std::time::Duration;

pub use last::{EarlyEnd, save_before};
pub use periodic::{has_thread, start_thread_if_due, stop_with_this_thread, without_thread};
pub use saving::{SnapshotSource, after_fork, before_fork, how_to_report, save_final, set_final_results};

use crate::host::identity::is_forked_child;
use crate::signals::termination;

/// Takes snapshots of `source` from now on: at an early end, and once in each `period` if that is given. `is_sampled`
/// says whether the calling thread takes samples.
pub fn start(source: &'static dyn SnapshotSource, period: Option<Duration>, is_sampled: bool) {
    *saving::SOURCE.lock() = Some(source);
    termination::watch(|sender| save_before(EarlyEnd::Terminated { sender }));
    periodic::start(source, period, is_sampled);
}

/// Takes no more snapshots, and returns whether one may be on disk.
pub fn stop() -> bool {
    if is_forked_child() {
        return false;
    }
    termination::unwatch();
    periodic::stop();
    *saving::SOURCE.lock() = None;
    saving::has_saved()
}
