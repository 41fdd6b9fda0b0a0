//! Enters an interposed call, and passes it on to the OpenMP runtime.

use std::ffi::CStr;

use popmeter_arch::REGISTER_ARGUMENTS;
use popmeter_callpath::linking::{NextDefinition, is_own};
use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::{EventSite, Visit, with_thread};

use crate::coverage;
use crate::events::CODE_WORD;

/// A function that every OpenMP runtime has and popmeter does not export. Its address tells copies of a runtime apart.
pub const PROBE_SYMBOL: &CStr = c"omp_get_thread_num";

/// Makes the real call, in the copy of the runtime that the code at the address `caller` uses. A process may have
/// several copies, since Python wheels each bring their own.
#[inline(always)]
pub fn forward_for(call: InterceptedCall, caller: impl FnOnce() -> usize) -> usize {
    // SAFETY: the target is the next definition of the export's own name.
    unsafe { call.forward_to(target_for(call, caller)) }
}

#[inline(always)]
fn target_for(call: InterceptedCall, caller: impl FnOnce() -> usize) -> usize {
    let next = &call.export().next;
    match next.global() {
        Some(address) => address,
        None => in_local_scope(next, caller),
    }
}

#[cold]
#[inline(never)]
fn in_local_scope(next: &NextDefinition, caller: impl FnOnce() -> usize) -> usize {
    next.target(caller()).map_or_else(|| next.fail_as_undefined(), |target| target.address)
}

/// Makes the real call, in the copy of the runtime that its caller uses.
#[inline(always)]
pub fn forward(call: InterceptedCall) -> usize {
    forward_for(call, move || caller_of(call))
}

/// Like [`forward`], with fewer instructions and a smaller stack frame.
///
/// # Safety
/// All arguments of the function must be passed in registers.
#[inline(always)]
pub unsafe fn forward_registers(call: InterceptedCall) -> usize {
    // SAFETY: the target is the next definition of the export's own name, and the caller vouches for the arguments.
    unsafe { call.forward_with(target_for(call, move || caller_of(call)), REGISTER_ARGUMENTS) }
}

/// An address in the module that has made the call.
fn caller_of(call: InterceptedCall) -> usize {
    // After a tail call from a region's body, the return address lies in popmeter. The body's own address then tells
    // the runtime.
    let of_team = || with_thread(|thread| Ok(thread.openmp.team().map(|(team, _)| team.payload(CODE_WORD)))).flatten();
    let direct = call.origin().return_address;
    if is_own(direct) { of_team().unwrap_or(direct) } else { direct }
}

#[inline(always)]
pub fn site_of(call: InterceptedCall) -> EventSite {
    EventSite::call(call.export().operation, call.origin())
}

/// Enters the call. `None` if it is not measured.
#[inline(always)]
pub fn enter_call(call: InterceptedCall) -> Option<Visit> {
    if coverage::is_disabled() { None } else { popmeter_profile::enter_call(call) }
}

/// Enters the call if it is to go untimed, and returns whether it is. If not, [`enter_timed`] must follow.
#[inline(always)]
pub fn enter_untimed(call: InterceptedCall) -> bool {
    !coverage::is_disabled() && popmeter_profile::enter_untimed(&site_of(call)).is_some()
}

/// Like [`enter_call`], for a call that could have gone untimed.
#[inline(never)]
pub fn enter_timed(call: InterceptedCall) -> Option<Visit> {
    if coverage::is_disabled() { None } else { popmeter_profile::enter_timed(move || site_of(call)) }
}
