//! The host's calls of a GPU runtime. The work on the devices is no part of the recorder: see the crate `popmeter-devices`.

use popmeter_callpath::invalidate_hits;
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{HostState, NodeId, Operation, ROOT};

use crate::thread::site::EventSite;
use crate::thread::state::{ThreadCore, Visit};

/// Enters a call of a GPU runtime. Returns `None` if it is made inside another measured call, which keeps the time.
///
/// From the first such call in the process on, `observer` is told whenever the master thread enters or leaves any call.
pub fn enter_gpu_call(
    thread: &mut ThreadCore,
    site: &EventSite,
    observer: fn(HostState),
) -> Result<Option<Visit>, OutOfMemory> {
    let recorder = thread.recorder;
    if recorder.master_observer.get().is_none() && recorder.master_observer.set(observer).is_ok() {
        recorder.first_to_mark.get_or_init(|| thread.location);
        // The master may be another thread. Its next call then leaves the fast path, and starts the observer.
        invalidate_hits();
        thread.start_observer_if_master();
    }
    thread.enter(site)
}

/// The call path under which the device work hangs that the thread submits now: that of its outermost open call.
pub fn launching_path(thread: &ThreadCore) -> NodeId {
    if thread.open_operation().is_some() { thread.profile.last.node } else { ROOT }
}

/// The location whose time the thread is counting. An OpenMP worker has that of its number in the team.
pub fn location_id(thread: &ThreadCore) -> u32 {
    thread.base.location
}

/// The call in progress, if a runtime's callback has entered it for this very operation.
pub fn entered_by_callback(thread: &ThreadCore, operation: &'static Operation) -> Option<Visit> {
    let is_same = thread.open_operation().is_some_and(|open| std::ptr::eq(open, operation));
    thread.open_callback(operation.class).filter(|_| is_same)
}
