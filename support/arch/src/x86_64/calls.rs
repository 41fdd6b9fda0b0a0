//! The calling convention: how arguments are passed, which registers a stack walk needs, and the assembly code through
//! which an interposed call enters popmeter.

use crate::common::EntryFrame;

/// The number of integer and pointer arguments that are passed in registers. Further ones are on the stack.
pub const REGISTER_ARGUMENTS: usize = 6;
/// The number of callee-saved registers that a stack walk follows: rbx and rbp. At a call, compilers base a frame on no
/// other register but the stack pointer.
pub const SAVED_REGISTERS: usize = 2;
/// The DWARF numbers of the saved registers (rbx, rbp), followed by that of the stack pointer.
pub const DWARF_FOLLOWED: [u16; SAVED_REGISTERS + 1] = [3, 6, 7];
/// The index of the frame pointer (rbp) among the saved registers.
pub const FRAME_POINTER: usize = 1;
/// The DWARF number of the pseudo-register that holds the return address.
pub const DWARF_RETURN_ADDRESS: u16 = 16;
/// The index of the saved register in which a call leaves its return address. There is none, as it is pushed.
pub const LINK_REGISTER: Option<usize> = None;
/// The DWARF number of the pseudo-register that holds the length of scalable vectors. There are none.
pub const DWARF_VECTOR_LENGTH: Option<u16> = None;
/// Whether a function that keeps a frame pointer saves the caller's and its return address at the very top of its frame.
pub const IS_FRAME_RECORD_AT_TOP: bool = true;
/// The number of bytes below the stack pointer that a function may use without moving it.
pub const RED_ZONE: usize = 128;

/// The registers xmm0 to xmm7, in which floating-point arguments are passed.
pub type VectorArguments = [u128; 8];

/// Expands to the body of a naked function that builds an [`EntryFrame`] for the static `$export`, and passes the
/// frame's address to `$handler`. That must be an `extern "C-unwind"` function, and the word that it returns goes to
/// the caller. Each entry point has its own copy of this code, since a shared one would cost a jump and an indirect
/// call.
///
/// After the word `diverting`, the handler returns a [`crate::Continuation`] instead. After `variadic` it does so too, and also
/// gets a pointer to the [`VectorArguments`].
#[macro_export]
macro_rules! entry_point {
    (variadic $export:path, $handler:path) => {
        $crate::entry_point!(
            @diverting $export,
            $handler,
            "mov rdi, rsp; sub rsp, 128; .cfi_adjust_cfa_offset 128; mov rsi, rsp
             movups [rsp], xmm0; movups [rsp+16], xmm1; movups [rsp+32], xmm2; movups [rsp+48], xmm3
             movups [rsp+64], xmm4; movups [rsp+80], xmm5; movups [rsp+96], xmm6; movups [rsp+112], xmm7",
            "add rsp, 128; .cfi_adjust_cfa_offset -128",
            // The saved registers now lie in the red zone, which signal handlers leave alone.
            "movups xmm0, [rsp-128]; movups xmm1, [rsp-112]; movups xmm2, [rsp-96]; movups xmm3, [rsp-80]
             movups xmm4, [rsp-64]; movups xmm5, [rsp-48]; movups xmm6, [rsp-32]; movups xmm7, [rsp-16]"
        )
    };
    (diverting $export:path, $handler:path) => {
        $crate::entry_point!(@diverting $export, $handler, "mov rdi, rsp", "", "")
    };
    (@diverting $export:path, $handler:path, $before:literal, $after:literal, $restore:literal) => {
        $crate::entry_point!(
            @frame $export,
            $handler,
            $before,
            [$after, "test rdx, rdx; jnz 2f"],
            [
                "2: .cfi_adjust_cfa_offset 72; mov r11, rdx",
                $restore,
                "mov rdi, [rsp+16]; mov rsi, [rsp+24]; mov rdx, [rsp+32]; mov rcx, [rsp+40]",
                // A variadic function takes `al` as an upper bound on the vector registers that hold arguments.
                "mov r8, [rsp+48]; mov r9, [rsp+56]; mov eax, 8",
                "add rsp, 72; .cfi_adjust_cfa_offset -72; jmp r11"
            ]
        )
    };
    (@frame $export:path, $handler:path, $before:literal, [$($after:literal),*], [$($jump:literal),*]) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "lea r11, [rip + {export}]",
            "sub rsp, 72",
            ".cfi_adjust_cfa_offset 72",
            "mov [rsp], rbx; mov [rsp+8], rbp",
            "mov [rsp+16], rdi; mov [rsp+24], rsi; mov [rsp+32], rdx; mov [rsp+40], rcx; mov [rsp+48], r8; mov [rsp+56], r9",
            "mov [rsp+64], r11",
            $before,
            "call {handler}",
            $($after,)*
            "add rsp, 72",
            ".cfi_adjust_cfa_offset -72",
            "ret",
            $($jump,)*
            ".cfi_endproc",
            export = sym $export,
            handler = sym $handler,
        )
    };
    ($export:path, $handler:path) => {
        $crate::entry_point!(@frame $export, $handler, "mov rdi, rsp", [], [])
    };
}

