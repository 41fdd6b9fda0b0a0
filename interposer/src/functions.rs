//! The hooks that `-finstrument-functions` calls. The C library has empty ones, so such a program needs no stub.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;
use popmeter_callpath::{Origin, is_in_signal_handler};
use popmeter_primitives::{OutOfMemory, StableMap};
use popmeter_profile::entry::Call;
use popmeter_profile::{Thread, with_known_thread};
use popmeter_recording::Address;

use crate::{filter, marks};

/// What is known of the address that the hooks get for a function.
#[derive(Default)]
struct Function {
    /// One more than [`UNLOADS`] when this was last checked.
    checked: AtomicU64,
    address: Mutex<Option<Address>>,
    /// Where it really starts.
    code: AtomicUsize,
    /// Filtered out, or muted.
    is_left_out: AtomicBool,
}

static FUNCTIONS: StableMap<Function> = StableMap::new();
/// Counts the calls after which an address may be another function's.
pub static UNLOADS: AtomicU64 = AtomicU64::new(0);
/// It outlasts a measurement that gives way to another, as the muting does.
pub static MUTED: Mutex<Vec<Address>> = Mutex::new(Vec::new());
pub static MUTES: AtomicBool = AtomicBool::new(true);

#[cold]
fn meet(thread: &mut Thread, given: usize, origin: Origin) -> Result<Option<&'static Function>, OutOfMemory> {
    if is_in_signal_handler() {
        return Ok(None);
    }
    let (unloads, function) = (UNLOADS.load(Relaxed), FUNCTIONS.get_or_insert_with([given], Function::default)?);
    // A program that is not position-independent can make its own stub the address of a library's function.
    let is_stub = thread.address_of(given)?.is_some_and(|address| address.offset != address.function);
    let hook = origin.return_address - 1;
    let code =
        thread.address_of(hook)?.filter(|_| is_stub).map_or(given, |at| hook - (at.offset - at.function) as usize);
    let (address, mut known) = (thread.address_of(code)?, function.address.lock());
    if std::mem::replace(&mut *known, address) != address {
        let is_excluded = |address| filter::is_loaded() && thread.as_overhead(|| filter::excludes_function(address));
        function.is_left_out.store(address.is_some_and(is_excluded), Relaxed);
    }
    function.code.store(code, Relaxed);
    function.checked.store(unloads + 1, Ordering::Release);
    Ok(Some(function))
}

pub unsafe extern "C-unwind" fn enter(call: Call) -> usize {
    // SAFETY: both hooks get the function and its return address.
    let (given, caller) = unsafe { (call.argument(0), call.argument(1)) };
    let known =
        FUNCTIONS.get([given]).filter(|function| function.checked.load(Ordering::Acquire) > UNLOADS.load(Relaxed));
    if known.is_some_and(|function| function.is_left_out.load(Relaxed)) {
        return 0;
    }
    let enter = |thread: &mut Thread| match known
        .map_or_else(|| meet(thread, given, call.origin()), |known| Ok(Some(known)))?
    {
        Some(function) if !function.is_left_out.load(Relaxed) => {
            thread.enter_function(call.origin(), function.code.load(Relaxed), caller)
        }
        _ => Ok(()),
    };
    if with_known_thread(enter).is_none() && marks::may_start() && !is_in_signal_handler() {
        marks::mark(enter);
    }
    0
}

pub unsafe extern "C-unwind" fn exit(call: Call) -> usize {
    // SAFETY: as above.
    let Some(function) = FUNCTIONS.get([unsafe { call.argument(0) }]) else { return 0 };
    let code = function.code.load(Relaxed);
    with_known_thread(|thread| {
        if function.is_left_out.load(Relaxed) {
            return thread.leave_muted_function(call.origin(), code);
        }
        let is_tiny = thread.leave_function(call.origin(), code)? && MUTES.load(Relaxed);
        if is_tiny && !function.is_left_out.swap(true, Relaxed) {
            let mut muted = MUTED.lock();
            muted.try_reserve(1)?;
            muted.extend(*function.address.lock());
        }
        Ok(())
    });
    0
}
