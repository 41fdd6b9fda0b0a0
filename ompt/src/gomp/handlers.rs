//! The handlers of the interposed functions for barriers, worksharing and locks. Their signatures are those of
//! libgomp's ABI.
//!
//! Each handler is safe to call only through an export whose row names it.

use popmeter_profile::entry::InterceptedCall;
use popmeter_profile::{Visit, enter_and, leave, leave_untimed, with_thread};

use crate::coverage;
use crate::events::{acquired, released};
use crate::gomp::forward::{enter_call, enter_timed, enter_untimed, forward, forward_registers, site_of};

/// Forwards a call for a lock or a barrier.
#[inline(always)]
fn forward_short(call: InterceptedCall) -> usize {
    // SAFETY: no such function has more than one argument.
    unsafe { forward_registers(call) }
}

/// Enters a call that may go untimed, and makes it with `forward`. If it is timed, `before` runs ahead of the real call, and
/// `after` gets its result and must leave it.
#[inline(always)]
fn measured(
    call: InterceptedCall,
    forward: impl Fn(InterceptedCall) -> usize,
    before: impl FnOnce(),
    after: impl FnOnce(Visit, usize),
) -> usize {
    #[inline(never)]
    fn in_full(
        call: InterceptedCall,
        forward: impl Fn(InterceptedCall) -> usize,
        before: impl FnOnce(),
        after: impl FnOnce(Visit, usize),
    ) -> usize {
        let Some(visit) = enter_timed(call) else { return forward(call) };
        before();
        let result = forward(call);
        after(visit, result);
        result
    }
    if !enter_untimed(call) {
        return in_full(call, forward, before, after);
    }
    let result = forward(call);
    leave_untimed(call.origin());
    result
}

/// Handles a call of which only the time and the visits are counted.
pub unsafe extern "C-unwind" fn timed(call: InterceptedCall) -> usize {
    let Some(visit) = enter_call(call) else { return forward(call) };
    let result = forward(call);
    leave(visit);
    result
}

/// Like [`timed`], for a call that may go untimed.
pub unsafe extern "C-unwind" fn throttled(call: InterceptedCall) -> usize {
    measured(call, forward, || (), |visit, _| leave(visit))
}

/// Measures a call that may be a barrier. `is_barrier` tells from its result whether it was one for this thread.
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
    let Some(visit) = (if coverage::is_disabled() { None } else { enter() }) else { return forward_short(call) };
    let result = forward_short(call);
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

/// `GOMP_single_copy_start` is a barrier for all threads but the one that is to run the `single`. That one gets null,
/// and has its barrier in `GOMP_single_copy_end`.
pub unsafe extern "C-unwind" fn single_copy_start(call: InterceptedCall) -> usize {
    at_barrier(call, |data| data != 0)
}

/// The identifier of the lock that a call acts on, which is its address. The unnamed critical section and the lock for
/// atomics have none, so the address of their operation serves.
fn lock_of(call: InterceptedCall) -> u64 {
    // SAFETY: the closure runs only if the call has an argument.
    let address = (call.export().arity > 0).then(|| unsafe { call.argument(0) });
    address.unwrap_or(std::ptr::from_ref(call.export().operation) as usize) as u64
}

pub unsafe extern "C-unwind" fn acquire(call: InterceptedCall) -> usize {
    measured(call, forward_short, || (), move |visit, _| acquired(visit, lock_of(call)))
}

/// Handles `omp_test_lock` and its variants, which return 0 if they have not got the lock.
pub unsafe extern "C-unwind" fn try_acquire(call: InterceptedCall) -> usize {
    measured(
        call,
        forward_short,
        || (),
        move |visit, got| if got as u32 == 0 { leave(visit) } else { acquired(visit, lock_of(call)) },
    )
}

pub unsafe extern "C-unwind" fn unset_lock(call: InterceptedCall) -> usize {
    measured(call, forward_short, move || released(lock_of(call)), |visit, _| leave(visit))
}

/// Handles the end of a critical or an atomic section. The release is noted, but the call is not timed.
pub unsafe extern "C-unwind" fn end_section(call: InterceptedCall) -> usize {
    released(lock_of(call));
    forward_short(call)
}
