//! Yields and sleeps. One that follows an empty poll is timed, so that the recorder can tell it from work.
//!
//! The C library's functions do not call each other through these symbols, so each is exported. C++'s
//! `std::this_thread` and Python's `time.sleep` end in one of them.

use std::ffi::c_int;

use popmeter_profile::entry::{Continuation, InterceptedCall};
use popmeter_profile::{Pause, begin_pause, end_pause};

use crate::host::c_library::{call_real, pass_on, unmeasured_exports};

unmeasured_exports! {
    EXPORTS;
    yield_core: sched_yield thrd_yield;
    sleep: usleep nanosleep clock_nanosleep thrd_sleep;
    sleep_without_descriptors::<0>: select;
    sleep_without_descriptors::<1>: poll;
}

extern "C-unwind" fn yield_core(call: InterceptedCall) -> Continuation {
    pause(call, Pause::Yield)
}

extern "C-unwind" fn sleep(call: InterceptedCall) -> Continuation {
    pause(call, Pause::Sleep)
}

/// Handles a call that is a sleep if the number of descriptors, its argument at the index `COUNT`, is zero.
extern "C-unwind" fn sleep_without_descriptors<const COUNT: usize>(call: InterceptedCall) -> Continuation {
    // SAFETY: the index is that of an argument register.
    if unsafe { call.argument(COUNT) } as c_int == 0 { sleep(call) } else { pass_on(call) }
}

/// Nothing is borrowed during the real call, in which the thread may be cancelled or run a signal handler.
#[inline(always)]
fn pause(call: InterceptedCall, kind: Pause) -> Continuation {
    let Some(began) = begin_pause() else { return pass_on(call) };
    let result = call_real(call);
    end_pause(kind, began);
    Continuation::returning(result)
}
