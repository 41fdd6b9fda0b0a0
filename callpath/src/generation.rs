//! The generation of the path caches: a counter whose increase invalidates every [`CacheHit`] that threads have kept.
//!
//! A thread whose kept hit fails leaves the fast path of a measured call, and the slow path then finds out what has
//! changed: a library was unloaded, a cache has moved in memory, or the measurement has stopped. So the fast path
//! checks one number for all of these.
//!
//! [`CacheHit`]: crate::CacheHit

use std::sync::atomic::{AtomicU64, Ordering};

/// All threads read the counter in every measured call, so it shares no cache line with data that is written.
#[repr(align(128))]
pub(crate) struct Generation(pub AtomicU64);
pub(crate) static GENERATION: Generation = Generation(AtomicU64::new(0));

/// Invalidates every [`CacheHit`](crate::CacheHit) found so far, on all threads. The caches keep their paths. This
/// function is async-signal-safe.
pub fn invalidate_hits() {
    GENERATION.0.fetch_add(1, Ordering::SeqCst);
}
