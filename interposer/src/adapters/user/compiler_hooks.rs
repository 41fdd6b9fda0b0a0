//! The hooks that `-finstrument-functions` calls at each function's entry and exit. The C library has empty ones, so
//! such a program also runs without popmeter and needs no stub. If it has hooks of its own in a library, those are
//! called too.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use popmeter_callpath::{Origin, is_in_signal_handler};
use popmeter_primitives::{Mutex, OutOfMemory, StableMap, reserve_on_own_stack, try_on_own_stack};
use popmeter_profile::entry::{Continuation, InterceptedCall};
use popmeter_profile::paradigms::user;
use popmeter_profile::{Thread, with_known_thread};
use popmeter_recording::Address;

use crate::adapters::user::{filter, regions};
use crate::host::c_library::pass_on;

/// What is known about a function, which is found by the address that the hooks get for it.
#[derive(Default)]
struct InstrumentedFunction {
    /// One more than the value of [`UNLOADS`] when the other fields were last checked, or 0 if they never were.
    checked: AtomicU64,
    /// The module and the offset of the function's start.
    address: Mutex<Option<Address>>,
    /// The address at which the function really starts. The hooks may get that of a PLT stub instead.
    code: AtomicUsize,
    /// Whether the function is filtered out, or muted for being too short and too frequent.
    is_left_out: AtomicBool,
}

static FUNCTIONS: StableMap<InstrumentedFunction> = StableMap::new();
/// Counts the calls of `dlclose`, after each of which an address may be another function's.
pub static UNLOADS: AtomicU64 = AtomicU64::new(0);
/// The functions that have been muted. Like the muting itself, this list outlasts a measurement that another replaces.
pub static MUTED: Mutex<Vec<Address>> = Mutex::new(Vec::new());
/// Whether the settings allow muting.
pub static MUTES: AtomicBool = AtomicBool::new(true);

#[cold]
#[inline(never)]
fn look_up_on_own_stack(
    thread: &mut Thread,
    given: usize,
    origin: Origin,
) -> Result<Option<&'static InstrumentedFunction>, OutOfMemory> {
    try_on_own_stack(|| look_up_function(thread, given, origin))
}

/// Finds out which function the address `given` stands for, and applies the filter if it is a new one. `origin` is the
/// function's call of the hook. `None` in a signal handler, where that is not safe.
#[cold]
fn look_up_function(
    thread: &mut Thread,
    given: usize,
    origin: Origin,
) -> Result<Option<&'static InstrumentedFunction>, OutOfMemory> {
    if is_in_signal_handler(&origin) {
        return Ok(None);
    }
    let unloads = UNLOADS.load(Relaxed);
    let function = FUNCTIONS.get_or_insert_with([given], InstrumentedFunction::default)?;
    // In a program that is not position-independent, the address of a library's function can be that of the program's
    // own PLT stub. The real start is then found from the place of the hook's call.
    let is_stub = thread.address_of(given)?.is_some_and(|address| address.offset != address.function);
    let hook = origin.return_address - 1;
    let code =
        thread.address_of(hook)?.filter(|_| is_stub).map_or(given, |at| hook - (at.offset - at.function) as usize);
    let address = thread.address_of(code)?;
    let mut known = function.address.lock();
    if std::mem::replace(&mut *known, address) != address {
        let is_excluded = |address| filter::is_loaded() && thread.as_overhead(|| filter::excludes_function(address));
        function.is_left_out.store(address.is_some_and(is_excluded), Relaxed);
    }
    function.code.store(code, Relaxed);
    function.checked.store(unloads + 1, Ordering::Release);
    Ok(Some(function))
}

/// Handles `__cyg_profile_func_enter`.
pub extern "C-unwind" fn enter(call: InterceptedCall) -> Continuation {
    enter_function(call);
    pass_on(call)
}

/// Handles `__cyg_profile_func_exit`.
pub extern "C-unwind" fn exit(call: InterceptedCall) -> Continuation {
    leave_function(call);
    pass_on(call)
}

#[inline(always)]
fn enter_function(call: InterceptedCall) {
    // SAFETY: both hooks get the function and its return address.
    let (given, caller) = unsafe { (call.argument(0), call.argument(1)) };
    let known =
        FUNCTIONS.get([given]).filter(|function| function.checked.load(Ordering::Acquire) > UNLOADS.load(Relaxed));
    if known.is_some_and(|function| function.is_left_out.load(Relaxed)) {
        return;
    }
    let enter = |thread: &mut Thread| match known
        .map_or_else(|| look_up_on_own_stack(thread, given, call.origin()), |known| Ok(Some(known)))?
    {
        Some(function) if !function.is_left_out.load(Relaxed) => {
            user::enter_function(thread, call.origin(), function.code.load(Relaxed), caller)
        }
        _ => Ok(()),
    };
    if with_known_thread(enter).is_none() && regions::may_record() && !is_in_signal_handler(&call.origin()) {
        regions::with_started_thread(enter);
    }
}

#[inline(always)]
fn leave_function(call: InterceptedCall) {
    // SAFETY: the hook's first argument is the function.
    let Some(function) = FUNCTIONS.get([unsafe { call.argument(0) }]) else { return };
    let code = function.code.load(Relaxed);
    with_known_thread(|thread| {
        if function.is_left_out.load(Relaxed) {
            return user::leave_muted_function(thread, call.origin(), code);
        }
        let is_tiny = user::leave_function(thread, call.origin(), code)? && MUTES.load(Relaxed);
        if is_tiny && !function.is_left_out.swap(true, Relaxed) {
            let mut muted = MUTED.lock();
            reserve_on_own_stack(&mut muted, 1)?;
            muted.extend(*function.address.lock());
        }
        Ok(())
    });
}
