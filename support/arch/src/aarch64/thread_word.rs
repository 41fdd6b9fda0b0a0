//! Thread-local storage: one pointer, by which the recorder finds the calling thread's state, and a few further bytes.
//!
//! It is written in assembly to get the initial-exec TLS model, in which an access calls no function of the loader's.

use std::arch::{asm, global_asm};

use crate::common::THREAD_AREA_BYTES;

global_asm!(
    ".pushsection .tbss.popmeter_thread, \"awT\", @nobits",
    ".globl popmeter_thread",
    ".hidden popmeter_thread",
    ".type popmeter_thread, @tls_object",
    ".p2align 3",
    "popmeter_thread: .zero 8 + {bytes}",
    ".popsection",
    bytes = const THREAD_AREA_BYTES,
);

/// The end of glibc's descriptor of the calling thread, if its static thread-local storage follows that. On aarch64 it does,
/// and the thread pointer lies between the two.
#[inline(always)]
pub fn end_of_descriptor() -> Option<usize> {
    Some(thread_pointer())
}

#[inline(always)]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: user space may always read this register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// The address of the calling thread's copy of `popmeter_thread`.
#[inline(always)]
fn address() -> *mut *const () {
    let offset: usize;
    // SAFETY: this only reads the variable's offset from the global offset table.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:popmeter_thread",
            "ldr {0}, [{0}, :gottprel_lo12:popmeter_thread]",
            out(reg) offset,
            options(nostack, preserves_flags, readonly),
        );
    }
    thread_pointer().wrapping_add(offset) as *mut *const ()
}

/// The address of [`THREAD_AREA_BYTES`] bytes that belong to the calling thread. They are aligned like a word, and are
/// zero when the thread starts.
#[inline(always)]
pub fn thread_area() -> *mut u8 {
    address().wrapping_add(1).cast()
}

/// The calling thread's pointer. It is null until [`set_thread_word`] has been called on this thread.
#[inline(always)]
pub fn thread_word() -> *const () {
    // SAFETY: the variable lives as long as the thread.
    unsafe { address().read_volatile() }
}

/// Sets the calling thread's pointer.
///
/// # Safety
/// Readers of the pointer dereference it. So only one module may use it, and `word` must be what that module expects.
#[inline(never)]
pub unsafe fn set_thread_word(word: *const ()) {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::Release);
    // SAFETY: the variable lives as long as the thread.
    unsafe { address().write_volatile(word) }
}
