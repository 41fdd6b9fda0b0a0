//! The calls that make and free communicators (MPI 5.0, chapter 7).

use std::ffi::c_int;

use popmeter_eventlog::CollectivePattern;

use crate::adapters::mpi::library::arguments::Handles;
use crate::adapters::mpi::library::handle::Handle;
use crate::adapters::mpi::objects::{comm_ids, communicators};
use crate::adapters::mpi::traffic::counts::Traffic;
use crate::adapters::mpi::traffic::requests;
use crate::adapters::mpi::traffic::requests::Persistence;
use crate::adapters::mpi::wrapper::CallContext;

/// `MPI_Comm_dup` and its variants. A nonblocking one has a `request`.
pub fn duplicate(cx: CallContext, parent: Handle, made: Handles, request: Option<Handles>) -> c_int {
    cx.counts(|thread, metrics| {
        // SAFETY: the call has succeeded, and so has set its results. Open MPI and MPICH set the new handle at once,
        // even in a nonblocking call.
        let (made, request) = unsafe { (made.get(0), request.map(|request| request.get(0))) };
        comm_ids::note_copy(thread, cx.mpi, parent, made, CollectivePattern::NewCommunicator)?;
        let traffic = Traffic::without_data(parent, CollectivePattern::NewCommunicator);
        match request {
            Some(request) => requests::add(thread, cx.mpi, request, Persistence::Once, traffic, metrics),
            None => traffic.partners.log(thread, cx.mpi, None),
        }
    })
}

/// A call such as `MPI_Comm_split`, which all members of `parent` make.
pub fn derive(cx: CallContext, parent: Handle, made: Handles) -> c_int {
    // SAFETY: the call has succeeded, and so has set the handle.
    cx.counts(|thread, _| comm_ids::note_derived(thread, cx.mpi, parent, unsafe { made.get(0) }))
}

/// A call such as `MPI_Comm_create_group`, in which only the members of `made` take part. `tag` must give the same
/// value on all of them, and is called only after success.
pub fn create_among_members(cx: CallContext, tag: impl Fn() -> u64, made: Handles) -> c_int {
    // SAFETY: the call has succeeded, and so has set the handle.
    cx.counts(|thread, _| comm_ids::note_created_by_members(thread, cx.mpi, tag(), unsafe { made.get(0) }))
}

/// `MPI_Comm_free` and `MPI_Comm_disconnect`. The communicator is forgotten even if the call is made inside a callback.
pub fn free(cx: CallContext, comm: Handles) -> c_int {
    let Some(comm) = comm.input() else { return cx.timed() };
    communicators::free(comm, || comm_ids::free(comm, || cx.timed()))
}
