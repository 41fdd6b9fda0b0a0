//! The interposed functions that set a signal's action, or a thread's signal mask or alternate stack.

use std::ffi::c_int;

use popmeter_callpath::linking::NextDefinition;
use popmeter_counters::SAMPLE_SIGNAL;
use popmeter_primitives::{keeping_errno, signal_mask};
use popmeter_profile::entry::{Continuation, InterceptedCall, call};
use popmeter_profile::hold_samples;

use crate::host::c_library::{self, call_real, real_function, unmeasured_exports};
use crate::signals::action::SIGACTION;
use crate::signals::sample_signal::{exchange_program_action, is_shared};
use crate::signals::{signal_stacks, termination};

static PTHREAD_SIGMASK: NextDefinition = NextDefinition::new(c"pthread_sigmask", c"");
static SIGPROCMASK: NextDefinition = NextDefinition::new(c"sigprocmask", c"");
static SIGALTSTACK: NextDefinition = NextDefinition::new(c"sigaltstack", c"");

// In strict ISO C, glibc's headers turn `signal` into `__sysv_signal`.
unmeasured_exports! {
    SIGNAL_FUNCTIONS;
    set_lasting_handler: signal bsd_signal ssignal;
    set_handler_for_once: sysv_signal __sysv_signal;
}

pub fn prepare() {
    let others = [&SIGACTION, &PTHREAD_SIGMASK, &SIGPROCMASK, &SIGALTSTACK];
    c_library::prepare(SIGNAL_FUNCTIONS.iter().map(|export| &export.next).chain(others));
}

/// Notes that the program has a handler which runs with its own signal unblocked. The signal mask then no longer tells
/// whether a thread is in a handler.
fn note_flags(flags: c_int) {
    if flags & libc::SA_NODEFER != 0 {
        popmeter_callpath::note_unmasked_handler();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the pointers are the program's, and each is null or valid.
    unsafe {
        note_flags(new.as_ref().map_or(0, |new| new.sa_flags));
        if !is_shared(signal) {
            let was_amended = signal_stacks::is_amended(signal);
            let mut new = new.as_ref().copied();
            if let Some(new) = &mut new {
                signal_stacks::amend(signal, new);
            }
            let new = new.as_ref().map_or(0, |new| std::ptr::from_ref(new) as usize);
            let result = call(real_function(&SIGACTION), [signal as usize, new, old as usize]);
            if result == 0 && termination::hides(signal, old.as_ref().map_or(libc::SIG_DFL, |old| old.sa_sigaction)) {
                *old = std::mem::zeroed();
            }
            if let Some(old) = old.as_mut().filter(|_| result == 0 && was_amended) {
                *signal_mask::bits(&mut old.sa_mask) &= !signal_mask::only(SAMPLE_SIGNAL);
            }
            return result;
        }
        let before = exchange_program_action(new.as_ref().copied());
        if let Some(old) = old.as_mut() {
            *old = before;
        }
    }
    0
}

/// Does the work of `signal` and its variants. `flags` are those with which the real function installs a handler.
fn set_handler(call: InterceptedCall, flags: c_int) -> Continuation {
    note_flags(flags);
    // SAFETY: these functions take a signal and a handler, and all zeros is an empty mask.
    let (signal, action) = unsafe {
        (
            call.argument(0) as c_int,
            libc::sigaction { sa_sigaction: call.argument(1), sa_flags: flags, ..std::mem::zeroed() },
        )
    };
    if is_shared(signal) && action.sa_sigaction != libc::SIG_ERR {
        return Continuation::returning(exchange_program_action(Some(action)).sa_sigaction);
    }
    let before = call_real(call);
    Continuation::returning(if termination::hides(signal, before) { libc::SIG_DFL } else { before })
}

extern "C-unwind" fn set_lasting_handler(call: InterceptedCall) -> Continuation {
    set_handler(call, libc::SA_RESTART)
}

extern "C-unwind" fn set_handler_for_once(call: InterceptedCall) -> Continuation {
    set_handler(call, libc::SA_RESETHAND | libc::SA_NODEFER)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the pointers are the program's, and each is null or valid.
    unsafe {
        if new.as_ref().is_some_and(|new| new.ss_flags & libc::SS_DISABLE == 0) {
            keeping_errno(signal_stacks::note_program_stack);
        }
        let result = call(real_function(&SIGALTSTACK), [new as usize, old as usize]);
        if let Some(old) = old.as_mut().filter(|_| result == 0) {
            signal_stacks::hide_own(old);
        }
        result
    }
}

/// Changes the signal mask for the program, and stops the sampling timer while the sampler's signal is blocked. A
/// sample that was left pending would end a `sigwait`, `ppoll` or `sigsuspend` early.
///
/// # Safety
/// `function` must have the signature of `sigprocmask`, and each pointer must be null or valid.
unsafe fn set_mask(
    function: &NextDefinition,
    how: c_int,
    set: *const libc::sigset_t,
    old: *mut libc::sigset_t,
) -> c_int {
    // SAFETY: the caller vouches for the pointers, and all zeros is an empty set.
    unsafe {
        let forward =
            |old: *mut libc::sigset_t| call(real_function(function), [how as usize, set as usize, old as usize]);
        if set.is_null() || !is_shared(SAMPLE_SIGNAL) {
            return forward(old);
        }
        let blocks = match (how, libc::sigismember(set, SAMPLE_SIGNAL) == 1) {
            (libc::SIG_BLOCK | libc::SIG_SETMASK, true) => true,
            (libc::SIG_UNBLOCK, true) | (libc::SIG_SETMASK, false) => false,
            _ => return forward(old),
        };
        let has_held = blocks && keeping_errno(|| hold_samples(true));
        let mut own = std::mem::zeroed();
        let old = if old.is_null() { &raw mut own } else { old };
        let result = forward(old);
        // If the signal was already blocked while the timer ran, this call is in a handler. Returning from that
        // unblocks the signal unseen, so the timer must go on.
        if !blocks || (has_held && (result != 0 || libc::sigismember(old, SAMPLE_SIGNAL) == 1)) {
            keeping_errno(|| hold_samples(false));
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, set: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the pointers are the program's.
    unsafe { set_mask(&PTHREAD_SIGMASK, how, set, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, set: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    // SAFETY: the pointers are the program's.
    unsafe { set_mask(&SIGPROCMASK, how, set, old) }
}
