//! How arguments and registers are passed, and the code that takes a call over.

pub const REGISTER_ARGUMENTS: usize = 6;
/// The callee-saved registers that a stack walk follows: rbx and rbp. At a call, compilers base a frame on no other.
pub const SAVED_REGISTERS: usize = 2;
/// Their numbers in DWARF, and then that of the stack pointer.
pub const DWARF_FOLLOWED: [u16; SAVED_REGISTERS + 1] = [3, 6, 7];
pub const DWARF_RETURN_ADDRESS: u16 = 16;
/// What a function may use below the stack pointer.
pub const RED_ZONE: usize = 128;
/// `R_X86_64_64`, `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
pub const POINTER_RELOCATIONS: [u32; 3] = [1, 6, 7];

pub type VectorArguments = [u128; 8];

/// What an entry point builds on the stack, up to what the caller had put there.
#[repr(C)]
pub struct Frame<E: 'static> {
    callee_saved: [usize; SAVED_REGISTERS],
    register_arguments: [usize; REGISTER_ARGUMENTS],
    pub export: &'static E,
    pub return_address: usize,
    stack_arguments: [usize; 0],
}

/// The body of an entry point: builds a [`Frame`] for `$export`, and passes its address to `$handler`,
/// an `extern "C-unwind"` function that returns a word.
/// Each entry point has its own copy, as a shared one would cost a jump and an indirect call.
#[macro_export]
macro_rules! entry_point {
    // For a variadic function. The handler also gets the eight vector registers that may hold arguments.
    (variadic $export:path, $handler:path) => {
        $crate::entry_point!(
            $export,
            $handler,
            "mov rdi, rsp; sub rsp, 128; .cfi_adjust_cfa_offset 128; mov rsi, rsp
             movups [rsp], xmm0; movups [rsp+16], xmm1; movups [rsp+32], xmm2; movups [rsp+48], xmm3
             movups [rsp+64], xmm4; movups [rsp+80], xmm5; movups [rsp+96], xmm6; movups [rsp+112], xmm7",
            "add rsp, 128; .cfi_adjust_cfa_offset -128"
        )
    };
    ($export:path, $handler:path) => {
        $crate::entry_point!($export, $handler, "mov rdi, rsp", "")
    };
    ($export:path, $handler:path, $before:literal, $after:literal) => {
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
            $after,
            "add rsp, 72",
            ".cfi_adjust_cfa_offset -72",
            "ret",
            ".cfi_endproc",
            export = sym $export,
            handler = sym $handler,
        )
    };
}

const _: () = assert!(std::mem::offset_of!(Frame<()>, return_address) == 72);

impl<E> Frame<E> {
    #[inline(always)]
    pub fn argument(frame: *mut Self, index: usize) -> *mut usize {
        let (start, index) = match index.checked_sub(REGISTER_ARGUMENTS) {
            None => (std::mem::offset_of!(Self, register_arguments), index),
            Some(index) => (std::mem::offset_of!(Self, stack_arguments), index),
        };
        frame.wrapping_byte_add(start).cast::<usize>().wrapping_add(index)
    }

    /// Lends a `va_list` of all arguments after the first `fixed`.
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
        struct Registers([usize; REGISTER_ARGUMENTS], VectorArguments);
        #[repr(C)]
        struct List(u32, u32, *mut usize, *const Registers);
        // SAFETY: the caller vouches for the frame.
        let registers = Registers(unsafe { (*frame).register_arguments }, *vectors);
        let mut list = List(
            8 * fixed as u32,
            8 * REGISTER_ARGUMENTS as u32,
            Self::argument(frame, REGISTER_ARGUMENTS),
            &registers,
        );
        action(&raw mut list as usize)
    }
}

/// A five-byte `mov` and a five-byte `jmp`.
pub const STAND_IN_SIZE: usize = 10;

/// The body of `$count` functions in a row. Each puts its number in the second argument and jumps to `$target`.
#[macro_export]
macro_rules! stand_ins {
    ($count:expr, $target:path) => {
        // As bytes, so that all have the same size.
        std::arch::naked_asm!(
            ".cfi_startproc",
            "2:",
            ".rept {count}",
            ".byte 0xbe; .long (. - 2b) / {size}",
            ".byte 0xe9; .long {target} - . - 4",
            ".endr",
            ".cfi_endproc",
            count = const $count,
            size = const $crate::STAND_IN_SIZE,
            target = sym $target,
        )
    };
}

/// Where a signal has found the thread.
pub struct Interruption {
    pub instruction: usize,
    pub stack_pointer: usize,
    /// Where the kernel has put them.
    pub registers: [usize; SAVED_REGISTERS],
}

impl Interruption {
    pub fn of(context: &libc::ucontext_t) -> Self {
        let register = |index: i32| &context.uc_mcontext.gregs[index as usize];
        Self {
            instruction: *register(libc::REG_RIP) as usize,
            stack_pointer: *register(libc::REG_RSP) as usize,
            registers: [libc::REG_RBX, libc::REG_RBP].map(|index| std::ptr::from_ref(register(index)) as usize),
        }
    }
}
