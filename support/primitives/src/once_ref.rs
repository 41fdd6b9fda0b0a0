//! A reference that is set once, and that all threads read with one load.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// An optional `&'static T` that can be set once. It is half the size of a `OnceLock<&T>`, and has no separate state
/// that a reader must check first.
pub struct OnceRef<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> Default for OnceRef<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> OnceRef<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or `set` has made it from a `&'static T`.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    /// Sets the reference, unless it is set already.
    pub fn set(&self, value: &'static T) {
        let value = ptr::from_ref(value).cast_mut();
        self.0.compare_exchange(ptr::null_mut(), value, Ordering::Release, Ordering::Relaxed).ok();
    }
}
