//! The lock for all code inside the measured program.
//!
//! It is the standard library's, which is a bare futex: it allocates nothing and never calls the loader. This wrapper
//! ignores poisoning, and counts the locks of each thread, so that a signal handler can tell whether it may take one.

use std::ffi::c_int;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{Ordering, compiler_fence};
use std::sync::{PoisonError, TryLockError};

use crate::errno::keeping_errno;
use crate::thread_status::status;

#[derive(Debug, Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

/// The fields are dropped in this order, so the lock is counted until it has been released.
pub struct MutexGuard<'a, T> {
    guard: std::sync::MutexGuard<'a, T>,
    _counted: CountedLock,
}

struct CountedLock;

impl CountedLock {
    fn new() -> Self {
        status().locks.set(status().locks.get() + 1);
        compiler_fence(Ordering::SeqCst);
        Self
    }
}

impl Drop for CountedLock {
    fn drop(&mut self) {
        let status = status();
        compiler_fence(Ordering::SeqCst);
        status.locks.set(status.locks.get() - 1);
        compiler_fence(Ordering::SeqCst);
        if status.locks.get() == 0 && status.deferred_signal.get() != 0 {
            // SAFETY: `raise` takes no pointer.
            keeping_errno(|| unsafe { libc::raise(status.deferred_signal.take()) });
        }
    }
}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    /// Waits for the lock. That may change `errno`.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let _counted = CountedLock::new();
        MutexGuard { guard: self.0.lock().unwrap_or_else(PoisonError::into_inner), _counted }
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let _counted = CountedLock::new();
        let guard = match self.0.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        Some(MutexGuard { guard, _counted })
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

/// Whether the calling thread holds or waits for any [`Mutex`], such as the allocator's. If it does not, a signal
/// handler on this thread may allocate and take locks.
pub fn holds_lock() -> bool {
    status().locks.get() > 0
}

/// Has `signal` raised on the calling thread when that releases its last lock. This is for a handler that has found
/// [`holds_lock`] true.
pub fn raise_after_unlocking(signal: c_int) {
    status().deferred_signal.set(signal);
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use super::*;

    #[test]
    fn a_deferred_signal_comes_once_after_the_last_lock_is_released() {
        static RECEIVED: AtomicU32 = AtomicU32::new(0);
        extern "C" fn count(_: c_int) {
            RECEIVED.fetch_add(if holds_lock() { 100 } else { 1 }, Ordering::SeqCst);
        }
        // SAFETY: the handler only adds to an atomic.
        unsafe { libc::signal(libc::SIGUSR1, count as *const () as usize) };
        let (first, second) = (Mutex::new(()), Mutex::new(()));
        let outer = first.lock();
        let inner = second.lock();
        raise_after_unlocking(libc::SIGUSR1);
        assert!(first.try_lock().is_none());
        drop(inner);
        assert_eq!((holds_lock(), RECEIVED.load(Ordering::SeqCst)), (true, 0));
        drop(outer);
        drop(first.lock());
        assert_eq!((holds_lock(), RECEIVED.load(Ordering::SeqCst)), (false, 1));
    }
}
