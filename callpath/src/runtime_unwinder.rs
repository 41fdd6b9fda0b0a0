//! The C runtime's unwinder. It works on any processor, but is slow and does not tell which words it has read.

use std::ffi::{c_int, c_void};

/// A frame, as the function that it has called sees it.
#[derive(Clone, Copy)]
pub struct Caller {
    pub return_address: usize,
    pub stack_pointer: usize,
    pub is_interrupted: bool,
}

type Visitor<'a> = &'a mut dyn FnMut(Caller) -> bool;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: &mut c_int) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Shows the calling thread's frames, innermost first, for as long as `goes_on` says. That must not panic.
pub fn walk(mut goes_on: impl FnMut(Caller) -> bool) {
    extern "C" fn visit(frame: *mut c_void, visitor: *mut c_void) -> c_int {
        let mut is_interrupted = 0;
        // SAFETY: the frame is the unwinder's, and the visitor is the one passed below.
        unsafe {
            let (return_address, stack_pointer) =
                (_Unwind_GetIPInfo(frame, &mut is_interrupted), _Unwind_GetCFA(frame));
            (!(*visitor.cast::<Visitor<'_>>())(Caller {
                return_address,
                stack_pointer,
                is_interrupted: is_interrupted != 0,
            }))
            .into()
        }
    }
    let mut visitor: Visitor<'_> = &mut goes_on;
    // SAFETY: `visit` expects exactly this argument, and ends the walk by returning anything but 0.
    unsafe { _Unwind_Backtrace(visit, (&raw mut visitor).cast()) };
}
