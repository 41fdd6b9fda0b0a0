//! `MPI_Pcontrol`, with which a program stops and starts the measurement.

use std::ffi::c_int;

use popmeter_profile::entry::InterceptedCall;

use crate::adapters::mpi::wrapper::forward;
use crate::adapters::user::regions;

/// Level 0 stops the measurement, and level 1 starts it. Tools disagree on all other levels, so those are ignored.
pub fn control(call: InterceptedCall) -> c_int {
    // SAFETY: the first argument is the level.
    if let level @ (0 | 1) = unsafe { call.argument(0) } as c_int {
        regions::set_measuring(call, level == 1);
    }
    // Another tool may take further arguments, which are in the registers that are passed on.
    forward(call)
}
