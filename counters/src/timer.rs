//! The timer that triggers stack samples. It runs on one thread's CPU time and sends its signal to that thread, so a
//! sleeping thread is never disturbed. Neither `fork` nor `exec` passes such a timer on.
//!
//! It is a POSIX timer, except on kernels on which that could interrupt a system call. There it is a perf event.

use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering};

use popmeter_primitives::signal_mask;

use crate::perf::descriptor::PerfDescriptor;
use crate::perf::timer as perf_timer;
use crate::usage::{cpu_clock_of, thread_id};

/// The signal that the timers send. `SIGURG` is ignored by default, so it cannot kill a program that resets its
/// handlers.
pub const SAMPLE_SIGNAL: c_int = libc::SIGURG;
/// The value that popmeter's timers send with their signal, to tell it from the program's own. It is "popmeter" in
/// ASCII.
const SIGNAL_VALUE: usize = 0x706f_706d_6574_6572;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Whether the kernel sends the signals of CPU timers only on its way back to user space, so that they never make one
/// of the program's system calls fail with `EINTR`.
fn posix_timers_never_interrupt() -> bool {
    // SAFETY: all zeros is a valid value, and the call fills the fields with C strings.
    let release = unsafe {
        let mut system: libc::utsname = std::mem::zeroed();
        libc::uname(&mut system);
        CStr::from_ptr(system.release.as_ptr()).to_string_lossy().into_owned()
    };
    let numbers: Vec<u32> = release.split(|c: char| !c.is_ascii_digit()).map_while(|part| part.parse().ok()).collect();
    numbers[..] >= popmeter_arch::KERNEL_WITH_SAFE_TIMERS[..]
}

/// The kinds of timer that can trigger samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerKind {
    Posix,
    /// A perf event, which does not fire while the thread is in the kernel.
    Perf,
    /// A POSIX timer on an old kernel that forbids perf events. Its signal can make a system call fail with `EINTR`.
    Interrupting,
}

static KIND: OnceLock<TimerKind> = OnceLock::new();

/// The best kind that this system has. It must have been asked for once before a timer is started in a signal handler.
pub fn timer_kind() -> TimerKind {
    *KIND.get_or_init(|| match posix_timers_never_interrupt() {
        true => TimerKind::Posix,
        false if perf_timer::open(thread_id(), NANOS_PER_SECOND, SAMPLE_SIGNAL).is_some() => TimerKind::Perf,
        false => TimerKind::Interrupting,
    })
}

/// Whether the program has blocked the timers' signal on the calling thread.
pub fn is_sample_signal_blocked() -> bool {
    signal_mask::of_program() & signal_mask::only(SAMPLE_SIGNAL) != 0
}

/// Whether a signal comes from a [`CpuTimer`].
pub fn is_sample(info: &libc::siginfo_t) -> bool {
    if info.si_code == perf_timer::POLL_IN {
        // A program gets this code with SIGURG only if it has chosen that signal for a descriptor with `F_SETSIG`.
        return KIND.get() == Some(&TimerKind::Perf);
    }
    // SAFETY: `si_value` is set in every signal whose code is SI_TIMER.
    info.si_code == libc::SI_TIMER && unsafe { info.si_value() }.sival_ptr as usize == SIGNAL_VALUE
}

/// A periodic timer on one thread's CPU time. Any thread may use it, and all methods are async-signal-safe. In the child
/// of a `fork` or a `vfork`, it counts as stopped.
#[derive(Default)]
pub struct CpuTimer {
    /// The id of the process that has the timer, or 0 while it is stopped.
    owner: AtomicU32,
    /// The kernel's id of a POSIX timer, or the descriptor of a perf event.
    number: AtomicI32,
    /// For a perf event: its id, and whether it runs.
    event: AtomicU64,
    is_running: AtomicBool,
}

impl CpuTimer {
    pub const fn stopped() -> Self {
        Self {
            owner: AtomicU32::new(0),
            number: AtomicI32::new(0),
            event: AtomicU64::new(0),
            is_running: AtomicBool::new(false),
        }
    }

