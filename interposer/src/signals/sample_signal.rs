//! The sampler's signal, which popmeter shares with the program.
//!
//! Once popmeter's handler is installed, the program's own action for that signal is only stored here. The program sees
//! that action as if it were installed, and its handler gets every signal that does not come from a sampling timer.

use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use popmeter_callpath::Interruption;
use popmeter_counters::{SAMPLE_SIGNAL, is_sample};
use popmeter_primitives::keeping_errno;
use popmeter_profile::entry::call_for_word;

use crate::host::signal_mask::{blocking_signals, set_own_mask};
use crate::signals::action::real_action;

/// The id of the process in which popmeter's handler is installed, or 0.
static SHARED_BY: AtomicU32 = AtomicU32::new(0);
/// The program's action for the signal, once popmeter has taken that over. The lock is held only with all signals
/// blocked, so a handler never finds it held by its own thread.
static PROGRAM_ACTION: Mutex<Option<libc::sigaction>> = Mutex::new(None);

fn is_handler(action: &libc::sigaction) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
}

/// Installs popmeter's handler, and returns the previous action. The handler interrupts system calls and uses the
/// alternate stack only if the program's would, since an alternate stack that is meant for other signals may be tiny or
/// stale.
fn install(program_action: &libc::sigaction) -> libc::sigaction {
    const INHERITED: c_int = libc::SA_RESTART | libc::SA_ONSTACK;
    // SAFETY: both structures are initialised, and the handler has the signature that the flags name.
    unsafe {
        let mut ours: libc::sigaction = std::mem::zeroed();
        ours.sa_sigaction = handle as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO
            | if is_handler(program_action) { program_action.sa_flags & INHERITED } else { libc::SA_RESTART };
        libc::sigfillset(&mut ours.sa_mask);
        real_action(SAMPLE_SIGNAL, Some(&ours))
    }
}

fn with_program_action<T>(action: impl FnOnce(&mut Option<libc::sigaction>) -> T) -> T {
    blocking_signals(None, || action(&mut PROGRAM_ACTION.lock().unwrap_or_else(|poisoned| poisoned.into_inner())))
}

/// Installs popmeter's handler, unless that has been done, and stores the action that the program had.
pub fn share_with_program() {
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
        PROGRAM_ACTION.try_lock().ok().and_then(|program_action| *program_action).filter(|_| is_shared(SAMPLE_SIGNAL))
    {
        real_action(SAMPLE_SIGNAL, Some(&program_action));
    }
    SHARED_BY.store(0, Ordering::Release);
}

/// Takes a sample, or else runs the program's handler as the kernel would have.
unsafe extern "C-unwind" fn handle(signal: c_int, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    if is_sample(info) {
        return keeping_errno(|| popmeter_profile::sample(&Interruption::of(context)));
    }
    let take_for_delivery = |program_action: &mut Option<libc::sigaction>| {
        let action = *program_action;
        if let Some(action) = program_action
            && action.sa_flags & libc::SA_RESETHAND != 0
        {
            action.sa_sigaction = libc::SIG_DFL;
        }
        action
    };
    let Some(program_action) = with_program_action(take_for_delivery).filter(is_handler) else { return };
    // SAFETY: the sets are initialised. The handler gets the mask and the arguments that the kernel would give it.
    unsafe {
        let mut mask = program_action.sa_mask;
        let is_blocked = |other| {
            libc::sigismember(&context.uc_sigmask, other) == 1
                || (other == signal && program_action.sa_flags & libc::SA_NODEFER == 0)
        };
        keeping_errno(|| {
            for other in (1..=64).filter(|&other| is_blocked(other)) {
                libc::sigaddset(&mut mask, other);
            }
        });
        set_own_mask(libc::SIG_SETMASK, &mask);
        let arguments = [signal as usize, std::ptr::from_ref(info) as usize, std::ptr::from_ref(context) as usize];
        call_for_word(program_action.sa_sigaction, arguments);
    }
}

/// Whether popmeter's handler is installed for `signal` in place of the program's action.
pub fn is_shared(signal: c_int) -> bool {
    signal == SAMPLE_SIGNAL && SHARED_BY.load(Ordering::Acquire) != 0
}

/// Stores `new` as the program's action, if it is given, and returns the previous one.
pub fn exchange_program_action(new: Option<libc::sigaction>) -> libc::sigaction {
    with_program_action(|program_action| {
        let program_action = program_action.as_mut().expect("the signal is shared");
        let Some(new) = new else { return *program_action };
        // The child of a `vfork` has its parent's memory, but actions of its own.
        if SHARED_BY.load(Ordering::Relaxed) != std::process::id() {
            real_action(SAMPLE_SIGNAL, Some(&new));
            return *program_action;
        }
        install(&new);
        std::mem::replace(program_action, new)
    })
}
