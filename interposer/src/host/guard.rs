//! Runs popmeter's own work, outside the hot path, so that it does not disturb the program.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use corosensei::stack::DefaultStack;
use popmeter_arch::with_default_floating_point;
use popmeter_counters::without_cancellation;
use popmeter_primitives::keeping_errno;

use crate::host::signal_mask::{blocking_signals, signal_set};

/// The size of a large stack, in bytes. Reading debug information is recursive, and the calling thread's own stack may
/// be tiny.
const LARGE_STACK: usize = 16 << 20;

/// Runs `work` so that the program cannot tell. `errno` and the floating-point state are kept, and floating-point traps
/// and thread cancellation are off meanwhile. A panic ends only `work`, and gives `None`.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    static QUIET_PANICS: Once = Once::new();
    keeping_errno(|| {
        // This library has its own copy of the standard library, so the panic hook of a Rust program is not affected.
        QUIET_PANICS.call_once(|| std::panic::set_hook(Box::new(|_| ())));
        without_cancellation(|| with_default_floating_point(|| catch_unwind(AssertUnwindSafe(work)))).ok()
    })
}

/// Whether 64 MiB can be mapped. This is checked before a recording is read, since that allocates freely and a failed
/// allocation would abort the program.
pub fn has_memory_to_spare() -> bool {
    const NEEDED: usize = 64 << 20;
    // SAFETY: the mapping is new, and is removed untouched.
    unsafe {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let room = libc::mmap(std::ptr::null_mut(), NEEDED, access, kind, -1, 0);
        room != libc::MAP_FAILED && libc::munmap(room, NEEDED) == 0
    }
}

/// Runs `work` on a large stack of its own, or on the present one if there is no memory for that.
pub fn on_large_stack<T>(work: impl FnOnce() -> T) -> T {
    match DefaultStack::new(LARGE_STACK) {
        Ok(stack) => corosensei::on_stack(stack, work),
        Err(_) => work(),
    }
}

/// Runs `work`, which writes to files, and discards the signals that a closed pipe or a limit on file sizes raises
/// meanwhile. They would kill the program.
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
            // SAFETY: the set and the timeout are initialised. The call takes the signal that `work` has raised off the
            // queue.
            unsafe { libc::sigtimedwait(&signal_set(Some(&[signal])), std::ptr::null_mut(), &at_once) };
        }
        result
    })
}
