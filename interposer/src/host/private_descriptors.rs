//! Does work with files on a thread that has a table of descriptors to itself.
//!
//! The program's other threads run on meanwhile. They may count on getting the next free descriptor, or may have used
//! up all that there are. The work may also be due in a signal handler, where `pthread_create` could deadlock. So the
//! thread is made with `clone`, and borrows the thread-local storage of its creator, which only waits for it.

use std::ffi::{c_int, c_uint, c_void};
use std::time::Duration;

use popmeter_primitives::own_stack::OwnStack;
use popmeter_primitives::{on_own_stack, signal_mask};

use crate::host::background::{FutexWord, wait_until_released};
use crate::host::guard::{guarded, without_write_signals};

struct Task<W, T> {
    work: Option<W>,
    result: Option<T>,
}

impl<W: FnOnce() -> T, T> Task<W, T> {
    fn run(&mut self) {
        self.result = self.work.take().and_then(|work| guarded(|| without_write_signals(work)));
    }

    extern "C" fn run_on_new_thread(task: *mut c_void) -> c_int {
        // SAFETY: the system calls close only this thread's own copies of the descriptors. The creator leaves the task
        // alone until this thread has ended.
        unsafe {
            if libc::syscall(libc::SYS_close_range, 0, c_uint::MAX, libc::CLOSE_RANGE_UNSHARE) != 0 {
                libc::syscall(libc::SYS_unshare, libc::CLONE_FILES);
            }
            (*task.cast::<Self>()).run();
        }
        0
    }

    /// Runs the task on a new thread, or on this one if none can be started.
    fn finish(mut self: Box<Self>, timeout: Option<Duration>) -> Option<T> {
        const SHARED: c_int =
            libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_SIGHAND | libc::CLONE_THREAD;
        // The kernel sets this to 0 when the thread has ended.
        let is_running = Box::new(FutexWord::new(1));
        // SAFETY: the stack, the task and the word outlive the thread, since they are leaked if it does not end.
        let start = |stack: OwnStack| unsafe {
            let (top, flags) = (stack.usable().end as *mut c_void, SHARED | libc::CLONE_CHILD_CLEARTID);
            let task = (&raw mut *self).cast();
            let thread = libc::clone(Self::run_on_new_thread, top, flags, task, 0usize, 0usize, is_running.as_ptr());
            (thread > 0).then_some((thread, stack))
        };
        match OwnStack::pooled().ok().and_then(start) {
            None => self.run(),
            Some((thread, _stack)) if is_running.wait_while(timeout, |is_running| is_running != 0) == 0 => {
                wait_until_released(thread)
            }
            running => {
                std::mem::forget((running, is_running, self));
                return None;
            }
        }
        self.result
    }
}

/// Runs `work` with descriptors of its own, and waits for its result. `None` if it panics, or takes longer than
/// `timeout`. It is then left running, so a timeout is only for a process that is about to end.
///
/// This is async-signal-safe as far as `work` is, provided that the thread holds none of popmeter's locks.
pub fn with_private_descriptors<T: Send + 'static>(
    timeout: Option<Duration>,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let finish = || Box::new(Task { work: Some(work), result: None }).finish(timeout);
    on_own_stack(|| guarded(|| signal_mask::blocking(signal_mask::ASYNCHRONOUS, finish)))?
}
