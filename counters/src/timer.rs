//! The timer that triggers stack samples. It runs on one thread's CPU time and sends its signal to that thread, so a
//! sleeping thread is never disturbed. Neither `fork` nor `exec` passes such a timer on.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicI32, Ordering};

use popmeter_primitives::signal_mask;

use crate::usage::thread_id;

/// The signal that the timers send. `SIGURG` is ignored by default, so it cannot kill a program that resets its
/// handlers.
pub const SAMPLE_SIGNAL: c_int = libc::SIGURG;
/// The value that popmeter's timers send with their signal, to tell it from the program's own. It is "popmeter" in
/// ASCII.
const SIGNAL_VALUE: usize = 0x706f_706d_6574_6572;
const NO_TIMER: i32 = -1;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Whether the kernel sends the signals of CPU timers only on its way back to user space, so that they never make one
/// of the program's system calls fail with `EINTR`. That is so on x86-64 from Linux 5.10 on.
pub fn timers_never_interrupt() -> bool {
    // SAFETY: all zeros is a valid value, and the call fills the fields with C strings.
    let release = unsafe {
        let mut system: libc::utsname = std::mem::zeroed();
        libc::uname(&mut system);
        CStr::from_ptr(system.release.as_ptr()).to_string_lossy().into_owned()
    };
    let numbers: Vec<u32> = release.split(|c: char| !c.is_ascii_digit()).map_while(|part| part.parse().ok()).collect();
    numbers[..] >= [5, 10][..]
}

/// Whether the program has blocked the timers' signal on the calling thread.
pub fn is_sample_signal_blocked() -> bool {
    signal_mask::of_program() & signal_mask::only(SAMPLE_SIGNAL) != 0
}

/// Whether a signal comes from a [`CpuTimer`].
pub fn is_sample(info: &libc::siginfo_t) -> bool {
    // SAFETY: `si_value` is set in every signal whose code is SI_TIMER.
    info.si_code == libc::SI_TIMER && unsafe { info.si_value() }.sival_ptr as usize == SIGNAL_VALUE
}

/// A periodic timer on one thread's CPU time. It holds the kernel's id of the timer, or `NO_TIMER` while stopped.
pub struct CpuTimer(AtomicI32);

impl Default for CpuTimer {
    fn default() -> Self {
        Self(AtomicI32::new(NO_TIMER))
    }
}

impl CpuTimer {
    /// Starts the timer for the calling thread, with a `period` in nanoseconds, and returns whether that has worked. It
    /// refuses if the thread blocks the signal, because the program might then receive it through `sigwait`.
    pub fn start(&self, period: u64) -> bool {
        let mut id: c_int = NO_TIMER;
        // SAFETY: all zeros is a valid value of the structure, and the raw system call takes an `int` for the id.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = thread_id();
            event.sigev_signo = SAMPLE_SIGNAL;
            event.sigev_value.sival_ptr = SIGNAL_VALUE as _;
            if is_sample_signal_blocked()
                || libc::syscall(libc::SYS_timer_create, libc::CLOCK_THREAD_CPUTIME_ID, &event, &mut id) != 0
            {
                return false;
            }
            self.0.store(id, Ordering::Relaxed);
        }
        self.set(period, period).is_some()
    }

    /// Makes the timer expire after `first` nanoseconds and then every `period`, or pauses it if `first` is 0. Returns
    /// the nanoseconds that were left until it would have expired, or `None` if this process has no such timer. This
    /// function is async-signal-safe.
    pub fn set(&self, first: u64, period: u64) -> Option<u64> {
        let time = |nanos| libc::timespec {
            tv_sec: (nanos / NANOS_PER_SECOND) as _,
            tv_nsec: (nanos % NANOS_PER_SECOND) as _,
        };
        let [new, mut old] = [libc::itimerspec { it_interval: time(period), it_value: time(first) }; 2];
        let id = Some(self.0.load(Ordering::Relaxed)).filter(|&id| id != NO_TIMER)?;
        // SAFETY: `new` and `old` are valid `itimerspec` structures.
        let is_set = unsafe { libc::syscall(libc::SYS_timer_settime, id, 0, &new, &mut old) == 0 };
        is_set.then_some(old.it_value.tv_sec as u64 * NANOS_PER_SECOND + old.it_value.tv_nsec as u64)
    }

    /// Deletes the timer. Any thread may call this, but not in a forked child, where the id can belong to another
    /// timer.
    pub fn stop(&self) {
        let id = self.0.swap(NO_TIMER, Ordering::Relaxed);
        if id != NO_TIMER {
            // SAFETY: the id is that of popmeter's own timer, and the swap gives it to only one caller.
            unsafe { libc::syscall(libc::SYS_timer_delete, id) };
        }
    }
}
