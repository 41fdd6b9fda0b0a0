//! Changes the calling thread's signal mask on popmeter's own account.
//!
//! A set of signals is the kernel's word of 64 bits. The system call is made directly, since the C library's sets take
//! 128 bytes of stack, and cannot hold the signal with which it cancels threads.

use std::ffi::c_int;

use crate::thread_status::status;

/// The set that holds only `signal`.
pub const fn only(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// The signal with which glibc makes all threads change their user or group. It waits until each has done so.
const SIGSETXID: c_int = 33;

/// All signals that can arrive at any moment, including the one for asynchronous cancellation. Those that an
/// instruction raises are left out, because the kernel kills a process that has them blocked.
pub const ASYNCHRONOUS: u64 = !(only(libc::SIGSEGV)
    | only(libc::SIGBUS)
    | only(libc::SIGILL)
    | only(libc::SIGFPE)
    | only(libc::SIGTRAP)
    | only(libc::SIGSYS)
    | only(SIGSETXID));

/// The signals of one of the C library's sets, whose first word they are.
pub fn bits(set: &mut libc::sigset_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of words, any value of which is valid.
    unsafe { &mut *std::ptr::from_mut(set).cast() }
}

/// Changes the mask as `sigprocmask` does, and returns the previous one.
pub fn change(how: c_int, signals: u64) -> u64 {
    let mut before = 0u64;
    // SAFETY: both pointers are to sets of the size that is passed.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &raw const signals, &raw mut before, size_of::<u64>()) };
    before
}

/// The signals that the program has blocked on this thread, whatever popmeter has blocked besides.
pub fn of_program() -> u64 {
    if status().is_masked.get() { status().program_mask.get() } else { change(libc::SIG_BLOCK, 0) }
}

/// Runs `work` with `signals` blocked on this thread.
#[inline]
pub fn blocking<T>(signals: u64, work: impl FnOnce() -> T) -> T {
    struct Restore {
        mask: u64,
        was_masked: bool,
    }
    impl Drop for Restore {
        fn drop(&mut self) {
            status().is_masked.set(self.was_masked);
            change(libc::SIG_SETMASK, self.mask);
        }
    }
    let restore = Restore { mask: change(libc::SIG_BLOCK, signals), was_masked: status().is_masked.get() };
    // Unless all signals are blocked, a handler could run now, and would be told the mask of the code around it.
    if signals == ASYNCHRONOUS && !restore.was_masked {
        status().program_mask.set(restore.mask);
        status().is_masked.set(true);
    }
    work()
}
