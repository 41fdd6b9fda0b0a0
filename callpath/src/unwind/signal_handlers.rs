//! Tells whether the calling thread is running a signal handler. A handler may have interrupted `malloc` or the holder
//! of a lock, so popmeter's slow paths could deadlock the program there.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::unwind::runtime_unwinder;

/// Whether the program has installed a handler during which its signal stays unblocked.
static MAY_BE_UNMASKED: AtomicBool = AtomicBool::new(false);

/// Must be called when the program installs a handler that runs with its signal unblocked (`SA_NODEFER`).
pub fn note_unmasked_handler() {
    MAY_BE_UNMASKED.store(true, Ordering::Relaxed);
}

/// Whether a signal frame is on the calling thread's stack. This function allocates nothing.
///
/// The kernel normally blocks a signal while its handler runs, so an empty signal mask proves that no handler is
/// running. Only otherwise is the stack searched, with the C runtime's slow unwinder.
pub fn is_in_signal_handler() -> bool {
    let mut blocked = 0u64;
    // SAFETY: with a null new set the call only reads the mask, and the kernel's signal set has the 64 bits of
    // `blocked`.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, 0usize, &raw mut blocked, size_of_val(&blocked))
    };
    let mut is_interrupted = false;
    if blocked != 0 || MAY_BE_UNMASKED.load(Ordering::Relaxed) {
        runtime_unwinder::walk(|caller| {
            is_interrupted = caller.is_interrupted;
            !is_interrupted
        });
    }
    is_interrupted
}
