//! The living threads that the program has started with `pthread_create`.
//!
//! A pool may be started long before a measurement is, so this list is kept in every process. It takes no lock and no
//! memory from the heap, and so stays usable in the child of a `fork`.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use popmeter_counters::{CpuTimer, thread_id};
use popmeter_primitives::keeping_errno;

/// The most threads in the list. Further ones are not sampled unless they make a measured call.
const CAPACITY: usize = 1024;
/// The nanoseconds of CPU time after which [`StartedThread::first_signal`] expires.
pub(crate) const FIRST_SIGNAL_NANOS: u64 = 1_000_000;

/// One entry of the list. The creating thread fills it in before the new one starts.
pub struct StartedThread {
    is_taken: AtomicBool,
    /// The kernel's id of the thread, or 0 while that is not running.
    pub(crate) id: AtomicI32,
    /// The function that the thread is to run, and its argument.
    pub(crate) function: AtomicUsize,
    pub(crate) argument: AtomicUsize,
    /// When it was created, on the monotonic clock.
    pub(crate) created: AtomicU64,
    /// Whether it is known to belong to a runtime such as MPI.
    pub(crate) is_of_runtime: AtomicBool,
    /// The address of the recorder in whose call tree `node` is the thread's call path, or 0.
    pub(crate) recorder: AtomicUsize,
    pub(crate) node: AtomicU32,
    /// How many started threads there are between this one and the process's first.
    pub(crate) depth: AtomicU32,
    /// For a thread that has yet to set itself up for sampling: a timer whose signal makes it do so.
    pub(crate) first_signal: CpuTimer,
}

static LIST: [StartedThread; CAPACITY] = [const { StartedThread::free() }; CAPACITY];
/// The key under which each thread has its entry.
static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

pub(crate) fn reserve_key() {
    unsafe extern "C" fn on_thread_exit(entry: *mut c_void) {
        // SAFETY: the value is an entry of the static list.
        keeping_errno(|| unsafe { &*entry.cast::<StartedThread>() }.release());
    }
    let mut key = 0;
    // SAFETY: the destructor gets only the values that this module stores.
    if KEY.get().is_none() && unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) } == 0 {
        KEY.get_or_init(|| key);
    }
}

impl StartedThread {
    const fn free() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            id: AtomicI32::new(0),
            function: AtomicUsize::new(0),
            argument: AtomicUsize::new(0),
            created: AtomicU64::new(0),
            is_of_runtime: AtomicBool::new(false),
            recorder: AtomicUsize::new(0),
            node: AtomicU32::new(0),
            depth: AtomicU32::new(0),
            first_signal: CpuTimer::stopped(),
        }
    }

    /// Takes a free entry, if there is one.
    pub(crate) fn take() -> Option<&'static Self> {
        reserve_key();
        KEY.get()?;
        LIST.iter()
            .find(|entry| !entry.is_taken.load(Ordering::Relaxed) && !entry.is_taken.swap(true, Ordering::Acquire))
    }

    /// Frees the entry, since its thread has exited or could not be started.
    pub fn release(&self) {
        self.id.store(0, Ordering::SeqCst);
        self.first_signal.stop();
        self.is_taken.store(false, Ordering::Release);
    }

    /// Makes this the calling thread's entry.
    pub(crate) fn claim(&'static self) {
        if let Some(&key) = KEY.get() {
            // SAFETY: the key has been made, and its destructor takes such an entry.
            unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(self).cast()) };
        }
        self.id.store(thread_id(), Ordering::SeqCst);
    }

    /// The calling thread's entry. This function is async-signal-safe.
    pub(crate) fn current() -> Option<&'static Self> {
        // SAFETY: the value is null, or an entry of the static list.
        unsafe { libc::pthread_getspecific(*KEY.get()?).cast::<Self>().as_ref() }
    }

    /// The entries of the running threads, each with its thread's id.
    pub(crate) fn running() -> impl Iterator<Item = (&'static Self, i32)> {
        LIST.iter().map(|entry| (entry, entry.id.load(Ordering::SeqCst))).filter(|&(_, id)| id != 0)
    }

    /// The functions of the running threads, and of those whose entries have not been taken again since they exited.
    pub(crate) fn functions() -> impl Iterator<Item = usize> {
        LIST.iter().map(|entry| entry.function.load(Ordering::Relaxed)).take_while(|&function| function != 0)
    }

    /// Pauses the timer for the first signal if `is_held`, and otherwise lets it go on. Returns whether that has changed
    /// anything.
    pub(crate) fn hold(&self, is_held: bool) -> bool {
        let left = self.first_signal.set(if is_held { 0 } else { FIRST_SIGNAL_NANOS }, FIRST_SIGNAL_NANOS);
        left.is_some_and(|left| (left > 0) == is_held)
    }
}
