//! The way from an exported symbol to its handler, and on to the real function.
//!
//! An exported symbol is a few instructions (`entry_point!`) that save the argument registers in a frame on the stack,
//! and pass that frame to a handler as an [`InterceptedCall`]. So one handler can serve functions of any signature
//! whose arguments are integers or pointers.

use std::ffi::{CStr, c_int};

use popmeter_arch::REGISTER_ARGUMENTS;
use popmeter_callpath::Origin;
use popmeter_callpath::linking::{NextDefinition, ResolvedFunction};
use popmeter_recording::Operation;

pub use popmeter_arch::{Continuation, VectorArguments};

/// Describes one exported symbol.
pub struct Export {
    /// Finds the definition that the program would have called without popmeter.
    pub next: NextDefinition,
    /// What the call is in a profile.
    pub operation: &'static Operation,
    /// The number of arguments.
    pub arity: usize,
}

/// Makes a symbol's name from a text that ends in its only zero.
pub const fn c_name(with_zero: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(with_zero.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a name ends in its only zero"),
    }
}

type ExportFrame = popmeter_arch::EntryFrame<Export>;

/// A call of an exported symbol, in progress. It points into the entry point's stack frame, so it must not outlive the
/// handler that has got it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct InterceptedCall(*mut ExportFrame);

impl InterceptedCall {
    #[inline(always)]
    pub fn export(self) -> &'static Export {
        // SAFETY: the frame lives as long as the call.
        unsafe { (*self.0).export }
    }

    /// Where the program has made the call, which is where a walk up its stack starts.
    #[inline(always)]
    pub fn origin(self) -> Origin {
        // SAFETY: the frame lives as long as the call.
        let return_address = unsafe { (*self.0).return_address };
        Origin { return_address, stack_pointer: self.0 as usize + size_of::<ExportFrame>(), registers: self.0 as usize }
    }

    /// Returns the argument at `index`, counted from 0, as a machine word.
    ///
    /// # Safety
    /// The function must have an argument at that index, or the index must be that of an argument register.
    #[inline(always)]
    pub unsafe fn argument(self, index: usize) -> usize {
        // SAFETY: the caller vouches for the index.
        unsafe { *ExportFrame::argument(self.0, index) }
    }

    /// Changes the argument at `index` for the real function.
    ///
    /// # Safety
    /// The function must have an argument at that index, and `value` must be valid for it.
    #[inline(always)]
    pub unsafe fn replace(self, index: usize, value: usize) {
        // SAFETY: the caller vouches for the index. By the ABI, a callee may overwrite its arguments on the stack.
        unsafe { *ExportFrame::argument(self.0, index) = value }
    }

    /// Replaces the first variadic argument with a `va_list` of all of them, makes this a call of `listed`, and runs
    /// `action` while that list is valid. So a call of `fprintf` can be forwarded to `vfprintf`. The action must make that
    /// call and return its result, since a jump to the real function would come after the list is gone.
    ///
    /// # Safety
    /// The entry point must be a variadic one, and `listed` the same function with a list as its last argument.
    #[inline(always)]
    pub unsafe fn with_list(
        self,
        listed: &'static Export,
        vectors: &VectorArguments,
        action: impl FnOnce() -> usize,
    ) -> usize {
        let fixed = listed.arity - 1;
        // SAFETY: the frame lives as long as the call, and the caller vouches for the function.
        unsafe {
            (*self.0).export = listed;
            ExportFrame::with_list(self.0, fixed, vectors, |list| {
                self.replace(fixed, list);
                action()
            })
        }
    }

    /// The definition that this call would have reached without popmeter. `None` if no loaded library has one.
    #[inline(always)]
    pub fn target(self) -> Option<ResolvedFunction> {
        self.export().next.target(self.origin().return_address)
    }

    /// Calls the function at the address `function` with this call's arguments, and returns its result.
    ///
    /// # Safety
    /// `function` must have the signature of the export, as the definition that [`Self::target`] finds does.
    #[inline(always)]
    pub unsafe fn forward_to(self, function: usize) -> usize {
        // SAFETY: the caller vouches for the function, and this is the export's own arity.
        unsafe { self.forward_with(function, self.export().arity) }
    }

    /// Like [`Self::forward_to`], for a caller that knows the number of arguments as a constant.
    ///
    /// # Safety
    /// `function` must have the signature of the export, and `arity` must be the export's. If all of its arguments are
    /// passed in registers, `arity` may be the number of those registers.
    #[inline(always)]
    pub unsafe fn forward_with(self, function: usize, arity: usize) -> usize {
        // SAFETY: these are the program's own arguments, and none is read past the last.
        unsafe {
            let argument = |index| if index < arity.max(REGISTER_ARGUMENTS) { self.argument(index) } else { 0 };
            match arity {
                ..=REGISTER_ARGUMENTS => {
                    call_for_word(function, std::array::from_fn::<_, REGISTER_ARGUMENTS, _>(argument))
                }
                _ if arity <= 8 => call_for_word(function, std::array::from_fn::<_, 8, _>(argument)),
                _ => call_for_word(function, std::array::from_fn::<_, MAX_ARITY, _>(argument)),
            }
        }
    }
}

/// The most arguments that any exported function has, which `clEnqueueReadBufferRect` does.
const MAX_ARITY: usize = 14;

/// Calls a function that returns an `int`.
///
/// # Safety
/// As for [`call_for_word`].
#[inline(always)]
pub unsafe fn call<const N: usize>(function: usize, arguments: [usize; N]) -> c_int {
    // SAFETY: the caller vouches for the function and its arguments.
    unsafe { call_for_word(function, arguments) as c_int }
}

/// Calls the function at the address `function`, and returns the word in its result register. Zeros may be passed as
/// further arguments, which does no harm since the caller clears the stack.
///
/// # Safety
/// `function` must be a C function whose arguments are all integers or pointers, and these values must be valid for it.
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
            _ => with!(0 1 2 3 4 5 6 7 8 9 10 11 12 13),
        }
    }
}
