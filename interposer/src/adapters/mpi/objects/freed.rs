//! What happens to the records of a communicator or a window when it is freed.
//!
//! Where threads call MPI at once, one may free the object while another is in a call on it. That call is counted after
//! it has returned, when the handle means nothing to MPI any more. So the records stay for a while ([`RecentlyFreed`]),
//! and MPI is asked only while the object is sure to exist ([`Lifetime`]). None of this costs the call itself anything.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use popmeter_primitives::keeping_errno;

use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::objects::handle_map::{HandleMap, ObjectToken};

/// How many freed objects keep their records.
const KEPT: usize = 256;

/// The freed objects that are still in one map. A new object with the same handle displaces one at once.
pub struct RecentlyFreed<V: 'static> {
    /// A ring, and the index of its oldest entry.
    tokens: Mutex<([Option<ObjectToken<V>>; KEPT], usize)>,
}

impl<V: Default> RecentlyFreed<V> {
    pub const fn new() -> Self {
        Self { tokens: Mutex::new(([const { None }; KEPT], 0)) }
    }

    /// Removes a freed object from `map`: at once, or later if another thread may be in a call on it.
    pub fn retire(&self, mpi: &MpiLibrary, map: &HandleMap<V>, mut token: Option<ObjectToken<V>>) {
        if token.is_some() && mpi.concurrent.load(Ordering::Relaxed) {
            keeping_errno(|| {
                let (ring, oldest) = &mut *self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
                std::mem::swap(&mut ring[*oldest], &mut token);
                *oldest = (*oldest + 1) % KEPT;
            });
        }
        map.remove(token);
    }
}

/// Flag: the object is being freed, or has been.
const ENDED: usize = 1 << (usize::BITS - 1);

/// Keeps questions about an object and the call that frees it apart.
#[derive(Default)]
pub struct Lifetime {
    /// The number of threads that are asking MPI about the object, and [`ENDED`].
    askers: AtomicUsize,
    /// The thread that is in the call that frees it, or 0. The delete callbacks that run there may still use it.
    freeing_thread: AtomicUsize,
}

fn this_thread() -> usize {
    // SAFETY: the function takes no arguments, and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

impl Lifetime {
    /// Marks the object as existing.
    pub fn begin(&self) {
        self.askers.fetch_and(!ENDED, Ordering::AcqRel);
    }

    /// Runs `ask`, unless the object has been freed or another thread is freeing it.
    pub fn while_it_lasts<T>(&self, ask: impl FnOnce() -> T) -> Option<T> {
        struct Asker<'a>(&'a AtomicUsize);
        impl Drop for Asker<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::AcqRel);
            }
        }
        let has_ended = self.askers.fetch_add(1, Ordering::AcqRel) & ENDED != 0;
        let _asker = Asker(&self.askers);
        (!has_ended || self.freeing_thread.load(Ordering::Relaxed) == this_thread()).then(ask)
    }

    /// Waits for the questions that are being asked, which are short and local, and then runs `free`. That returns
    /// whether it has freed the object.
    pub fn end(&self, free: impl FnOnce() -> bool) {
        let had_ended = self.askers.fetch_or(ENDED, Ordering::AcqRel) & ENDED != 0;
        // Another tool may pass the call on to `PMPI_X`, or the program may free the object twice.
        if had_ended {
            free();
            return;
        }
        self.freeing_thread.store(this_thread(), Ordering::Relaxed);
        while self.askers.load(Ordering::Acquire) & !ENDED != 0 {
            std::thread::yield_now();
        }
        if !free() {
            self.begin();
        }
        // The record may be a new object's by now, which another thread may be freeing.
        self.freeing_thread.compare_exchange(this_thread(), 0, Ordering::Relaxed, Ordering::Relaxed).ok();
    }
}
