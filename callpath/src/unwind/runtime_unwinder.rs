//! The C runtime's unwinder (`_Unwind_Backtrace` in libgcc). It works on any processor, but it is slow. It also does
//! not tell which stack words it has read, so its results cannot be cached. And it faults where an unwind table is
//! wrong, so it is used only on the user's request.

use std::ffi::{c_int, c_void};

/// One frame of the stack, as the function that it has called sees it.
#[derive(Clone, Copy)]
pub struct CallerFrame {
    /// The address at which the frame's function continues.
    pub return_address: usize,
    /// The stack pointer once the call has returned.
    pub stack_pointer: usize,
    /// Whether a signal has interrupted this frame, so that the frames inside it belong to a signal handler.
    pub is_interrupted: bool,
}

type FrameVisitor<'a> = &'a mut dyn FnMut(CallerFrame) -> bool;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: &mut c_int) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Passes the calling thread's frames to `should_continue`, innermost first, until that returns false. It must not
/// panic.
pub fn walk(mut should_continue: impl FnMut(CallerFrame) -> bool) {
    extern "C" fn visit(frame: *mut c_void, visitor: *mut c_void) -> c_int {
        let mut is_interrupted = 0;
        // SAFETY: `frame` is the context that the unwinder passes to this callback, and `visitor` is the pointer that
        // `walk` gave it.
        unsafe {
            let return_address = popmeter_arch::without_signature(_Unwind_GetIPInfo(frame, &mut is_interrupted));
            let stack_pointer = _Unwind_GetCFA(frame);
            let caller = CallerFrame { return_address, stack_pointer, is_interrupted: is_interrupted != 0 };
            let should_continue = &mut *visitor.cast::<FrameVisitor<'_>>();
            c_int::from(!should_continue(caller))
        }
    }
    let mut visitor: FrameVisitor<'_> = &mut should_continue;
    // SAFETY: `visit` gets back the pointer to `visitor`, which outlives the call. Any result but 0 ends the walk.
    unsafe { _Unwind_Backtrace(visit, (&raw mut visitor).cast()) };
}
