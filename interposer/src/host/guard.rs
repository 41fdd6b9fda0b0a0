//! Manners towards the host program, for work outside the hot path.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use corosensei::stack::DefaultStack;
use popmeter_arch::with_default_floating_point;
use popmeter_counters::without_cancellation;
use popmeter_primitives::keeping_errno;

use crate::host::signal_mask::{blocking_signals, signal_set};

/// Reading debug information is recursive, and the calling thread's stack may be tiny.
const LARGE_STACK: usize = 16 << 20;

/// Runs `work` so that the program cannot tell: `errno` and the floating-point state are kept, floating-point traps
/// are off meanwhile, and a panic ends only `work`.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    static QUIET_PANICS: Once = Once::new();
    keeping_errno(|| {
        // The library has its own copy of the standard library, so this is not a Rust program's hook.
        QUIET_PANICS.call_once(|| std::panic::set_hook(Box::new(|_| ())));
        without_cancellation(|| with_default_floating_point(|| catch_unwind(AssertUnwindSafe(work)))).ok()
    })
}

/// Reading a recording allocates freely, and a failed allocation would abort the program.
pub fn has_memory_to_spare() -> bool {
    const NEEDED: usize = 64 << 20;
    // SAFETY: the mapping is new, and is removed untouched.
    unsafe {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let room = libc::mmap(std::ptr::null_mut(), NEEDED, access, kind, -1, 0);
        room != libc::MAP_FAILED && libc::munmap(room, NEEDED) == 0
    }
}

pub fn on_large_stack<T>(work: impl FnOnce() -> T) -> T {
    match DefaultStack::new(LARGE_STACK) {
        Ok(stack) => corosensei::on_stack(stack, work),
        Err(_) => work(),
    }
}

/// Runs `work`, which writes, without the signals that a closed pipe or a limit on file sizes would raise.
pub fn without_write_signals<T>(work: impl FnOnce() -> T) -> T {
    const SIGNALS: [c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];
    let is_pending = |signal| {
        let mut pending = signal_set(Some(&[]));
        // SAFETY: the set is initialised.
        unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
    };
    blocking_signals(Some(&SIGNALS), || {
        let ours = SIGNALS.into_iter().filter(|&signal| !is_pending(signal)).collect::<Vec<_>>();
        let result = work();
        for signal in ours.into_iter().filter(|&signal| is_pending(signal)) {
            let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: takes the signal that `work` raised off the queue.
            unsafe { libc::sigtimedwait(&signal_set(Some(&[signal])), std::ptr::null_mut(), &at_once) };
        }
        result
    })
}
