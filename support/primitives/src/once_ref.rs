//! A reference that is set once, and that all threads read with one load.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Half the size of a `OnceLock` of one, and no state to check first.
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
        // SAFETY: the pointer is null or comes from `set`.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    /// The first value stays.
    pub fn set(&self, value: &'static T) {
        let value = ptr::from_ref(value).cast_mut();
        self.0.compare_exchange(ptr::null_mut(), value, Ordering::Release, Ordering::Relaxed).ok();
    }
}
