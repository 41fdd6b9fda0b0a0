//! A timer on a thread's CPU time, which sends that thread a signal. Neither `fork` nor `exec` passes it on.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

/// It is ignored by default, so it cannot kill a program that resets its handlers.
pub const SAMPLE_SIGNAL: c_int = libc::SIGURG;
/// Tells popmeter's signals from those of the program's timers.
const MARK: usize = 0x706f_706d_6574_6572;
const NONE: i32 = -1;
const SECOND: u64 = 1_000_000_000;

/// Whether the kernel sends such signals only on its way back to the program, so that they interrupt no system call.
/// That is so on x86-64 from Linux 5.10.
pub fn timers_never_interrupt() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let numbers: Vec<u32> = release.split(['.', '-']).map_while(|number| number.trim().parse().ok()).collect();
    numbers[..] >= [5, 10][..]
}

/// The CPU time of the calling thread. Safe in a signal handler.
pub fn thread_cpu_nanos() -> u64 {
    crate::clock::read(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn is_sample(info: &libc::siginfo_t) -> bool {
    // SAFETY: a timer's signal has a value.
    info.si_code == libc::SI_TIMER && unsafe { info.si_value() }.sival_ptr as usize == MARK
}

pub struct CpuTimer(AtomicI32);

impl Default for CpuTimer {
    fn default() -> Self {
        Self(AtomicI32::new(NONE))
    }
}

impl CpuTimer {
    /// Starts it for the calling thread. Fails if that blocks the signal, since it might then fetch it with `sigwait`.
    pub fn start(&self, period: u64) -> bool {
        let mut id: c_int = NONE;
        // SAFETY: all structures are initialised, and these are the kernel's own forms of the calls.
        unsafe {
            let (mut event, mut blocked): (libc::sigevent, libc::sigset_t) = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SAMPLE_SIGNAL);
            (event.sigev_value.sival_ptr, event.sigev_notify_thread_id) = (MARK as _, crate::thread_id());
            if libc::sigismember(&blocked, SAMPLE_SIGNAL) != 0
                || libc::syscall(libc::SYS_timer_create, libc::CLOCK_THREAD_CPUTIME_ID, &event, &mut id) != 0
            {
                return false;
            }
            self.0.store(id, Ordering::Relaxed);
        }
        self.set(period, period).is_some()
    }

    /// Lets it go off in `first` nanoseconds, or never if that is 0. Returns the time that was left. Safe in a signal
    /// handler.
    pub fn set(&self, first: u64, period: u64) -> Option<u64> {
        let time = |nanos| libc::timespec { tv_sec: (nanos / SECOND) as _, tv_nsec: (nanos % SECOND) as _ };
        let [new, mut old] = [libc::itimerspec { it_interval: time(period), it_value: time(first) }; 2];
        let id = Some(self.0.load(Ordering::Relaxed)).filter(|&id| id != NONE)?;
        // SAFETY: both structures are initialised.
        let is_set = unsafe { libc::syscall(libc::SYS_timer_settime, id, 0, &new, &mut old) == 0 };
        is_set.then_some(old.it_value.tv_sec as u64 * SECOND + old.it_value.tv_nsec as u64)
    }

    /// Any thread of the process that started it may call this.
    pub fn stop(&self) {
        let id = self.0.swap(NONE, Ordering::Relaxed);
        if id != NONE {
            // SAFETY: the timer is ours, and only one caller gets its id.
            unsafe { libc::syscall(libc::SYS_timer_delete, id) };
        }
    }
}
