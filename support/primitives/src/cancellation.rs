//! Keeps POSIX thread cancellation out of popmeter's own work.

use std::ffi::c_int;

/// Runs `work`, which must not panic, with cancellation disabled. Opening, reading and writing a file are cancellation
/// points, so they would otherwise end a thread whose cancellation the program has left pending.
#[inline]
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }
    const DISABLED: c_int = 1;
    let mut state = 0;
    // SAFETY: the call only sets a flag of this thread.
    unsafe { pthread_setcancelstate(DISABLED, &mut state) };
    let result = work();
    // SAFETY: this restores the flag that the first call saved.
    unsafe { pthread_setcancelstate(state, &mut 0) };
    result
}