/// Defines the function `$name`, which jumps to `$target`. The linker sees the name, but the library does not export
/// it, as it would a function with `#[no_mangle]`.
#[macro_export]
macro_rules! hidden_alias {
    ($name:literal, $target:path) => {
        std::arch::global_asm!(
            concat!(".globl ", $name, "; .hidden ", $name, "; .type ", $name, ", @function"),
            concat!($name, ": jmp {target}"),
            target = sym $target,
        );
    };
}

// The offsets in `entry_point!` are written by hand, and must match the structure.
const _: () = assert!(std::mem::offset_of!(EntryFrame<()>, return_address) == 72);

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
        #[repr(C)]
        struct RegisterSaveArea {
            integers: [usize; REGISTER_ARGUMENTS],
            vectors: VectorArguments,
        }
        /// A `va_list`, with the field names of the System V ABI. The offsets are those of the next integer and the
        /// next floating-point argument in `reg_save_area`.
        #[repr(C)]
        struct VaList {
            gp_offset: u32,
            fp_offset: u32,
            overflow_arg_area: *mut usize,
            reg_save_area: *const RegisterSaveArea,
        }
        // SAFETY: the caller vouches for the frame.
        let registers = RegisterSaveArea { integers: unsafe { (*frame).register_arguments }, vectors: *vectors };
        let mut list = VaList {
            gp_offset: 8 * fixed as u32,
            fp_offset: 8 * REGISTER_ARGUMENTS as u32,
            overflow_arg_area: Self::argument(frame, REGISTER_ARGUMENTS),
            reg_save_area: &registers,
        };
        action(&raw mut list as usize)
    }
}

/// The size of one trampoline in bytes: a five-byte `mov` and a five-byte `jmp`.
pub const TRAMPOLINE_SIZE: usize = 10;

/// Expands to the body of a naked function that consists of `$count` trampolines, [`TRAMPOLINE_SIZE`] bytes apart. Each
/// puts its own index into the second argument and jumps to `$target`. That gives `$count` distinct function pointers
/// which take one argument, and which `$target` can tell apart.
#[macro_export]
macro_rules! trampolines {
    ($count:expr, $target:path) => {
        // The instructions `mov esi, index` and `jmp target` are written as bytes, so that the assembler cannot choose
        // a shorter form for some of the jumps.
        std::arch::naked_asm!(
            ".cfi_startproc",
            "2:",
            ".rept {count}",
            ".byte 0xbe; .long (. - 2b) / {size}",
            ".byte 0xe9; .long {target} - . - 4",
            ".endr",
            ".cfi_endproc",
            count = const $count,
            size = const $crate::TRAMPOLINE_SIZE,
            target = sym $target,
        )
    };
}
