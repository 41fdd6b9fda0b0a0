//! The sampler's signal, which popmeter shares with the program.
//!
//! Once popmeter's handler is installed, the program's own action for that signal is only stored here. The program sees
//! that action as if it were installed, and its handler gets every signal that does not come from a sampling timer.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use popmeter_callpath::Interruption;
use popmeter_counters::{SAMPLE_SIGNAL, is_sample};
use popmeter_primitives::{Mutex, keeping_errno, on_own_stack, signal_mask};
use popmeter_profile::entry::call_for_word;
use popmeter_profile::following::follow_at_first_signal;

use crate::signals::action::{is_handler, real_action};

/// The id of the process in which popmeter's handler is installed, or 0.
static SHARED_BY: AtomicU32 = AtomicU32::new(0);
/// The program's action for the signal, once popmeter has taken that over. The lock is held only with all signals
/// blocked, so a handler never finds it held by its own thread.
static PROGRAM_ACTION: Mutex<Option<libc::sigaction>> = Mutex::new(None);
/// Whether all alternate signal stacks of sampled threads are popmeter's own.
static OWNS_SIGNAL_STACKS: AtomicBool = AtomicBool::new(true);
/// What the handler runs after each sample.
static AFTER_SAMPLE: OnceLock<fn(&Interruption)> = OnceLock::new();

/// Installs popmeter's handler, and returns the previous action. If the program has a handler, this one interrupts
/// system calls and uses the alternate stack only if that would.
fn install(program_action: &libc::sigaction) -> libc::sigaction {
    let flags = if is_handler(program_action) {
        program_action.sa_flags & (libc::SA_RESTART | libc::SA_ONSTACK)
    } else {
        libc::SA_RESTART | if OWNS_SIGNAL_STACKS.load(Ordering::Relaxed) { libc::SA_ONSTACK } else { 0 }
    };
    // SAFETY: all zeros is the default action.
    let mut ours = libc::sigaction { sa_flags: libc::SA_SIGINFO | flags, ..unsafe { std::mem::zeroed() } };
    ours.sa_sigaction = handle as *const () as usize;
    *signal_mask::bits(&mut ours.sa_mask) = signal_mask::ASYNCHRONOUS;
    real_action(SAMPLE_SIGNAL, Some(&ours))
}

fn with_program_action<T>(action: impl FnOnce(&mut Option<libc::sigaction>) -> T) -> T {
    on_own_stack(|| signal_mask::blocking(signal_mask::ASYNCHRONOUS, || action(&mut PROGRAM_ACTION.lock())))
}

/// Whether samples are taken on alternate signal stacks of popmeter's own.
pub fn owns_signal_stacks() -> bool {
    OWNS_SIGNAL_STACKS.load(Ordering::Relaxed)
}

/// Takes samples on the interrupted stack from now on, because the program has an alternate signal stack of its own.
/// That may be tiny, or stale. Returns `false` if this has been done before.
pub fn leave_signal_stacks() -> bool {
    with_program_action(|program_action| {
        let is_first = OWNS_SIGNAL_STACKS.swap(false, Ordering::Relaxed);
        if let Some(program_action) = program_action.filter(|_| is_first) {
            install(&program_action);
        }
        is_first
    })
}

/// Installs popmeter's handler, unless that has been done, and stores the action that the program had. The handler
/// will call `after_sample`, which must be async-signal-safe.
pub fn share_with_program(after_sample: fn(&Interruption)) {
    AFTER_SAMPLE.get_or_init(|| after_sample);
    with_program_action(|program_action| {
        if program_action.is_none() {
            // The first call finds out the program's action, and the second adapts the handler's flags to it.
            // SAFETY: all zeros is the default action.
            install(program_action.insert(install(&unsafe { std::mem::zeroed() })));
            SHARED_BY.store(std::process::id(), Ordering::Release);
        }
    });
}

/// Installs the program's own action again. This is for the child of a `fork`, which has no sampling timers.
pub fn restore_program_action() {
    if let Some(program_action) =
        PROGRAM_ACTION.try_lock().and_then(|program_action| *program_action).filter(|_| is_shared(SAMPLE_SIGNAL))
    {
        real_action(SAMPLE_SIGNAL, Some(&program_action));
    }
    SHARED_BY.store(0, Ordering::Release);
}

/// Takes a sample, or else runs the program's handler as the kernel would have.
unsafe extern "C-unwind" fn handle(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    if !is_sample(info) {
        // SAFETY: the arguments are the kernel's.
        return unsafe { deliver_to_program(signal, info, context) };
    }
    let at = Interruption::of(context);
    keeping_errno(|| {
        if follow_at_first_signal() {
            // The thread may have got an alternate stack. On the return from a handler, the kernel installs the one that
            // the context names.
            // SAFETY: the call only fills in the structure.
            unsafe { libc::syscall(libc::SYS_sigaltstack, 0usize, &mut context.uc_stack) };
            return;
        }
        popmeter_profile::sample(&at);
        AFTER_SAMPLE.get().inspect(|after_sample| after_sample(&at));
    });
}

/// # Safety
/// The arguments must be those that the kernel has passed to [`handle`].
#[inline(never)]
unsafe fn deliver_to_program(signal: c_int, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    let take_for_delivery = |program_action: &mut Option<libc::sigaction>| {
        let action = *program_action;
        if let Some(action) = program_action
            && action.sa_flags & libc::SA_RESETHAND != 0
        {
            action.sa_sigaction = libc::SIG_DFL;
        }
        action
    };
    let Some(mut action) = with_program_action(take_for_delivery).filter(is_handler) else { return };
    let own = if action.sa_flags & libc::SA_NODEFER == 0 { signal_mask::only(signal) } else { 0 };
    let interrupted = *signal_mask::bits(&mut { context.uc_sigmask });
    signal_mask::change(libc::SIG_SETMASK, interrupted | *signal_mask::bits(&mut action.sa_mask) | own);
    let arguments = [signal as usize, std::ptr::from_ref(info) as usize, std::ptr::from_ref(context) as usize];
    // SAFETY: the handler gets the mask and the arguments that the kernel would give it.
    unsafe { call_for_word(action.sa_sigaction, arguments) };
}

/// Whether popmeter's handler is installed for `signal` in place of the program's action.
pub fn is_shared(signal: c_int) -> bool {
    signal == SAMPLE_SIGNAL && SHARED_BY.load(Ordering::Acquire) != 0
}

/// Whether this is the process that samples. The child of a `vfork` has its parent's memory, but actions of its own.
pub fn is_sampling_process() -> bool {
    SHARED_BY.load(Ordering::Relaxed) == std::process::id()
}

/// Stores `new` as the program's action, if it is given, and returns the previous one.
pub fn exchange_program_action(new: Option<libc::sigaction>) -> libc::sigaction {
    with_program_action(|program_action| {
        let program_action = program_action.as_mut().expect("the signal is shared");
        let Some(new) = new else { return *program_action };
        if !is_sampling_process() {
            real_action(SAMPLE_SIGNAL, Some(&new));
            return *program_action;
        }
        install(&new);
        std::mem::replace(program_action, new)
    })
}
