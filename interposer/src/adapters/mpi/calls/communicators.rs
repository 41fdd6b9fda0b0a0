//! The calls that make and free communicators (MPI 5.0, chapter 7).

use std::cell::Cell;
use std::ffi::c_int;

use popmeter_eventlog::CollectivePattern;
use popmeter_primitives::{OutOfMemory, try_on_own_stack};
use popmeter_profile::{NodeMetrics, Thread};

use crate::adapters::mpi::library::arguments::Handles;
use crate::adapters::mpi::library::handle::{Handle, SUCCESS};
use crate::adapters::mpi::objects::{comm_ids, communicators};
use crate::adapters::mpi::traffic::counts::Traffic;
use crate::adapters::mpi::traffic::requests;
use crate::adapters::mpi::wrapper::CallContext;

/// Measures a call that sets `made` to a new communicator or window, and passes that handle to `note`. What is known of
/// an earlier object with the same handle is dropped, even if the call is made inside another and so is not measured.
pub fn create(
    cx: CallContext,
    made: Handles,
    note: &dyn Fn(&mut Thread, &'static NodeMetrics, Handle) -> Result<(), OutOfMemory>,
) -> c_int {
    let is_forgotten = Cell::new(false);
    let forget_predecessor = || {
        // SAFETY: the call has succeeded, and so has set the handle. Open MPI and MPICH do so at once, even in a
        // nonblocking call.
        let made = unsafe { made.get(0) };
        comm_ids::forget_predecessor(made);
        is_forgotten.set(true);
        made
    };
    let result = cx.counts(|thread, metrics| try_on_own_stack(|| note(thread, metrics, forget_predecessor())));
    if result == SUCCESS && !is_forgotten.get() {
        forget_predecessor();
    }
    result
}

/// `MPI_Comm_dup` and its variants. A nonblocking one has a `request`.
pub fn duplicate(cx: CallContext, parent: Handle, made: Handles, request: Option<Handles>) -> c_int {
    create(cx, made, &|thread, metrics, made| {
        communicators::learn(cx.mpi, made, parent)?;
        comm_ids::note_copy(thread, cx.mpi, parent, made, CollectivePattern::NewCommunicator)?;
        let traffic = Traffic::without_data(parent, CollectivePattern::NewCommunicator);
        // SAFETY: the call has succeeded, and so has made its request.
        match request.map(|request| unsafe { request.get(0) }) {
            Some(request) => requests::add(thread, cx.mpi, request, traffic, metrics),
            None => traffic.partners.log(thread, cx.mpi, None),
        }
    })
}

/// A call such as `MPI_Comm_split`, which all members of `parent` make.
pub fn derive(cx: CallContext, parent: Handle, made: Handles) -> c_int {
    create(cx, made, &|thread, _, made| comm_ids::note_derived(thread, cx.mpi, parent, made))
}

/// A call such as `MPI_Comm_create_group`, in which only the members of `made` take part. `tag` must give the same
/// value on all of them, and is called only after success.
pub fn create_among_members(cx: CallContext, tag: impl Fn() -> u64, made: Handles) -> c_int {
    create(cx, made, &|thread, _, made| comm_ids::note_created_by_members(thread, cx.mpi, tag(), made))
}

/// `MPI_Comm_spawn` and `MPI_Comm_spawn_multiple`. Their communicator leads to another world, and so gets no id.
pub fn spawn(cx: CallContext, made: Handles) -> c_int {
    create(cx, made, &|_, _, made| communicators::learn(cx.mpi, made, made))
}

/// `MPI_Comm_free` and `MPI_Comm_disconnect`. The communicator is forgotten even if the call is made inside a callback.
pub fn free(cx: CallContext, comm: Handles) -> c_int {
    let Some(comm) = comm.input() else { return cx.timed() };
    communicators::free(cx.mpi, comm, || comm_ids::free(cx.mpi, comm, || cx.timed()))
}
