//! The calling convention: how arguments are passed, which registers a stack walk needs, and the assembly code through
//! which an interposed call enters popmeter.

use crate::common::EntryFrame;

/// The number of integer and pointer arguments that are passed in registers. Further ones are on the stack.
pub const REGISTER_ARGUMENTS: usize = 8;
/// The number of registers that a stack walk follows besides the stack pointer: the link register and the frame pointer.
pub const SAVED_REGISTERS: usize = 2;
/// The DWARF numbers of the saved registers (x30, x29), followed by that of the stack pointer.
pub const DWARF_FOLLOWED: [u16; SAVED_REGISTERS + 1] = [30, 29, 31];
/// The index of the frame pointer (x29) among the saved registers.
pub const FRAME_POINTER: usize = 1;
/// The DWARF number of the register that holds the return address.
pub const DWARF_RETURN_ADDRESS: u16 = 30;
/// The index of the saved register in which a call leaves its return address. A leaf function keeps it there.
pub const LINK_REGISTER: Option<usize> = Some(0);
/// The DWARF number of VG, the pseudo-register that holds [`crate::vector_length`]. The size of a frame with SVE vectors
/// depends on it.
pub const DWARF_VECTOR_LENGTH: Option<u16> = Some(46);
/// Whether a function that keeps a frame pointer saves the caller's and its return address at the very top of its frame.
/// Here they can lie anywhere in it.
pub const IS_FRAME_RECORD_AT_TOP: bool = false;
/// The number of bytes below the stack pointer that a function may use without moving it.
pub const RED_ZONE: usize = 0;

/// The registers q0 to q7, in which floating-point arguments are passed.
pub type VectorArguments = [u128; 8];

/// Expands to the body of a naked function that builds an [`EntryFrame`] for the static `$export`, and passes the
/// frame's address to `$handler`. That must be an `extern "C-unwind"` function, and the word that it returns goes to
/// the caller.
///
/// After the word `diverting`, the handler returns a [`crate::Continuation`] instead. After `variadic` it does so too, and
/// also gets a pointer to the [`VectorArguments`].
#[macro_export]
macro_rules! entry_point {
    (variadic $export:path, $handler:path) => {
        $crate::entry_point!(
            @diverting $export,
            $handler,
            "mov x0, sp; sub sp, sp, #128; .cfi_adjust_cfa_offset 128; mov x1, sp
             stp q0, q1, [sp]; stp q2, q3, [sp, #32]; stp q4, q5, [sp, #64]; stp q6, q7, [sp, #96]",
            "ldp q0, q1, [sp]; ldp q2, q3, [sp, #32]; ldp q4, q5, [sp, #64]; ldp q6, q7, [sp, #96]
             add sp, sp, #128; .cfi_adjust_cfa_offset -128"
        )
    };
    (diverting $export:path, $handler:path) => {
        $crate::entry_point!(@diverting $export, $handler, "mov x0, sp", "")
    };
    (@diverting $export:path, $handler:path, $before:literal, $after:literal) => {
        $crate::entry_point!(
            @frame $export,
            $handler,
            $before,
            [
                $after,
                "cbz x1, 2f; .cfi_remember_state",
                // A function that is protected by BTI accepts a jump only through x16 or x17.
                "mov x17, x1; ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]; ldp x6, x7, [sp, #64]",
                "ldr x30, [sp, #88]; add sp, sp, #96; .cfi_def_cfa_offset 0; .cfi_restore x30; br x17",
                "2: .cfi_restore_state"
            ]
        )
    };
    (@frame $export:path, $handler:path, $before:literal, [$($after:literal),*]) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "adrp x17, {export}; add x17, x17, :lo12:{export}",
            "stp x30, x29, [sp, #-96]!; .cfi_def_cfa_offset 96",
            "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]",
            "stp x17, x30, [sp, #80]; .cfi_offset x30, -8",
            $before,
            "bl {handler}",
            $($after,)*
            "ldr x30, [sp, #88]; add sp, sp, #96; .cfi_def_cfa_offset 0; .cfi_restore x30",
            "ret",
            ".cfi_endproc",
            export = sym $export,
            handler = sym $handler,
        )
    };
    ($export:path, $handler:path) => {
        $crate::entry_point!(@frame $export, $handler, "mov x0, sp", [])
    };
}

/// Defines the function `$name`, which jumps to `$target`. The linker sees the name, but the library does not export
/// it, as it would a function with `#[no_mangle]`.
#[macro_export]
macro_rules! hidden_alias {
    ($name:literal, $target:path) => {
        std::arch::global_asm!(
            concat!(".p2align 2; .globl ", $name, "; .hidden ", $name, "; .type ", $name, ", @function"),
            concat!($name, ": b {target}"),
            target = sym $target,
        );
    };
}

// The offsets in `entry_point!` are written by hand, and must match the structure.
const _: () = assert!(std::mem::offset_of!(EntryFrame<()>, return_address) == 88);

impl<E> EntryFrame<E> {
    /// Builds a `va_list` of all arguments after the first `fixed`, and passes its address to `action`. The fixed
    /// arguments must all be integers or pointers.
    ///
    /// # Safety
    /// A variadic entry point must have built `frame` and `vectors`.
    #[inline(always)]
    pub unsafe fn with_list<T>(
        frame: *mut Self,
        fixed: usize,
        vectors: &VectorArguments,
        action: impl FnOnce(usize) -> T,
    ) -> T {
        /// A `va_list`, with the field names of AAPCS64. The next integer and the next floating-point argument lie at the
        /// negative offsets from the ends of their registers' copies.
        #[repr(C)]
        struct VaList {
            stack: *mut usize,
            gr_top: *const usize,
            vr_top: *const u128,
            gr_offs: i32,
            vr_offs: i32,
        }
        // The integers are copied, since `action` may change those in the frame.
        // SAFETY: the caller vouches for the frame.
        let integers = unsafe { (*frame).register_arguments };
        let mut list = VaList {
            stack: Self::argument(frame, REGISTER_ARGUMENTS),
            gr_top: integers.as_ptr_range().end,
            vr_top: vectors.as_ptr_range().end,
            gr_offs: -8 * (REGISTER_ARGUMENTS - fixed) as i32,
            vr_offs: -(size_of::<VectorArguments>() as i32),
        };
        action(&raw mut list as usize)
    }
}

/// The size of one trampoline in bytes: a `mov` and a `b`.
pub const TRAMPOLINE_SIZE: usize = 8;

/// Expands to the body of a naked function that consists of `$count` trampolines, [`TRAMPOLINE_SIZE`] bytes apart. Each
/// puts its own index into the second argument and jumps to `$target`. That gives `$count` distinct function pointers
/// which take one argument, and which `$target` can tell apart.
#[macro_export]
macro_rules! trampolines {
    ($count:expr, $target:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lpopmeter_trampoline, 0",
            ".rept {count}",
            "mov w1, #.Lpopmeter_trampoline; b {target}",
            ".set .Lpopmeter_trampoline, .Lpopmeter_trampoline + 1",
            ".endr",
            ".cfi_endproc",
            count = const $count,
            target = sym $target,
        )
    };
}
