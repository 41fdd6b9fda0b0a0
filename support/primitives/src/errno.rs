//! The program must find `errno` as its own last call left it, whatever popmeter has done in between.

/// Runs `action`, and then restores the calling thread's `errno`.
pub fn keeping_errno<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: the location is the calling thread's `errno`, and `action` stays on this thread.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        let result = action();
        *errno = saved;
        result
    }
}
