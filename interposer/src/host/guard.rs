//! Runs popmeter's own work, outside the hot path, so that it does not disturb the program.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use popmeter_arch::with_default_floating_point;
use popmeter_primitives::own_stack::{self, OwnStack};
use popmeter_primitives::{address_space, keeping_errno, signal_mask, without_cancellation};

use crate::host::allocator::{panic_when_out_of_memory, run_out_of_memory};

/// The size of a large stack, in bytes. Reading debug information is recursive, and MPI needs some stack too.
const LARGE_STACK: usize = 16 << 20;
/// The size of a large stack when the address space is nearly used up.
const LEAST_LARGE_STACK: usize = 2 << 20;

/// Runs `work` so that the program cannot tell. `errno` and the floating-point state are kept, and floating-point traps
/// and thread cancellation are off meanwhile. A panic or a failed allocation ends only `work`, and gives `None`.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    static HOOKS: Once = Once::new();
    keeping_errno(|| {
        // This library has its own copy of the standard library, so the hooks of a Rust program are not affected.
        HOOKS.call_once(|| {
            std::panic::set_hook(Box::new(|_| ()));
            panic_when_out_of_memory();
        });
        without_cancellation(|| with_default_floating_point(|| catch_unwind(AssertUnwindSafe(work)))).ok()
    })
}

/// Like [`guarded`], for a long step during which the program waits, such as the start or the end of a measurement. It
/// runs on a large stack, and may take more than popmeter's share of memory. Signals are not blocked.
///
/// Without memory for the stack, `work` still runs, since other ranks may wait for it. It must therefore call
/// [`require_large_stack`] before anything deep.
#[inline]
pub fn guarded_on_large_stack<T>(work: impl FnOnce() -> T) -> Option<T> {
    let (mut work, mut result) = (Some(work), None);
    on_large_stack(&mut || result = work.take().and_then(guarded));
    result
}

#[inline(never)]
fn on_large_stack(work: &mut dyn FnMut()) {
    if own_stack::current().len() >= LEAST_LARGE_STACK {
        return work();
    }
    let is_ample = || address_space::share().is_none() || address_space::has_room_for(4 * LARGE_STACK);
    keeping_errno(|| {
        address_space::beyond_share(|| match OwnStack::new(if is_ample() { LARGE_STACK } else { LEAST_LARGE_STACK }) {
            Ok(mut stack) => stack.run(work),
            Err(_) => work(),
        })
    });
}

/// Fails as an allocation does, unless the thread is on a large stack.
pub fn require_large_stack() {
    if own_stack::current().len() < LEAST_LARGE_STACK {
        run_out_of_memory();
    }
}

/// Runs `work`, which writes to files, and discards the signals that a closed pipe or a limit on file sizes raises
/// meanwhile. They would kill the program.
pub fn without_write_signals<T>(work: impl FnOnce() -> T) -> T {
    const SIGNALS: u64 = signal_mask::only(libc::SIGPIPE) | signal_mask::only(libc::SIGXFSZ);
    /// Takes these signals off the queue when it is dropped.
    struct Discard(u64);
    impl Drop for Discard {
        fn drop(&mut self) {
            let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: the set has the size that is passed, and the timeout is initialised.
            while unsafe { libc::syscall(libc::SYS_rt_sigtimedwait, &self.0, 0usize, &at_once, size_of::<u64>()) } > 0 {
            }
        }
    }
    signal_mask::blocking(SIGNALS, || {
        let mut pending = 0u64;
        // SAFETY: the set has the size that is passed.
        unsafe { libc::syscall(libc::SYS_rt_sigpending, &mut pending, size_of::<u64>()) };
        let _discard = Discard(SIGNALS & !pending);
        work()
    })
}
