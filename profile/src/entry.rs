//! From an exported symbol to its handler, and on to the real function.

use std::ffi::c_int;

use popmeter_arch::REGISTER_ARGUMENTS;
use popmeter_callpath::Origin;
use popmeter_callpath::linking::{Next, Target};
use popmeter_recording::Operation;

pub use popmeter_arch::VectorArguments;

/// One exported symbol.
pub struct Export {
    pub next: Next,
    pub operation: &'static Operation,
    pub arity: usize,
}

type EntryFrame = popmeter_arch::Frame<Export>;

/// A call in progress. It exists only inside the handler that it was made for.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct InterceptedCall(*mut EntryFrame);

impl InterceptedCall {
    #[inline(always)]
    pub fn export(self) -> &'static Export {
        // SAFETY: the frame lives as long as the call.
        unsafe { (*self.0).export }
    }

    #[inline(always)]
    pub fn origin(self) -> Origin {
        // SAFETY: as above.
        let return_address = unsafe { (*self.0).return_address };
        Origin { return_address, stack_pointer: self.0 as usize + size_of::<EntryFrame>(), registers: self.0 as usize }
    }

    /// # Safety
    /// The function must have that many arguments.
    #[inline(always)]
    pub unsafe fn argument(self, index: usize) -> usize {
        // SAFETY: the caller vouches for the index.
        unsafe { *EntryFrame::argument(self.0, index) }
    }

    /// # Safety
    /// The function must have that many arguments, and take `value` for this one.
    #[inline(always)]
    pub unsafe fn replace(self, index: usize, value: usize) {
        // SAFETY: arguments on the stack belong to the callee.
        unsafe { *EntryFrame::argument(self.0, index) = value }
    }

    /// Makes the last argument a `va_list` of all from that place on, and runs `action` while that is valid.
    ///
    /// # Safety
    /// The entry point must be a variadic one, and its export that of the function which takes the list.
    #[inline(always)]
    pub unsafe fn with_list<T>(self, vectors: &VectorArguments, action: impl FnOnce() -> T) -> T {
        let fixed = self.export().arity - 1;
        // SAFETY: the frame lives as long as the call, and the caller vouches for the function.
        unsafe {
            EntryFrame::with_list(self.0, fixed, vectors, |list| {
                self.replace(fixed, list);
                action()
            })
        }
    }

    #[inline(always)]
    pub fn target(self) -> Option<Target> {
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
