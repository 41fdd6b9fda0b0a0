//! Tells whether the calling thread runs a signal handler, where allocating could deadlock the program.

use std::sync::atomic::{AtomicBool, Ordering};

static MAY_BE_UNMASKED: AtomicBool = AtomicBool::new(false);

/// To be called when the program sets a handler that runs with its signal unblocked.
pub fn note_unmasked_handler() {
    MAY_BE_UNMASKED.store(true, Ordering::Relaxed);
}

/// It allocates nothing. The C runtime's unwinder is slow, so it runs only if the mask leaves a doubt.
pub fn is_in_signal_handler() -> bool {
    let (mut blocked, mut is_interrupted) = (0u64, false);
    // SAFETY: the kernel's set has 64 bits.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, 0usize, &raw mut blocked, size_of_val(&blocked))
    };
    if blocked != 0 || MAY_BE_UNMASKED.load(Ordering::Relaxed) {
        crate::runtime_unwinder::walk(|caller| {
            is_interrupted = caller.is_interrupted;
            !is_interrupted
        });
    }
    is_interrupted
}
