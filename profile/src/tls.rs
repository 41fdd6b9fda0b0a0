//! The one way into measurement, and the one thread-local pointer behind it.
//!
//! The pointer is initial-exec TLS, declared in assembly. In a shared library `thread_local!` goes through the loader,
//! which is slower and can allocate. There is no destructor, so calls made while a thread exits still work.

use std::arch::{asm, global_asm};
use std::cell::RefCell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use popmeter_callpath::{OutOfMemory, try_leak};

use crate::{Recorder, Thread};

global_asm!(
    ".pushsection .tbss.popmeter_thread, \"awT\", @nobits",
    ".globl popmeter_thread",
    ".hidden popmeter_thread",
    ".p2align 3",
    "popmeter_thread: .zero 8",
    ".popsection",
);

struct Local {
    recorder: &'static Recorder,
    errno: *mut c_int,
    /// Borrowed while popmeter's own code runs, which keeps out a signal handler that makes a measured call.
    thread: RefCell<Thread>,
}

#[inline(always)]
fn local() -> Option<&'static Local> {
    let pointer: *const Local;
    // SAFETY: reads this thread's copy of the variable above, which is null or set by `set_local`.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + popmeter_thread@GOTTPOFF]",
            "mov {0}, qword ptr fs:[{0}]",
            out(reg) pointer,
            options(nostack, preserves_flags, readonly),
        );
        pointer.as_ref()
    }
}

fn set_local(local: &'static Local) {
    // SAFETY: writes this thread's copy of the variable above.
    unsafe {
        asm!(
            "mov {offset}, qword ptr [rip + popmeter_thread@GOTTPOFF]",
            "mov qword ptr fs:[{offset}], {local}",
            offset = out(reg) _,
            local = in(reg) local,
            options(nostack, preserves_flags),
        );
    }
}

/// Runs `action` so that the program notices nothing: `errno` is kept, and a fault only stops the recorder.
#[inline(always)]
fn contained<T>(recorder: &Recorder, errno: *mut c_int, action: impl FnOnce() -> Result<T, OutOfMemory>) -> Option<T> {
    // SAFETY: `errno` is this thread's.
    let saved = unsafe { *errno };
    let result = match catch_unwind(AssertUnwindSafe(action)) {
        Ok(Ok(value)) => Some(value),
        Ok(Err(OutOfMemory)) => recorder.fail(None),
        Err(panic) => recorder.fail(Some(panic)),
    };
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}

#[cold]
fn attach(recorder: &'static Recorder) -> Option<&'static Local> {
    // SAFETY: always returns the calling thread's `errno`.
    let errno = unsafe { libc::__errno_location() };
    contained(recorder, errno, || {
        let local = try_leak(Local { recorder, errno, thread: RefCell::new(Thread::new(recorder)?) })?;
        set_local(local);
        Ok(&*local)
    })
}

/// Lends the calling thread's state, making it if need be. Does nothing unless a recorder is running.
#[inline(always)]
pub fn with_thread<T>(action: impl FnOnce(&mut Thread) -> Result<T, OutOfMemory>) -> Option<T> {
    let recorder = Recorder::running()?;
    let local = match local() {
        Some(local) if std::ptr::eq(local.recorder, recorder) => local,
        _ => attach(recorder)?,
    };
    let mut thread = local.thread.try_borrow_mut().ok()?;
    contained(recorder, local.errno, || action(&mut thread))
}