    /// Starts the timer for the thread with the id `thread`, as [`Self::set`] does, and returns whether that has worked.
    ///
    /// It must not run while the thread blocks the signal, because the program might then receive it through `sigwait`.
    pub fn start(&self, thread: i32, first: u64, period: u64) -> bool {
        self.stop();
        let mut number = 0;
        if timer_kind() == TimerKind::Perf {
            let Some(timer) = perf_timer::open(thread, period, SAMPLE_SIGNAL).map(ManuallyDrop::new) else {
                return false;
            };
            number = timer.number;
            self.event.store(timer.id, Ordering::Relaxed);
        } else {
            // SAFETY: all zeros is a valid value of the structure, and the raw system call takes an `int` for the id.
            unsafe {
                let mut event: libc::sigevent = std::mem::zeroed();
                event.sigev_notify = libc::SIGEV_THREAD_ID;
                event.sigev_notify_thread_id = thread;
                event.sigev_signo = SAMPLE_SIGNAL;
                event.sigev_value.sival_ptr = SIGNAL_VALUE as _;
                if libc::syscall(libc::SYS_timer_create, cpu_clock_of(thread), &event, &mut number) != 0 {
                    return false;
                }
            }
        }
        self.number.store(number, Ordering::Relaxed);
        self.owner.store(std::process::id(), Ordering::SeqCst);
        self.set(first, period).is_some()
    }

    pub fn is_started(&self) -> bool {
        let owner = self.owner.load(Ordering::SeqCst);
        owner != 0 && owner == std::process::id()
    }

    fn perf_event(&self) -> Option<ManuallyDrop<PerfDescriptor>> {
        let (number, id) = (self.number.load(Ordering::Relaxed), self.event.load(Ordering::Relaxed));
        (timer_kind() == TimerKind::Perf).then(|| ManuallyDrop::new(PerfDescriptor { number, id }))
    }

    /// Makes the timer expire after `first` nanoseconds and then every `period`, or pauses it if `first` is 0. Returns
    /// the nanoseconds that were left until it would have expired, or `None` if it is stopped.
    ///
    /// A perf event keeps the period with which it was started, and goes on from where it was paused.
    pub fn set(&self, first: u64, period: u64) -> Option<u64> {
        if !self.is_started() {
            return None;
        }
        if let Some(timer) = self.perf_event() {
            let left = if self.is_running.swap(first > 0, Ordering::Relaxed) { period } else { 0 };
            return perf_timer::run(&timer, first > 0).then_some(left);
        }
        let time = |nanos| libc::timespec {
            tv_sec: (nanos / NANOS_PER_SECOND) as _,
            tv_nsec: (nanos % NANOS_PER_SECOND) as _,
        };
        let [new, mut old] = [libc::itimerspec { it_interval: time(period), it_value: time(first) }; 2];
        let id = self.number.load(Ordering::Relaxed);
        // SAFETY: `new` and `old` are valid `itimerspec` structures.
        let is_set = unsafe { libc::syscall(libc::SYS_timer_settime, id, 0, &new, &mut old) == 0 };
        is_set.then_some(old.it_value.tv_sec as u64 * NANOS_PER_SECOND + old.it_value.tv_nsec as u64)
    }

    /// Deletes the timer.
    pub fn stop(&self) {
        // The swap gives the timer to only one caller.
        if !self.is_started() || self.owner.swap(0, Ordering::SeqCst) == 0 {
            return;
        }
        if let Some(timer) = self.perf_event() {
            // A forked child may still have a copy of the descriptor, which would keep the timer running.
            perf_timer::run(&timer, false);
            drop(ManuallyDrop::into_inner(timer));
        } else {
            // SAFETY: the id is that of popmeter's own timer.
            unsafe { libc::syscall(libc::SYS_timer_delete, self.number.load(Ordering::Relaxed)) };
        }
    }
}
