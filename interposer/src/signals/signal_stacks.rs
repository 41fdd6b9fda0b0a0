//! Keeps samples off stacks that may have no room for them. To deliver a signal, the kernel takes 1 to 12 KiB of stack,
//! depending on the processor's vector registers.
//!
//! Each sampled thread gets an alternate signal stack of popmeter's, which the program does not see. Once the program
//! has one of its own, samples are taken on the interrupted stack instead, since a signal cannot use the alternate
//! stack on some threads only. They then wait while any of the program's handlers runs on an alternate stack.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use popmeter_counters::SAMPLE_SIGNAL;
use popmeter_primitives::own_stack::OwnStack;
use popmeter_primitives::{keeping_errno, signal_mask, try_leak, try_on_own_stack};

use crate::signals::action::{is_handler, real_action};
use crate::signals::sample_signal::{is_sampling_process, leave_signal_stacks, owns_signal_stacks};

const DISABLED: libc::stack_t = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// The key under which each thread keeps its boxed [`OwnStack`].
static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();
/// The signals to whose handlers' masks popmeter has added the sampler's signal.
static AMENDED: AtomicU64 = AtomicU64::new(0);

/// Makes the key. To be called early, since for later keys the C library calls `malloc`.
pub fn reserve_thread_key() {
    unsafe extern "C" fn on_thread_exit(stack: *mut c_void) {
        // SAFETY: the value is the box that `prepare_thread` has stored.
        let stack = unsafe { Box::from_raw(stack.cast::<OwnStack>()) };
        // A thread may exit from a handler that runs on this stack, and the kernel then refuses to remove it.
        if keeping_errno(|| exchange(None).ss_sp as usize == stack.usable().start && !remove()) {
            std::mem::forget(stack);
        }
    }
    let mut key = 0;
    // SAFETY: the destructor gets only the values that this module stores.
    if KEY.get().is_none() && unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) } == 0 {
        KEY.get_or_init(|| key);
    }
}

/// Sets the calling thread's alternate stack, if `new` is given, and returns the previous one.
fn exchange(new: Option<&libc::stack_t>) -> libc::stack_t {
    let mut before = DISABLED;
    // SAFETY: each pointer is null or valid, and a stack of popmeter's stays mapped while it is installed.
    unsafe { libc::syscall(libc::SYS_sigaltstack, new, &mut before) };
    before
}

fn remove() -> bool {
    exchange(Some(&DISABLED));
    exchange(None).ss_flags & libc::SS_DISABLE != 0
}

fn own_stack_of_thread<'a>() -> Option<&'a OwnStack> {
    // SAFETY: the value is null, or a box that lives as long as the thread.
    unsafe { libc::pthread_getspecific(*KEY.get()?).cast::<OwnStack>().as_ref() }
}

/// Whether `stack` is the one that popmeter has given the calling thread.
fn is_own(stack: &libc::stack_t) -> bool {
    own_stack_of_thread().is_some_and(|own| own.usable().start == stack.ss_sp as usize)
}

/// Gives the calling thread an alternate stack, unless the program has its own. To be called before it is sampled.
pub fn prepare_thread() {
    let present = exchange(None);
    if present.ss_flags & libc::SS_DISABLE == 0 {
        if !is_own(&present) {
            note_program_stack();
        }
    } else if let Some(&key) = KEY.get().filter(|_| owns_signal_stacks() && own_stack_of_thread().is_none())
        && let Ok(stack) = OwnStack::pooled().and_then(try_leak)
    {
        let usable = stack.usable();
        // SAFETY: the key has been made, and its destructor takes such a box.
        unsafe { libc::pthread_setspecific(key, std::ptr::from_mut(stack).cast()) };
        exchange(Some(&libc::stack_t { ss_sp: usable.start as _, ss_flags: 0, ss_size: usable.len() }));
    }
}

/// To be called when the program has, or is about to install, an alternate stack of its own.
pub fn note_program_stack() {
    let amend_all = || {
        if leave_signal_stacks() {
            for signal in (1..=libc::SIGRTMAX()).filter(|&signal| signal != SAMPLE_SIGNAL) {
                let mut action = real_action(signal, None);
                if amend(signal, &mut action) {
                    real_action(signal, Some(&action));
                }
            }
        }
        Ok(())
    };
    if owns_signal_stacks() && is_sampling_process() {
        try_on_own_stack(amend_all).unwrap_or_else(|_| _ = leave_signal_stacks());
    }
}

/// Makes an alternate stack that the program has asked for look absent, if it is popmeter's.
pub fn hide_own(stack: &mut libc::stack_t) {
    if is_own(stack) {
        *stack = DISABLED;
    }
}

/// Adds the sampler's signal to the mask of an action that is about to be installed for `signal`, if its handler may
/// run on one of the program's alternate stacks. Returns whether that has changed the action.
pub fn amend(signal: c_int, action: &mut libc::sigaction) -> bool {
    if owns_signal_stacks() || !(1..=64).contains(&signal) || !is_sampling_process() {
        return false;
    }
    let is_on_stack = is_handler(action) && action.sa_flags & libc::SA_ONSTACK != 0;
    let mask = signal_mask::bits(&mut action.sa_mask);
    let is_amended = is_on_stack && *mask & signal_mask::only(SAMPLE_SIGNAL) == 0;
    if is_amended {
        *mask |= signal_mask::only(SAMPLE_SIGNAL);
        AMENDED.fetch_or(signal_mask::only(signal), Ordering::Relaxed);
    } else {
        AMENDED.fetch_and(!signal_mask::only(signal), Ordering::Relaxed);
    }
    is_amended
}

/// Whether [`amend`] has changed the present action for `signal`.
pub fn is_amended(signal: c_int) -> bool {
    (1..=64).contains(&signal) && AMENDED.load(Ordering::Relaxed) & signal_mask::only(signal) != 0
}
