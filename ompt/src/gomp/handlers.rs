//! What the interposed functions do. Their signatures are those of libgomp's ABI, which LLVM's runtime also offers.
//!
//! Each handler is safe to call only through the export whose row names it.

use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::{Visit, enter_and, leave, with_thread};

use crate::coverage;
use crate::events::{acquired, released};
use crate::gomp::forward::{enter_call, forward, site_of};

#[inline(always)]
fn measured(call: InterceptedCall, before: impl FnOnce(), after: impl FnOnce(Visit, usize)) -> usize {
    let Some(visit) = enter_call(call) else { return forward(call) };
    before();
    let result = forward(call);
    after(visit, result);
    result
}

pub unsafe extern "C-unwind" fn timed(call: InterceptedCall) -> usize {
    measured(call, || (), |visit, _| leave(visit))
}

#[inline(always)]
fn at_barrier(call: InterceptedCall, is_barrier: impl FnOnce(usize) -> bool) -> usize {
    let enter = || {
        enter_and(
            #[inline(always)]
            move || site_of(call),
            #[inline(always)]
            |thread| thread.openmp.arrive_at_barrier(&thread.core),
        )
    };
    let Some(visit) = (if coverage::is_disabled() { None } else { enter() }) else { return forward(call) };
    let result = forward(call);
    if is_barrier(result) {
        with_thread(|thread| thread.openmp.leave_barrier(&mut thread.core, visit));
    } else {
        leave(visit);
    }
    result
}

pub unsafe extern "C-unwind" fn barrier(call: InterceptedCall) -> usize {
    at_barrier(call, |_| true)
}

/// This is a barrier except for the thread that is to run the `single`, which gets null and has its barrier later.
pub unsafe extern "C-unwind" fn single_copy_start(call: InterceptedCall) -> usize {
    at_barrier(call, |data| data != 0)
}

/// A lock is known by its address. The unnamed critical section and the lock for atomics are known by their kind.
fn lock_of(call: InterceptedCall) -> u64 {
    // SAFETY: the call has an argument.
    let address = (call.export().arity > 0).then(|| unsafe { call.argument(0) });
    address.unwrap_or(std::ptr::from_ref(call.export().operation) as usize) as u64
}

pub unsafe extern "C-unwind" fn acquire(call: InterceptedCall) -> usize {
    measured(call, || (), |visit, _| acquired(visit, lock_of(call)))
}

pub unsafe extern "C-unwind" fn try_acquire(call: InterceptedCall) -> usize {
    measured(call, || (), |visit, got| if got as u32 == 0 { leave(visit) } else { acquired(visit, lock_of(call)) })
}

pub unsafe extern "C-unwind" fn unset_lock(call: InterceptedCall) -> usize {
    measured(call, || released(lock_of(call)), |visit, _| leave(visit))
}

pub unsafe extern "C-unwind" fn end_section(call: InterceptedCall) -> usize {
    released(lock_of(call));
    forward(call)
}
