//! POSIX and stdio calls on files. A program may make them anywhere, even in a signal handler, where unwinding is not
//! safe.

use popmeter_callpath::is_in_signal_handler;
use popmeter_metrics::Count;
use popmeter_primitives::OutOfMemory;

use crate::accounting::path_node::PathNode;
use crate::accounting::totals::NodeMetrics;
use crate::thread::site::EventSite;
use crate::thread::state::{ThreadCore, Visit};

/// Finds the call path of a call on a file that the cache does not have, as [`ThreadCore::find_new_path`] does. `None` if
/// the call is not to be measured.
#[cold]
fn find_new_path(
    thread: &mut ThreadCore,
    site: &EventSite,
    began: u64,
) -> Result<Option<(&'static PathNode, u64)>, OutOfMemory> {
    if is_in_signal_handler(&site.origin) || thread.locator.is_from_runtime(site.origin)? {
        return Ok(None);
    }
    thread.find_new_path(site, began).map(Some)
}

/// Enters a call on a file. The thread must be computing. Returns `None` in a signal handler, and for the OpenMP
/// runtime's own calls.
#[inline]
pub fn enter_file_call(thread: &mut ThreadCore, site: &EventSite) -> Result<Option<Visit>, OutOfMemory> {
    let now = thread.clock.now();
    let found = match thread.locator.known(thread.profile.last, site, thread.base) {
        Some(path) => Some((path, 0)),
        None => find_new_path(thread, site, now)?,
    };
    let Some((path, unwinding)) = found else { return Ok(None) };
    thread.enter_path(now, path, unwinding)?;
    Ok(Some(thread.note_open_call(site, path)))
}

/// Like [`enter_file_call`], for a call that is too short to time. Its time stays a part of the computation, and the
/// caller only adds its counts to the result.
#[inline]
pub fn find_file_call(thread: &mut ThreadCore, site: &EventSite) -> Result<Option<&'static NodeMetrics>, OutOfMemory> {
    let path = match thread.locator.known(thread.profile.pause_path(), site, thread.base) {
        Some(path) => path,
        None => {
            let Some((path, unwinding)) = find_new_path(thread, site, thread.clock.now())? else { return Ok(None) };
            thread.profile.count_start_as_overhead(unwinding);
            thread.polls.interrupt();
            path
        }
    };
    thread.note_located(site, thread.base, path, false)?;
    Ok(Some(path.metrics))
}

/// Takes back a call that has turned out not to be on a file, such as the opening of a device. Its time counts as
/// computation.
pub fn retract_file_call(thread: &mut ThreadCore, visit: Visit) {
    if thread.is_in(visit) {
        visit.metrics().add(Count::Visits, 1u64.wrapping_neg());
        thread.profile.resume(thread.profile.since, thread.profile.last, false);
    }
}
