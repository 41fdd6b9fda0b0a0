//! A timer on a thread's CPU time that fires only while the thread runs in user space. So its signal cannot interrupt a
//! system call, on any kernel.

use std::ffi::c_int;

use perf_event_open_sys::bindings::{PERF_COUNT_SW_TASK_CLOCK, PERF_TYPE_SOFTWARE, perf_event_attr};
use perf_event_open_sys::ioctls;

use crate::perf::descriptor::PerfDescriptor;

/// The `si_code` of the timer's signal.
pub const POLL_IN: c_int = 1;
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// Opens a timer that will send `signal` to `thread` after each `period` nanoseconds. It stands still until [`run`].
pub(crate) fn open(thread: i32, period: u64, signal: c_int) -> Option<PerfDescriptor> {
    let config = PERF_COUNT_SW_TASK_CLOCK.into();
    let mut attributes = perf_event_attr { type_: PERF_TYPE_SOFTWARE, config, ..Default::default() };
    attributes.sample_period = period;
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes.set_disabled(1);
    let timer = PerfDescriptor::open(attributes, thread, None).ok()?;
    // SAFETY: the descriptor is popmeter's own, and the array has the layout of a `struct f_owner_ex`.
    let is_set = unsafe {
        libc::fcntl(timer.number, F_SETOWN_EX, &[F_OWNER_TID, thread]) == 0
            && libc::fcntl(timer.number, F_SETSIG, signal) == 0
            && libc::fcntl(timer.number, libc::F_SETFL, libc::O_ASYNC) == 0
    };
    is_set.then_some(timer)
}

/// Lets the timer run or stand still, and returns whether that has worked. This function is async-signal-safe.
pub(crate) fn run(timer: &PerfDescriptor, is_to_run: bool) -> bool {
    let request = if is_to_run { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: the descriptor is still that of the timer, and the request takes no pointer.
    timer.is_ours() && unsafe { request(timer.number, 0) } == 0
}
