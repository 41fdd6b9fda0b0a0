//! What popmeter is doing on the calling thread. Signal handlers may read it.
//!
//! It does not use `thread_local!`, which in a shared library goes through the loader and can call `malloc`.

use std::cell::Cell;
use std::ffi::c_int;

/// All zeros is the status of a thread that runs the program's own code.
#[repr(C)]
pub(crate) struct ThreadStatus {
    /// The lowest and the highest address of popmeter's stack that the thread is running on, or zeros.
    pub own_stack: Cell<[usize; 2]>,
    /// The signal mask that the program has set. It is valid while `is_masked` is set.
    pub program_mask: Cell<u64>,
    /// The number of popmeter's locks that the thread holds or waits for.
    pub locks: Cell<u32>,
    /// The signal to raise when `locks` falls to zero, or 0.
    pub deferred_signal: Cell<c_int>,
    /// While a failed allocation is deferred: the size of the last block that was granted in spite of it, and how many
    /// of that size have been granted in a row.
    pub deferred_failure: Cell<(u16, u8)>,
    /// Whether popmeter has replaced the program's signal mask for the moment.
    pub is_masked: Cell<bool>,
    /// Whether the thread is inside [`without_reentry`].
    is_entered: Cell<bool>,
}

const _: () = assert!(size_of::<ThreadStatus>() <= popmeter_arch::THREAD_AREA_BYTES);

/// The calling thread's status. The type is not `Sync`, so the reference cannot leave the thread.
#[inline(always)]
pub(crate) fn status() -> &'static ThreadStatus {
    // SAFETY: the area is large enough, starts as zeros, lives as long as the thread, and has no other user.
    unsafe { &*popmeter_arch::thread_area().cast() }
}

/// Runs `work`, unless the calling thread is inside this function already. `work` must not panic.
pub fn without_reentry<T>(work: impl FnOnce() -> T) -> Option<T> {
    if status().is_entered.replace(true) {
        return None;
    }
    let result = work();
    status().is_entered.set(false);
    Some(result)
}
