//! One word for each thread, in initial-exec TLS. In a shared library `thread_local!` goes through the loader, which is
//! slower and can allocate.

use std::arch::{asm, global_asm};

global_asm!(
    ".pushsection .tbss.popmeter_thread, \"awT\", @nobits",
    ".globl popmeter_thread",
    ".hidden popmeter_thread",
    ".p2align 3",
    "popmeter_thread: .zero 8",
    ".popsection",
);

/// Null until it is set.
#[inline(always)]
pub fn thread_word() -> *const () {
    let word;
    // SAFETY: reads this thread's copy of the variable above.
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

/// # Safety
/// Whoever reads the word must be able to rely on it, so there can be only one user.
#[inline(never)]
pub unsafe fn set_thread_word(word: *const ()) {
    // SAFETY: writes this thread's copy of the variable above.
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
