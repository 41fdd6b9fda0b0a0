//! Functions that the compiler has instrumented. They are regions that begin and end with a frame on the stack.
//!
//! Inside such a function, the stack is unwound only up to its frame. So each frame is in the call tree once.

use popmeter_callpath::{Origin, is_in_signal_handler};
use popmeter_metrics::{CallClass, Count};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::Operation;

use crate::thread::region_stack::{FunctionActivation, OpenRegion, RegionKey};
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;

/// The operation of all instrumented functions. Each is named after its code when the profile is written.
static FUNCTION: Operation = Operation { name: "", class: CallClass::Function };

/// A function may be muted, which ends its measurement, once one of its call paths has this many visits on a thread.
const FREQUENT_VISITS: u64 = 5000;
/// A function is muted only if its visits take fewer nanoseconds than this on average.
const TINY_NANOS: u64 = 2000;
/// Enters the function that starts at the address `code` and will return to `caller`. `origin` is its call of the entry
/// hook.
#[inline]
pub fn enter_function(thread: &mut ThreadCore, origin: Origin, code: usize, caller: usize) -> Result<(), OutOfMemory> {
    let site = EventSite::call(&FUNCTION, origin).with_code(code);
    if !thread.prepare_for_region(&site)? {
        return Ok(());
    }
    let now = thread.clock.now();
    let function = FunctionActivation {
        code,
        caller,
        hook: origin.return_address,
        stack_pointer: origin.stack_pointer,
        since: now,
    };
    let key = RegionKey { operation: &FUNCTION, function: Some(function) };
    if thread.fold_into_open(key, 1) {
        return Ok(());
    }
    let path = match thread.locator.known(thread.profile.last, &site, thread.base) {
        Some(path) => path,
        None if is_in_signal_handler(&site.origin) => return Ok(()),
        None => {
            thread.leave_dead_functions(origin, now)?;
            thread.locator.locate(&site, thread.base, &thread.regions, &mut thread.profile)?
        }
    };
    thread.push_region(key, path, 1)?;
    thread.profile.switch(now, thread.base, false)?;
    if thread.is_worth_logging(path) {
        thread.log_span(thread.base.node, thread.profile.since, thread.profile.since);
    }
    Ok(())
}

/// Leaves the function that starts at `code`. Returns whether it has turned out so short and so frequent that it should
/// be muted.
#[inline]
pub fn leave_function(thread: &mut ThreadCore, origin: Origin, code: usize) -> Result<bool, OutOfMemory> {
    let is_it = |key: &RegionKey| key.function.is_some_and(|function| function.code == code);
    let found = thread.regions.innermost(thread.nesting_level, is_it);
    let Some(index) = found else { return Ok(false) };
    if thread.is_busy(&EventSite::call(&FUNCTION, origin))? || thread.profile.is_paused() {
        return Ok(false);
    }
    if thread.regions.open[index].folded > 0 {
        thread.regions.open[index].folded -= 1;
        return Ok(false);
    }
    // If a function that was entered later still has its frame further up the stack, this exit belongs to a visit whose
    // entry was not seen, as in a signal handler.
    let mut above = thread.regions.open[index + 1..].iter().filter_map(|region| region.key.function);
    if above.any(|function| function.stack_pointer > origin.stack_pointer) {
        return Ok(false);
    }
    let OpenRegion { path, outer, .. } = thread.regions.open[index];
    thread.leave_functions_from(index, thread.clock.now())?;
    let visits = path.metrics.get(Count::Visits);
    let tiny_ticks = || thread.recorder.ticks(TINY_NANOS);
    Ok(visits >= FREQUENT_VISITS && path.inclusive.get() < visits * tiny_ticks() && !std::ptr::eq(path, outer))
}

/// Like [`leave_function`], for a muted function. Its entry was recorded only if that came before the muting.
#[inline]
pub fn leave_muted_function(thread: &mut ThreadCore, origin: Origin, code: usize) -> Result<(), OutOfMemory> {
    let last = thread.regions.open.last().and_then(|region| region.key.function);
    if last.is_some_and(|function| function.code == code) {
        leave_function(thread, origin, code)?;
    }
    Ok(())
}
