//! The way into the recorder for calls that may be throttled. [`crate::throttle`] has the model.

use popmeter_callpath::Origin;
use popmeter_recording::Operation;

use crate::accounting::counters::EntryKind;
use crate::accounting::totals::NodeMetrics;
use crate::thread::site::EventSite;
use crate::thread::state::Visit;
use crate::thread_local::{borrowed_if_running, enter, with_known_thread};

/// Like [`enter`], for a call that [`enter_untimed`] has declined.
#[inline(always)]
pub fn enter_timed(site: impl Fn() -> EventSite) -> Option<Visit> {
    // A runtime calls some of its own entry points, and also reports the calls whose wrapper has entered them already.
    if borrowed_if_running().is_some_and(|thread| thread.untimed_call().is_some()) {
        return None;
    }
    let visit = enter(&site)?;
    with_known_thread(|thread| thread.note_timed(&site(), visit));
    Some(visit)
}

/// Enters a call that a runtime's callback reports, and that may go untimed. The callback for its end must try
/// [`leave_untimed_callback`] first.
#[inline(always)]
pub fn enter_throttled_callback(site: impl Fn() -> EventSite) {
    if enter_untimed(&site()).is_none() {
        enter_timed(site);
    }
}

/// If this call is to go untimed, enters it and returns the totals to which its counts are to be added. [`leave_untimed`]
/// must then follow. Otherwise the hardware counts end here, so that popmeter's next steps do not count as the program's. The caller
/// must then go on to [`enter_timed`] or [`with_known_thread`], which resume them if the call is not measured after all.
#[inline(always)]
pub fn enter_untimed(site: &EventSite) -> Option<&'static NodeMetrics> {
    let mut thread = borrowed_if_running()?;
    let metrics = thread.enter_untimed(site);
    if metrics.is_none() && thread.untimed_call().is_none() {
        thread.profile.suspend_counting(EntryKind::Throttled);
    }
    metrics
}

/// Like [`enter_untimed`], for a call whose time stays a part of the computation. Nothing need follow.
#[inline(always)]
pub fn count_untimed(operation: &'static Operation, return_address: usize) -> Option<&'static NodeMetrics> {
    let mut thread = borrowed_if_running()?;
    let base = thread.base;
    Some(thread.count_untimed(operation, return_address, base)?.metrics)
}

/// Leaves the untimed call that was made at `origin`.
#[inline(always)]
pub fn leave_untimed(origin: Origin) {
    if let Some(mut thread) = borrowed_if_running() {
        thread.leave_untimed(origin.stack_pointer);
    }
}

/// Leaves the untimed call in progress if a runtime's callback has entered it. Returns whether there was any untimed call.
#[inline(always)]
pub fn leave_untimed_callback() -> bool {
    let Some(mut thread) = borrowed_if_running().filter(|thread| thread.untimed_call().is_some()) else { return false };
    thread.leave_untimed(0);
    true
}
