//! `MPI_Type_free` and `MPI_Group_free`. They are not measured. popmeter only has to see them coming, since a call on
//! another thread may be using the object.

use std::ffi::c_int;

use popmeter_profile::entry::InterceptedCall;

use crate::adapters::mpi::library::arguments::{Handles, Parameter};
use crate::adapters::mpi::library::handle::Handle;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::wrapper::{CallContext, forward};

/// Makes a call that frees the object behind its first argument, after passing that object to `before_free`.
pub fn announced(call: InterceptedCall, before_free: fn(&MpiLibrary, Handle)) -> c_int {
    if let Some(cx) = CallContext::of(call) {
        // SAFETY: both calls take a pointer to a handle as their only argument.
        if let Some(handle) = unsafe { Handles::read(call, cx.mpi, 0) }.input() {
            before_free(cx.mpi, handle);
        }
    }
    forward(call)
}
