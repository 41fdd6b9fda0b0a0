//! Regions that the program marks itself. Each is a node of the call tree, under which later call paths hang.
//!
//! The time in which the program has the measurement stopped is a region too, which reports leave out. So the event log
//! goes on meanwhile, and the messages of ranks that stop at different times still match.

use popmeter_callpath::Origin;
use popmeter_metrics::CallClass;
use popmeter_primitives::OutOfMemory;
use popmeter_recording::Operation;

use crate::thread::region_stack::RegionKey;
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;

/// The region that a thread is in while the program has the measurement stopped.
pub static STOPPED: Operation = Operation { name: "[measurement off]", class: CallClass::Stopped };
/// Marks the place in the program at which a region has ended, so that the computation after it has a call path.
static AFTER_REGION: Operation = Operation { name: "", class: CallClass::Mark };

/// Begins the region that is the operation of `site`. Inside a measured call this does nothing.
pub fn begin_region(thread: &mut ThreadCore, site: &EventSite) -> Result<(), OutOfMemory> {
    thread.begin_at(site, RegionKey::region(site.operation()), 1)
}

/// Ends the innermost open region of `operation`, and the user regions that have begun inside it and are still open.
/// Those, and an end without a beginning, are counted as the program's mistakes.
pub fn end_region(thread: &mut ThreadCore, operation: &'static Operation, origin: Origin) -> Result<(), OutOfMemory> {
    if !thread.prepare_for_region(&EventSite::call(operation, origin))? {
        return Ok(());
    }
    let Some(index) = innermost(thread, operation) else {
        // To start a measurement that is already running is no mistake.
        let is_stopped = thread.regions.open.iter().any(|region| region.key.operation.class == CallClass::Stopped);
        thread.profile.totals.repaired_regions.add((operation.class != CallClass::Stopped || is_stopped).into());
        return Ok(());
    };
    if thread.regions.open[index].folded > 0 {
        thread.regions.open[index].folded -= 1;
        return Ok(());
    }
    let now = thread.clock.now();
    let last = thread.base;
    let inner = thread.close_regions_from(index, now)?;
    thread.log_span(last.node, thread.profile.since, thread.profile.since);
    let after = thread.locator.locate(
        &EventSite::call(&AFTER_REGION, origin),
        thread.base,
        &thread.regions,
        &mut thread.profile,
    )?;
    thread.continue_at(now, after)?;
    thread.note_stop(operation, false);
    // Only user regions must nest with each other. Functions, and the stopping and starting of the measurement, may
    // overlap them, so what was open inside goes on.
    let should_go_on =
        |inner: &RegionKey| operation.class != CallClass::Region || inner.operation.class != CallClass::Region;
    thread.profile.totals.repaired_regions.add(inner.iter().filter(|inner| !should_go_on(inner)).count() as u64);
    thread.reopen_all(inner, should_go_on)
}

/// Begins the stopped region, unless the thread is in it already.
pub fn stop_measuring(thread: &mut ThreadCore, origin: Origin) -> Result<(), OutOfMemory> {
    if innermost(thread, &STOPPED).is_some() {
        Ok(())
    } else {
        begin_region(thread, &EventSite::call(&STOPPED, origin))
    }
}

/// Ends the stopped region that [`stop_measuring`] has begun.
pub fn resume_measuring(thread: &mut ThreadCore, origin: Origin) -> Result<(), OutOfMemory> {
    end_region(thread, &STOPPED, origin)
}

fn innermost(thread: &ThreadCore, operation: &'static Operation) -> Option<usize> {
    thread.regions.innermost(thread.nesting_level, |key| std::ptr::eq(key.operation, operation))
}
