//! The interposed functions that set a signal's action or a thread's signal mask.

use std::ffi::c_int;

use popmeter_callpath::linking::NextDefinition;
use popmeter_counters::SAMPLE_SIGNAL;
use popmeter_primitives::keeping_errno;
use popmeter_profile::entry::{call, call_for_word};
use popmeter_profile::hold_samples;

use crate::host::c_library::real_function;
use crate::host::signal_mask::PTHREAD_SIGMASK;
use crate::signals::action::SIGACTION;
use crate::signals::sample_signal::{exchange_program_action, is_shared};
use crate::signals::termination;

static SIGNAL: NextDefinition = NextDefinition::new(c"signal", c"");
static SYSV_SIGNAL: NextDefinition = NextDefinition::new(c"__sysv_signal", c"");
static SIGPROCMASK: NextDefinition = NextDefinition::new(c"sigprocmask", c"");

/// Looks up the real functions ahead of time. The program may call them in a signal handler, where the loader must not
/// be called.
pub fn prepare() {
    for function in [&SIGACTION, &SIGNAL, &SYSV_SIGNAL, &PTHREAD_SIGMASK, &SIGPROCMASK] {
        function.prepare();
    }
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
            let result = call(real_function(&SIGACTION), [signal as usize, new as usize, old as usize]);
            if result == 0 && termination::hides(signal, old.as_ref().map_or(libc::SIG_DFL, |old| old.sa_sigaction)) {
                *old = std::mem::zeroed();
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

/// Does the work of `signal`. `flags` are those with which the real `function` installs a handler.
///
/// # Safety
/// `function` must have the signature of `signal`, and `handler` must be valid for it.
unsafe fn set_handler(function: &NextDefinition, flags: c_int, signal: c_int, handler: usize) -> usize {
    note_flags(flags);
    // SAFETY: the arguments are the program's, and all zeros is an empty mask.
    unsafe {
        if !is_shared(signal) || handler == libc::SIG_ERR {
            let before = call_for_word(real_function(function), [signal as usize, handler]);
            return if termination::hides(signal, before) { libc::SIG_DFL } else { before };
        }
        exchange_program_action(Some(libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..std::mem::zeroed() }))
            .sa_sigaction
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    // SAFETY: the real function has this same signature, and the handler is the program's.
    unsafe { set_handler(&SIGNAL, libc::SA_RESTART, signal, handler) }
}

/// glibc's headers turn `signal` into this function in strict ISO C.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(signal: c_int, handler: usize) -> usize {
    // SAFETY: the real function has this same signature, and the handler is the program's.
    unsafe { set_handler(&SYSV_SIGNAL, libc::SA_RESETHAND | libc::SA_NODEFER, signal, handler) }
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
