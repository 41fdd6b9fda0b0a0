//! Tells whether the calling thread runs a signal handler, where allocating could deadlock the program.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

static MAY_BE_UNMASKED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut c_int) -> c_int, state: &mut c_int) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: &mut c_int) -> usize;
}

/// To be called when the program sets a handler that runs with its signal unblocked.
pub fn note_unmasked_handler() {
    MAY_BE_UNMASKED.store(true, Ordering::Relaxed);
}

/// It allocates nothing. The C runtime's unwinder is slow, so it runs only if the mask leaves a doubt.
pub fn is_in_signal_handler() -> bool {
    extern "C" fn visit(frame: *mut c_void, is_interrupted: &mut c_int) -> c_int {
        // SAFETY: the frame is the unwinder's.
        unsafe { _Unwind_GetIPInfo(frame, is_interrupted) };
        *is_interrupted
    }
    let (mut blocked, mut is_interrupted) = (0u64, 0);
    // SAFETY: the kernel's set has 64 bits, and `visit` ends the walk by returning anything but 0.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_BLOCK, 0usize, &raw mut blocked, size_of_val(&blocked));
        if blocked != 0 || MAY_BE_UNMASKED.load(Ordering::Relaxed) {
            _Unwind_Backtrace(visit, &mut is_interrupted);
        }
    }
    is_interrupted != 0
}
