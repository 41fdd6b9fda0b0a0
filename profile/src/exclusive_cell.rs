//! A cell that keeps a signal handler away from the value that its own thread is using.
//!
//! `RefCell` would not do. The compiler knows nothing of signals, so it may move accesses to the value across the
//! changes of `RefCell`'s flag, or leave the flag unset if no function is called in between.

use std::cell::{Cell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{Ordering, compiler_fence};

/// A value that one thread and its signal handlers may borrow, one at a time.
#[repr(C)]
pub(crate) struct ExclusiveCell<T> {
    /// This is a `Cell` and not an atomic, which would cost an instruction more. Only one thread uses it, and the
    /// fences order its accesses.
    is_borrowed: Cell<bool>,
    /// The value follows the flag, so that its first fields share the flag's cache line.
    value: UnsafeCell<T>,
}

impl<T> ExclusiveCell<T> {
    pub fn new(value: T) -> Self {
        Self { is_borrowed: Cell::new(false), value: UnsafeCell::new(value) }
    }

    /// `None` if the value is borrowed already.
    #[inline(always)]
    pub fn try_borrow_mut(&self) -> Option<ExclusiveBorrow<'_, T>> {
        // No read-modify-write is needed: a handler that comes between the load and the store has given the value back
        // before this thread goes on.
        if self.is_borrowed.get() {
            return None;
        }
        self.is_borrowed.set(true);
        compiler_fence(Ordering::SeqCst);
        Some(ExclusiveBorrow(self))
    }
}

pub(crate) struct ExclusiveBorrow<'a, T>(&'a ExclusiveCell<T>);

impl<T> Deref for ExclusiveBorrow<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the cell is not `Sync`, and its flag keeps this thread from making a second borrow.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for ExclusiveBorrow<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the cell is not `Sync`, and its flag keeps this thread from making a second borrow.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for ExclusiveBorrow<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        self.0.is_borrowed.set(false);
    }
}
