//! Threads of popmeter's own, and a word for them to wait on.
//!
//! The standard library's threads would not do. They take the loader's lock as they start, and the thread that waits
//! for them may be holding it.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use popmeter_counters::thread_id;
use popmeter_primitives::signal_mask;

use crate::host::guard::guarded;

/// The stack size to try first, in bytes.
const STACK: usize = 512 << 10;

type BackgroundWork = Box<dyn FnOnce() + Send>;

pub struct BackgroundThread(libc::pthread_t);

impl BackgroundThread {
    /// Runs `work` on a new thread, which has all signals blocked and so takes none of the program's. `None` if no
    /// thread can be started.
    pub fn spawn(work: impl FnOnce() + Send + 'static) -> Option<Self> {
        extern "C" fn run(work: *mut c_void) -> *mut c_void {
            // SAFETY: this is the box that `spawn` has made.
            guarded(unsafe { *Box::from_raw(work.cast::<BackgroundWork>()) });
            thread_id() as usize as *mut c_void
        }
        let work = Box::into_raw(Box::new(Box::new(work) as BackgroundWork));
        let mut thread = 0;
        let mut attributes = MaybeUninit::uninit();
        // SAFETY: the attributes are initialised before their use, and the box goes to the thread.
        let create = |stack: Option<usize>| unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            if let Some(size) = stack {
                libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), size);
            }
            let result = libc::pthread_create(&mut thread, attributes.as_ptr(), run, work.cast());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            result == 0
        };
        // The program's thread-local data is taken from a thread's stack, and may not fit into a small one. The default
        // size is tried then.
        signal_mask::blocking(signal_mask::ASYNCHRONOUS, || [Some(STACK), None].into_iter().any(create))
            .then_some(Self(thread))
    }

    /// Waits until the thread has ended, and no longer counts as one of the process.
    pub fn join(self) {
        let mut id = std::ptr::null_mut();
        // SAFETY: `spawn` has made the thread, and this consumes its only handle.
        unsafe { libc::pthread_join(self.0, &mut id) };
        wait_until_released(id as i32);
    }
}

/// Waits until the kernel has let go of a thread that has exited. That happens a moment after it has woken those who
/// join the thread, or under a debugger when that has taken note.
pub fn wait_until_released(thread: i32) {
    let start = Instant::now();
    // SAFETY: the call takes no pointer, and signal 0 only tests whether the thread exists.
    let exists = || unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), thread, 0) } == 0;
    while exists() && start.elapsed() < Duration::from_secs(1) {
        std::thread::sleep(Duration::from_micros(20));
    }
}

/// A word that threads can wait on. All methods are safe in a signal handler, but may change `errno`.
pub struct FutexWord(AtomicU32);

impl FutexWord {
    pub const fn new(value: u32) -> Self {
        Self(AtomicU32::new(value))
    }

    /// The word's address, for the kernel to write to. Its futex is not a private one, as the kernel's wake-ups are not.
    pub fn as_ptr(&self) -> *mut u32 {
        self.0.as_ptr()
    }

    pub fn get(&self) -> u32 {
        self.0.load(Ordering::SeqCst)
    }

    /// Applies `change` atomically, wakes all waiting threads, and returns the previous value.
    pub fn update(&self, change: impl Fn(u32) -> u32) -> u32 {
        let before = self.0.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |value| Some(change(value)));
        // SAFETY: the futex is a word of `self`, which outlives the system call.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
        before.unwrap_or_else(|value| value)
    }

    /// Returns the value once `waits` no longer holds for it, or `limit` has passed.
    pub fn wait_while(&self, limit: Option<Duration>, waits: impl Fn(u32) -> bool) -> u32 {
        const LONGEST: Duration = Duration::from_secs(1 << 20);
        let start = Instant::now();
        loop {
            let value = self.0.load(Ordering::SeqCst);
            let left = limit.map_or(LONGEST, |limit| limit.saturating_sub(start.elapsed()));
            if left.is_zero() || !waits(value) {
                return value;
            }
            let left = libc::timespec { tv_sec: left.min(LONGEST).as_secs() as _, tv_nsec: left.subsec_nanos().into() };
            // SAFETY: the futex is a word of `self`, which outlives the system call, and the timeout is initialised.
            unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), libc::FUTEX_WAIT, value, &left) };
        }
    }
}
