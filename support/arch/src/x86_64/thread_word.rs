//! Thread-local storage: one pointer, by which the recorder finds the calling thread's state, and a few further bytes.
//!
//! It is written in assembly to get the initial-exec TLS model, in which an access is two loads. In a shared library,
//! Rust's `thread_local!` calls the loader's `__tls_get_addr`, which is slower and can allocate.

use std::arch::{asm, global_asm};

use crate::common::THREAD_AREA_BYTES;

global_asm!(
    ".pushsection .tbss.popmeter_thread, \"awT\", @nobits",
    ".globl popmeter_thread",
    ".hidden popmeter_thread",
    ".p2align 3",
    "popmeter_thread: .zero 8 + {bytes}",
    ".popsection",
    bytes = const THREAD_AREA_BYTES,
);

/// The end of glibc's descriptor of the calling thread, if its static thread-local storage follows that. On x86-64 it lies
/// before the descriptor.
pub fn end_of_descriptor() -> Option<usize> {
    None
}

/// The address of [`THREAD_AREA_BYTES`] bytes that belong to the calling thread. They are aligned like a word, and are
/// zero when the thread starts.
#[inline(always)]
pub fn thread_area() -> *mut u8 {
    let word: *mut u8;
    // SAFETY: by the ABI, `fs:0` holds the thread pointer, to which the variable's offset is added.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + popmeter_thread@GOTTPOFF]",
            out(reg) word,
            options(nostack, readonly),
        );
    }
    word.wrapping_add(size_of::<usize>())
}

/// The calling thread's pointer. It is null until [`set_thread_word`] has been called on this thread.
#[inline(always)]
pub fn thread_word() -> *const () {
    let word;
    // SAFETY: this reads the calling thread's copy of `popmeter_thread`, which is defined above.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + popmeter_thread@GOTTPOFF]",
            "mov {0}, qword ptr fs:[{0}]",
            out(reg) word,
            options(nostack, preserves_flags, readonly),
        );
    }
    word
}

/// Sets the calling thread's pointer.
///
/// # Safety
/// Readers of the pointer dereference it. So only one module may use it, and `word` must be what that module expects.
#[inline(never)]
pub unsafe fn set_thread_word(word: *const ()) {
    // SAFETY: this writes the calling thread's copy of `popmeter_thread`, which is defined above.
    unsafe {
        asm!(
            "mov {offset}, qword ptr [rip + popmeter_thread@GOTTPOFF]",
            "mov qword ptr fs:[{offset}], {word}",
            offset = out(reg) _,
            word = in(reg) word,
            options(nostack, preserves_flags),
        );
    }
}
