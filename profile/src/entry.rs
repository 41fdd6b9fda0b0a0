//! From an exported symbol to its handler, and on to the real function (x86-64 System V calling convention).

use std::ffi::c_int;

use popmeter_callpath::linking::{Next, Target};
use popmeter_callpath::{Origin, SAVED_REGISTERS};

use crate::Operation;

const REGISTER_ARGUMENTS: usize = 6;

pub type VectorArguments = [u128; 8];

/// One exported symbol.
pub struct Export {
    pub next: Next,
    pub operation: &'static Operation,
    pub arity: usize,
}

/// What an entry point builds on the stack, up to what the caller had put there.
#[repr(C)]
struct Frame {
    callee_saved: [usize; SAVED_REGISTERS],
    register_arguments: [usize; REGISTER_ARGUMENTS],
    export: &'static Export,
    return_address: usize,
    stack_arguments: [usize; 0],
}

/// The body of an entry point: builds the frame of a [`Call`] for `$export`, and passes that to `$handler`,
/// an `extern "C-unwind" fn(Call) -> usize`.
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

const _: () = assert!(std::mem::offset_of!(Frame, return_address) == 72);

/// A call in progress. It exists only inside the handler that it was made for.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Call(*mut Frame);

impl Call {
    #[inline(always)]
    pub fn export(self) -> &'static Export {
        // SAFETY: the frame lives as long as the call.
        unsafe { (*self.0).export }
    }

    #[inline(always)]
    pub fn origin(self) -> Origin {
        // SAFETY: as above.
        let return_address = unsafe { (*self.0).return_address };
        Origin { return_address, stack_pointer: self.0 as usize + size_of::<Frame>(), registers: self.0 as usize }
    }

    #[inline(always)]
    fn slot(self, index: usize) -> *mut usize {
        let (start, index) = match index.checked_sub(REGISTER_ARGUMENTS) {
            None => (std::mem::offset_of!(Frame, register_arguments), index),
            Some(index) => (std::mem::offset_of!(Frame, stack_arguments), index),
        };
        self.0.wrapping_byte_add(start).cast::<usize>().wrapping_add(index)
    }

    /// # Safety
    /// The function must have that many arguments.
    #[inline(always)]
    pub unsafe fn argument(self, index: usize) -> usize {
        // SAFETY: the caller vouches for the index.
        unsafe { *self.slot(index) }
    }

    /// # Safety
    /// The function must have that many arguments, and take `value` for this one.
    #[inline(always)]
    pub unsafe fn replace(self, index: usize, value: usize) {
        // SAFETY: arguments on the stack belong to the callee.
        unsafe { *self.slot(index) = value }
    }

    /// Makes the last argument a `va_list` of all from that place on, and runs `action` while that is valid.
    ///
    /// # Safety
    /// The entry point must be a variadic one, and its export that of the function which takes the list.
    #[inline(always)]
    pub unsafe fn with_list<T>(self, vectors: &VectorArguments, action: impl FnOnce() -> T) -> T {
        #[repr(C)]
        struct Registers([usize; REGISTER_ARGUMENTS], VectorArguments);
        #[repr(C)]
        struct List(u32, u32, usize, *const Registers);
        let fixed = self.export().arity - 1;
        // SAFETY: the frame lives as long as the call, and the caller vouches for the function.
        unsafe {
            let registers = Registers((*self.0).register_arguments, *vectors);
            let mut list =
                List(8 * fixed as u32, 8 * REGISTER_ARGUMENTS as u32, self.origin().stack_pointer, &registers);
            self.replace(fixed, &raw mut list as usize);
            action()
        }
    }

    #[inline(always)]
    pub fn target(self) -> Option<Target> {
        self.export().next.target(self.origin().return_address)
    }

    /// `function` must be the target of this call.
    #[inline(always)]
    pub fn forward_to(self, function: usize) -> usize {
        // SAFETY: this is the export's own arity.
        unsafe { self.forward_with(function, self.export().arity) }
    }

    /// # Safety
    /// `arity` must be that of the export.
    #[inline(always)]
    pub unsafe fn forward_with(self, function: usize, arity: usize) -> usize {
        // SAFETY: these are the program's own arguments, and none is read past the last.
        unsafe {
            let argument = |index| if index < arity.max(REGISTER_ARGUMENTS) { self.argument(index) } else { 0 };
            match arity {
                ..=REGISTER_ARGUMENTS => {
                    call_for_word(function, std::array::from_fn::<_, REGISTER_ARGUMENTS, _>(argument))
                }
                7..=8 => call_for_word(function, std::array::from_fn::<_, 8, _>(argument)),
                _ => call_for_word(function, std::array::from_fn::<_, MAX_ARITY, _>(argument)),
            }
        }
    }
}

/// That of `MPI_Rget_accumulate`.
const MAX_ARITY: usize = 13;

/// Calls a function that returns an `int`.
///
/// # Safety
/// As for [`call_for_word`].
#[inline(always)]
pub unsafe fn call<const N: usize>(function: usize, arguments: [usize; N]) -> c_int {
    // SAFETY: the caller vouches for it.
    unsafe { call_for_word(function, arguments) as c_int }
}

/// Calls a function of MPI or OpenMP. All their arguments are integers or pointers, and the caller clears the stack.
///
/// # Safety
/// `function` must be fit to take these arguments.
#[inline(always)]
pub unsafe fn call_for_word<const N: usize>(function: usize, arguments: [usize; N]) -> usize {
    macro_rules! with {
        ($($index:literal)*) => {{
            type Function = unsafe extern "C-unwind" fn($(word!($index)),*) -> usize;
            std::mem::transmute::<usize, Function>(function)($(arguments.get($index).copied().unwrap_or(0)),*)
        }};
    }
    macro_rules! word {
        ($index:literal) => {
            usize
        };
    }
    // SAFETY: the caller vouches for the function, which ignores any further arguments.
    unsafe {
        match N {
            ..=6 => with!(0 1 2 3 4 5),
            7..=8 => with!(0 1 2 3 4 5 6 7),
            _ => with!(0 1 2 3 4 5 6 7 8 9 10 11 12),
        }
    }
}
