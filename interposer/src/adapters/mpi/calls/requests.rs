//! Cancelling and freeing a request (MPI 5.0, sections 3.7.3 and 3.8.4).

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::adapters::mpi::library::arguments::Handles;
use crate::adapters::mpi::library::handle::SUCCESS;
use crate::adapters::mpi::traffic::requests;
use crate::adapters::mpi::traffic::requests::{RequestSlot, RequestState};
use crate::adapters::mpi::wrapper::CallContext;

/// Set once a receive has been freed without its size being seen.
pub static FREED_ACTIVE_RECEIVE: AtomicBool = AtomicBool::new(false);

pub fn cancel(cx: CallContext, request: Handles) -> c_int {
    // Where threads call MPI at once, another may be completing the request, so this one must not write to its slot.
    if let Some(slot) = request.input().and_then(requests::slot)
        && !cx.mpi.concurrent.load(Ordering::Relaxed)
    {
        requests::note_cancel(slot);
    }
    cx.timed()
}

/// `MPI_Request_free`. The request is forgotten before the call: once it is freed, another thread may get its handle.
pub fn free(cx: CallContext, request: Handles) -> c_int {
    let handle = request.input();
    let slot = handle.and_then(requests::slot);
    let request = RequestState::from(slot.map(RequestSlot::get).unwrap_or_default());
    if let Some(slot) = slot {
        slot.set_first(0);
    }
    if request.awaits_data() {
        FREED_ACTIVE_RECEIVE.store(true, Ordering::Relaxed);
    }
    let result = cx.counts(|thread, metrics| {
        request.count_free(thread, metrics);
        Ok(())
    });
    if result == SUCCESS {
        if let Some(handle) = handle {
            request.release(handle);
        }
    } else if let Some(slot) = slot {
        slot.set_first(request.flags);
    }
    result
}
