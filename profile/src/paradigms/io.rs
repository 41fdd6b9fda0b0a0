//! POSIX and stdio calls on files. A program may make them anywhere, even in a signal handler, where unwinding is not
//! safe.

use popmeter_callpath::is_in_signal_handler;
use popmeter_metrics::Count;
use popmeter_primitives::OutOfMemory;

use crate::accounting::path_node::PathNode;
use crate::accounting::totals::NodeMetrics;
use crate::thread::site::EventSite;
use crate::thread::state::{ThreadCore, Visit};

/// Finds the call path of a call on a file, trying the successor of `last` first. `None` if the call is not to be
/// measured.
#[inline(always)]
fn locate_file_call(
    thread: &mut ThreadCore,
    last: &PathNode,
    site: &EventSite,
) -> Result<Option<&'static PathNode>, OutOfMemory> {
    match thread.locator.known(last, site, thread.base) {
        None if !is_in_signal_handler(&site.origin) && !thread.locator.is_from_runtime(site.origin)? => {
            thread.leave_dead_functions(site.origin, thread.clock.now())?;
            thread.locator.locate(site, thread.base, &thread.regions, &mut thread.profile).map(Some)
        }
        known => Ok(known),
    }
}

/// Enters a call on a file. The thread must be computing. Returns `None` in a signal handler, and for the OpenMP
/// runtime's own calls.
#[inline]
pub fn enter_file_call(thread: &mut ThreadCore, site: &EventSite) -> Result<Option<Visit>, OutOfMemory> {
    let now = thread.clock.now();
    let last = thread.profile.last;
    let Some(path) = locate_file_call(thread, last, site)? else { return Ok(None) };
    thread.profile.enter(now, path)?;
    Ok(Some(thread.note_open_call(site, path)))
}

/// Like [`enter_file_call`], for a call that is too short to time. Its time stays a part of the computation, and the
/// caller only adds its counts to the result.
#[inline]
pub fn find_file_call(thread: &mut ThreadCore, site: &EventSite) -> Result<Option<&'static NodeMetrics>, OutOfMemory> {
    let last = thread.profile.pause_path();
    Ok(locate_file_call(thread, last, site)?.map(|path| path.metrics))
}

/// Takes back a call that has turned out not to be on a file, such as the opening of a device. Its time counts as
/// computation.
pub fn retract_file_call(thread: &mut ThreadCore, visit: Visit) {
    if thread.is_in(visit) {
        visit.metrics().add(Count::Visits, 1u64.wrapping_neg());
        thread.profile.resume(thread.profile.since, thread.profile.last, false);
    }
}
