//! The last snapshot of a process that ends without writing a profile.
//!
//! It may be due in a signal handler, which has interrupted the program anywhere. So saving it takes none of the
//! program's locks: popmeter has its own heap, and calls little of the C library but system calls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use popmeter_primitives::{address_space, holds_lock, on_own_stack, signal_mask};
use popmeter_reduce::pieces::PiecePath;
use popmeter_reduce::{Ending, ReductionScope};

use crate::host::guard::guarded;
use crate::host::identity::{has_measured_process, is_forked_child, is_worker_of};
use crate::host::stderr::say;
use crate::lifecycle::snapshots::saving::{SOURCE, SnapshotSource, how_to_report, save};

/// How long a process that is ending waits for its snapshot. A file system that hangs must not keep a dying job alive.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The ways in which a process can end before its profile is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EarlyEnd {
    /// It calls `MPI_Abort`.
    Abort,
    /// It exits without `MPI_Finalize`, or without running its exit handlers.
    Exit,
    /// It calls `exec`. That may fail, and the process then goes on.
    Exec,
    /// It has got SIGTERM from the process `sender`.
    Terminated { sender: libc::pid_t },
}

/// Saves a last snapshot, and returns when that is done or cannot be. Safe in a signal handler, and in the child of a
/// `vfork`.
pub fn save_before(end: EarlyEnd) {
    // A thread holds a lock only if one of the program's signal handlers has interrupted popmeter.
    if has_measured_process() && !is_forked_child() && !holds_lock() {
        let save = || address_space::beyond_share(|| guarded(|| take_turn_and_save(end)));
        on_own_stack(|| signal_mask::blocking(signal_mask::ASYNCHRONOUS, save));
    }
}

/// Waits for any snapshot that another thread is saving. If that was not the last, it saves one.
fn take_turn_and_save(end: EarlyEnd) {
    let start = Instant::now();
    while start.elapsed() < TIMEOUT {
        if let Some(mut place) = SOURCE.try_lock() {
            let source = if end == EarlyEnd::Exec { *place } else { place.take() };
            return source.filter(|source| source.is_worth_saving()).map_or((), |source| save_and_tell(source, end));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn save_and_tell(source: &'static dyn SnapshotSource, end: EarlyEnd) {
    let path @ PiecePath { directory, rank, scope, .. } = source.snapshot_path();
    let is_alone = *scope == ReductionScope::Alone;
    let (ending, how) = match end {
        // This is how a pool shuts its workers down, and nothing that the user needs to hear of.
        EarlyEnd::Terminated { sender } if is_alone && is_worker_of(sender) => return path.clear(),
        EarlyEnd::Terminated { .. } => (Some(Ending::Terminated), "got SIGTERM"),
        EarlyEnd::Abort => (Some(Ending::Abort), "called MPI_Abort"),
        EarlyEnd::Exec => (Some(Ending::Exec), "is calling exec"),
        // Without MPI, any exit ends the run, and the piece covers all of it.
        EarlyEnd::Exit if is_alone => (None, "exits without running exit handlers, so it writes no profile"),
        EarlyEnd::Exit => (Some(Ending::Exit), "ended without MPI_Finalize"),
    };
    let saved = save(source, ending, Some(TIMEOUT));
    // A search of the `PATH` calls `exec` many times.
    static HAS_TOLD_OF_EXEC: AtomicBool = AtomicBool::new(false);
    if end == EarlyEnd::Exec && HAS_TOLD_OF_EXEC.swap(true, Ordering::Relaxed) {
        return;
    }
    let who = if is_alone { "the program".into() } else { format!("rank {rank}") };
    match saved {
        Ok(()) if path.size == 1 || end == EarlyEnd::Exec || path.is_first_to_ask() => {
            say(&format!("{who} {how}. {}", how_to_report(path)))
        }
        Err(why) if *rank == 0 => say(&format!("{who} {how}, and cannot save its piece in {directory:?}: {why}.")),
        _ => {}
    }
}
