//! The file descriptors of perf events, kept out of the program's way.
//!
//! `close` is made as a raw system call. The C library's function is a cancellation point, and popmeter exports one of
//! that name itself, to measure the program's file I/O.

use std::ffi::c_int;
use std::io::{Error, Result};
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::{ID, PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use perf_event_open_sys::perf_event_open;

/// The descriptors are moved to high numbers, but the search for a free one starts here at the latest, because the
/// kernel's descriptor table grows to the highest number in use.
const MAX_FIRST_DESCRIPTOR: u64 = 4096;

/// The number of perf descriptors that all threads together have open.
static OPEN_DESCRIPTORS: AtomicU64 = AtomicU64::new(0);

/// The file descriptor of one open event.
pub(crate) struct PerfDescriptor {
    pub number: c_int,
    /// The kernel's unique id of the event. The program may close the descriptor and get the same number for a file of
    /// its own, so the id is checked before the descriptor is read or closed.
    pub id: u64,
}

fn close(number: c_int) {
    // SAFETY: both callers pass a descriptor that popmeter has opened and does not use again.
    unsafe { libc::syscall(libc::SYS_close, number) };
}

/// The id of the event behind a descriptor, or `None` if it is not that of a perf event.
fn id(number: c_int) -> Option<u64> {
    // This runs on the program's stack before each reading, and the C library's `ioctl` would take 90 bytes more of it.
    let mut id = 0;
    // SAFETY: the request writes one `u64`, and other kinds of files refuse it.
    (unsafe { libc::syscall(libc::SYS_ioctl, number, u64::from(ID), &raw mut id) } == 0).then_some(id)
}

impl PerfDescriptor {
    /// Opens an event on the thread with the id `thread`, or on the calling one if that is 0.
    pub fn open(attributes: perf_event_attr, thread: i32, leader: Option<&Self>) -> Result<Self> {
        Self::open_for(attributes, thread, -1, leader)
    }

    /// Opens an event that counts on one CPU, whichever thread runs there.
    pub fn open_on_cpu(attributes: perf_event_attr, cpu: u32) -> Result<Self> {
        Self::open_for(attributes, -1, cpu as i32, None)
    }

    /// To stay out of the program's way, popmeter takes at most a quarter of the descriptors that the process may have,
    /// and none of the low numbers.
    fn open_for(mut attributes: perf_event_attr, thread: i32, cpu: i32, leader: Option<&Self>) -> Result<Self> {
        attributes.size = size_of::<perf_event_attr>() as u32;
        let too_many = || Error::from_raw_os_error(libc::EMFILE);
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` and `attributes` are valid structures, and `low` is a new descriptor that nothing else knows.
        let number = unsafe {
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
            if OPEN_DESCRIPTORS.load(Ordering::Relaxed) >= limit.rlim_cur / 4 {
                return Err(too_many());
            }
            let leader = leader.map_or(-1, |leader| leader.number);
            let low = perf_event_open(&mut attributes, thread, cpu, leader, PERF_FLAG_FD_CLOEXEC.into());
            if low < 0 {
                return Err(Error::last_os_error());
            }
            let high =
                libc::fcntl(low, libc::F_DUPFD_CLOEXEC, (limit.rlim_cur / 4 * 3).min(MAX_FIRST_DESCRIPTOR) as c_int);
            close(low);
            high
        };
        let id = id(number).ok_or_else(too_many)?;
        OPEN_DESCRIPTORS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { number, id })
    }

    /// Whether the descriptor still refers to the event that was opened.
    pub fn is_ours(&self) -> bool {
        id(self.number) == Some(self.id)
    }
}

impl Drop for PerfDescriptor {
    fn drop(&mut self) {
        OPEN_DESCRIPTORS.fetch_sub(1, Ordering::Relaxed);
        if self.is_ours() {
            close(self.number);
        }
    }
}
