//! The functions of `popmeter.h`: named regions, and stopping and starting the measurement.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_metrics::CallClass;
use popmeter_primitives::{OutOfMemory, StableMap, keeping_errno, try_leak, try_on_own_stack};
use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::paradigms::user;
use popmeter_profile::{EventSite, Recorder, Thread, with_thread};
use popmeter_recording::Operation;
use popmeter_replay::stable_hash;

use crate::adapters::user::filter;
use crate::lifecycle::standalone;

/// The limit on the number of region names, since a program may put a step's number into each name.
const MAX_NAMES: usize = 10_000;
/// Longer names are cut.
const MAX_NAME_BYTES: usize = 1000;

/// Stands for all regions whose names come after the limit.
pub static OTHER_REGIONS: Operation = Operation { name: "[other regions]", class: CallClass::Region };

/// Returns the operation of the region with this name, which is made at its first use. `None` if the filter excludes
/// it.
fn region(name: &[u8]) -> Result<Option<&'static Operation>, OutOfMemory> {
    static BY_HASH: StableMap<Option<&Operation>> = StableMap::new();
    static NAMES: AtomicUsize = AtomicUsize::new(0);
    let name = &name[..name.len().min(MAX_NAME_BYTES)];
    let key = [stable_hash(name.iter().map(|&byte| byte.into())) as usize];
    match BY_HASH.get(key) {
        Some(&region) => Ok(region),
        None if NAMES.fetch_add(1, Ordering::Relaxed) >= MAX_NAMES => Ok(Some(&OTHER_REGIONS)),
        None => try_on_own_stack(|| {
            // Bytes that are not UTF-8 are escaped, so that different names stay different.
            let chunks = name.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()));
            let text = Some(chunks.collect::<String>()).filter(|text| !text.is_empty());
            let region =
                try_leak(Operation { name: text.map_or("[unnamed]", |text| text.leak()), class: CallClass::Region })?;
            BY_HASH
                .get_or_insert_with(key, || Some(&*region).filter(|region| !filter::excludes_region(region.name)))
                .copied()
        }),
    }
}

/// Whether a measurement is running, or [`with_started_thread`] could start one.
pub fn may_record() -> bool {
    Recorder::running().is_some() || standalone::may_start_implicitly()
}

/// Runs `action` on the calling thread's state. If no init call or parallel region has started a measurement, this
/// starts one. Returns 0, as the result of a handler.
pub fn with_started_thread(action: impl FnOnce(&mut Thread) -> Result<(), OutOfMemory>) -> usize {
    if Recorder::running().is_none() {
        keeping_errno(standalone::start_implicitly);
    }
    with_thread(action);
    0
}

/// The name that a call gives to its region. A null pointer counts as an empty name.
///
/// # Safety
/// The call's arguments must be a C string, or a pointer to bytes and their number.
unsafe fn name<'a>(call: InterceptedCall) -> &'a [u8] {
    // SAFETY: the caller vouches for the two forms of arguments, and the arity tells which this is.
    unsafe {
        match (call.argument(0), call.export().arity) {
            (0, _) => &[],
            (text, 1) => CStr::from_ptr(text as *const c_char).to_bytes(),
            (bytes, _) => std::slice::from_raw_parts(bytes as *const u8, call.argument(1)),
        }
    }
}

pub unsafe extern "C-unwind" fn begin(call: InterceptedCall) -> usize {
    // SAFETY: the exports with this handler take a string, or bytes and their number.
    let name = unsafe { name(call) };
    with_started_thread(|thread| {
        region(name)?.map_or(Ok(()), |region| user::begin_region(thread, &EventSite::call(region, call.origin())))
    })
}

pub unsafe extern "C-unwind" fn end(call: InterceptedCall) -> usize {
    // SAFETY: the exports with this handler take a string, or bytes and their number.
    let name = unsafe { name(call) };
    with_started_thread(|thread| region(name)?.map_or(Ok(()), |region| user::end_region(thread, region, call.origin())))
}

/// Starts or stops the measurement on the calling thread.
pub fn set_measuring(call: InterceptedCall, is_on: bool) -> usize {
    with_started_thread(|thread| {
        if is_on { user::resume_measuring(thread, call.origin()) } else { user::stop_measuring(thread, call.origin()) }
    })
}

pub unsafe extern "C-unwind" fn start(call: InterceptedCall) -> usize {
    set_measuring(call, true)
}

pub unsafe extern "C-unwind" fn stop(call: InterceptedCall) -> usize {
    set_measuring(call, false)
}
