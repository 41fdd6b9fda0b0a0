//! Keeps popmeter's panics and the program's exceptions apart.
//!
//! popmeter has its own copy of libgcc's unwinder. The program throws C++ exceptions and cancels threads with another,
//! which may even be LLVM's, and their data structures must not meet. An unwinder calls a frame's *personality routine*
//! to learn what to do there. The linker puts the routine below in place of Rust's, so a foreign unwinder passes
//! through popmeter's frames as `longjmp` does, and runs none of their destructors or `catch_unwind`s.

use std::ffi::{c_int, c_void};

/// `_UA_CLEANUP_PHASE`: the unwinder is removing frames, and no longer just searching for a handler.
const CLEANUP_PHASE: c_int = 2;
/// `_URC_CONTINUE_UNWIND`.
const CONTINUE_UNWIND: c_int = 8;

unsafe extern "C" {
    fn __real_rust_eh_personality(_: c_int, _: c_int, _: u64, _: *mut c_void, _: *mut c_void) -> c_int;
}

popmeter_arch::hidden_alias!("__wrap_rust_eh_personality", personality);

unsafe extern "C" fn personality(
    version: c_int,
    actions: c_int,
    class: u64,
    exception: *mut c_void,
    context: *mut c_void,
) -> c_int {
    // This library has its own copy of the standard library, so a Rust program's panics do not count here.
    if std::thread::panicking() {
        // SAFETY: the arguments are those that popmeter's own unwinder has passed.
        return unsafe { __real_rust_eh_personality(version, actions, class, exception, context) };
    }
    if actions & CLEANUP_PHASE != 0 {
        popmeter_profile::note_jump();
    }
    CONTINUE_UNWIND
}
