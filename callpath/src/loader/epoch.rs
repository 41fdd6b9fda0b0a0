//! The counters through which threads learn, without a lock, that the set of loaded modules may have changed.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::generation::invalidate_hits;

/// Increases at the start and at the end of each `dlclose`.
pub(super) static EPOCH: AtomicU64 = AtomicU64::new(0);
/// The number of calls of `dlclose` that are in progress.
pub(super) static CLOSING: AtomicU64 = AtomicU64::new(0);

pub(crate) fn is_unloading() -> bool {
    CLOSING.load(Ordering::SeqCst) > 0
}

/// Makes each thread take the slow path in its next measured call, where it asks the loader what has changed. This
/// function is async-signal-safe.
pub(super) fn advance() {
    EPOCH.fetch_add(1, Ordering::SeqCst);
    invalidate_hits();
}
