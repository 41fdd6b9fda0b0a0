//! Lock contention: the time from asking for a lock until its holder releases it.
//!
//! Holders leave the time of their release in a hash table of fixed size, since a program may have millions of locks.
//! If two locks that are in use at once share a record, some of their waiting goes unseen.
//!
//! An untimed call leaves no time there. So once any thread has throttled a lock, an acquisition counts as contention if it
//! takes longer than a free lock would.

use std::sync::atomic::Ordering;

use popmeter_metrics::Count;

use crate::single_writer::RelaxedU64;
use crate::thread::state::{ThreadCore, Visit};
use crate::throttle::state::HAS_UNTIMED_LOCKS;

/// Acquiring a free lock takes fewer nanoseconds than this, even if another core has its cache line.
const LONGEST_UNCONTENDED: u64 = 250;
/// Untimed acquisitions get the share of contention of about this many timed ones before them.
const REMEMBERED: u32 = 32;
/// In that share, an acquisition counts with at most this many nanoseconds, since it may have met an interrupt.
const LONGEST_WEIGHED: u64 = 2000;

/// Stands for the time of release while the lock is held. A runtime may report a release only after the next thread has
/// got the lock, and then all of that thread's wait counts as contention.
const HELD: u64 = u64::MAX;

/// The latest acquisition of any lock that hashes to this record.
#[repr(align(64))]
struct LockRecord {
    /// The lock's identifier, which is usually its address.
    lock: RelaxedU64,
    /// The own location of the thread that has acquired it.
    holder: RelaxedU64,
    /// The tick of its release, or [`HELD`].
    released: RelaxedU64,
}

static LOCK_RECORDS: [LockRecord; 1024] =
    [const { LockRecord { lock: RelaxedU64::ZERO, holder: RelaxedU64::ZERO, released: RelaxedU64::ZERO } }; 1024];

fn record(lock: u64) -> &'static LockRecord {
    // This is Fibonacci hashing. The top 10 bits of the product are the index.
    &LOCK_RECORDS[(lock.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize]
}

/// Leaves `visit`, in which the thread has acquired `lock`, and counts how long it waited for another thread to release
/// that.
pub fn note_acquisition(thread: &mut ThreadCore, visit: Visit, lock: u64) {
    let record = record(lock);
    let asked = thread.entered();
    let holder = u64::from(thread.location);
    thread.leave(visit);
    if !needs_releases() {
        let ticks = thread.entered().saturating_sub(asked);
        let is_contended = ticks > thread.recorder.ticks(LONGEST_UNCONTENDED);
        let weight = ticks.min(thread.recorder.ticks(LONGEST_WEIGHED)) as u32;
        let [contended, all] = visit.path.acquisitions.get().map(|sum| sum - sum / REMEMBERED);
        visit.path.acquisitions.set([contended + if is_contended { weight } else { 0 }, all + weight]);
        return visit.metrics().add(Count::Waiting, if is_contended { ticks } else { 0 });
    }
    if record.lock.get() == lock && record.holder.get() != holder {
        visit.metrics().add(Count::Waiting, record.released.get().min(thread.entered()).saturating_sub(asked));
    }
    record.lock.set(lock);
    record.holder.set(holder);
    record.released.set(HELD);
}

/// Whether [`note_release`] is of any use.
#[inline(always)]
pub fn needs_releases() -> bool {
    !HAS_UNTIMED_LOCKS.load(Ordering::Relaxed)
}

/// Notes that the thread releases `lock` now.
pub fn note_release(thread: &ThreadCore, lock: u64) {
    let record = record(lock);
    if record.lock.get() == lock && record.holder.get() == u64::from(thread.location) {
        record.released.set(thread.now());
    }
}
