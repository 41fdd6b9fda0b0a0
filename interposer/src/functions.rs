//! The hooks that `-finstrument-functions` calls. The C library has empty ones, so such a program needs no stub.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use popmeter_callpath::{Address, OutOfMemory, StableMap, is_in_signal_handler};
use popmeter_profile::entry::Call;
use popmeter_profile::{Thread, with_known_thread};

use crate::{filter, marks};

/// By its address, whether a function is filtered out or muted.
static IS_LEFT_OUT: StableMap<AtomicBool> = StableMap::new();
/// It outlasts a measurement that gives way to another, as the muting does.
pub static MUTED: Mutex<Vec<Address>> = Mutex::new(Vec::new());
pub static MUTES: AtomicBool = AtomicBool::new(true);

#[cold]
fn meet(thread: &mut Thread, code: usize) -> Result<Option<&'static AtomicBool>, OutOfMemory> {
    if is_in_signal_handler() {
        return Ok(None);
    }
    let address = if filter::is_loaded() { thread.address_of(code)? } else { None };
    let is_excluded = address.is_some_and(|address| thread.as_overhead(|| filter::excludes_function(address)));
    IS_LEFT_OUT.get_or_insert_with([code], || is_excluded.into()).map(Some)
}

pub unsafe extern "C-unwind" fn enter(call: Call) -> usize {
    // SAFETY: both hooks get the function and its return address.
    let (code, caller) = unsafe { (call.argument(0), call.argument(1)) };
    let known = IS_LEFT_OUT.get([code]);
    if known.is_some_and(|is_left_out| is_left_out.load(Ordering::Relaxed)) {
        return 0;
    }
    let enter = |thread: &mut Thread| match known.map_or_else(|| meet(thread, code), |known| Ok(Some(known)))? {
        Some(is_left_out) if !is_left_out.load(Ordering::Relaxed) => thread.enter_function(call.origin(), code, caller),
        _ => Ok(()),
    };
    if with_known_thread(enter).is_none() && marks::may_start() && !is_in_signal_handler() {
        marks::mark(enter);
    }
    0
}

pub unsafe extern "C-unwind" fn exit(call: Call) -> usize {
    // SAFETY: as above.
    let code = unsafe { call.argument(0) };
    let Some(is_left_out) = IS_LEFT_OUT.get([code]) else { return 0 };
    with_known_thread(|thread| {
        if is_left_out.load(Ordering::Relaxed) {
            return thread.leave_muted_function(call.origin(), code);
        }
        let is_tiny = thread.leave_function(call.origin(), code)? && MUTES.load(Ordering::Relaxed);
        if is_tiny && !is_left_out.swap(true, Ordering::Relaxed) {
            let (address, mut muted) = (thread.address_of(code)?, MUTED.lock());
            muted.try_reserve(1)?;
            muted.extend(address);
        }
        Ok(())
    });
    0
}
