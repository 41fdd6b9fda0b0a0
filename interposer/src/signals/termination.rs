//! Catches SIGTERM for as long as the program leaves it at its default action. The handler lets a last snapshot be
//! saved, and then the process dies as it would have.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use popmeter_primitives::{holds_lock, raise_after_unlocking, signal_mask};

use crate::signals::action::real_action;

/// The id of the process that wants to catch SIGTERM, or 0.
static WATCHER: AtomicU32 = AtomicU32::new(0);

/// What the handler runs before the process dies. It gets the id of the process that has sent the signal.
static BEFORE_DEATH: OnceLock<fn(libc::pid_t)> = OnceLock::new();

/// The id of the process that has got SIGTERM, or 0.
static DYING: AtomicU32 = AtomicU32::new(0);

/// If SIGTERM has arrived, dies from it now. This is called by a thread that is about to finalise or exit while another
/// waits in the handler: without popmeter, the process would be dead already.
pub fn die_if_terminated() {
    let dying = DYING.load(Ordering::SeqCst);
    if dying != 0 && dying == std::process::id() {
        die(0);
    }
}

extern "C" fn on_signal(signal: c_int, info: *const libc::siginfo_t) {
    DYING.store(std::process::id(), Ordering::SeqCst);
    // Saving needs the locks, and popmeter holds none for long.
    if holds_lock() {
        return raise_after_unlocking(signal);
    }
    // SAFETY: the kernel passes a valid structure. For a signal that no process has sent, the id is only meaningless.
    die(unsafe { (*info).si_pid() });
}

fn die(sender: libc::pid_t) {
    if let Some(before_death) = BEFORE_DEATH.get() {
        before_death(sender);
    }
    replace(ours(), libc::SIG_DFL);
    signal_mask::change(libc::SIG_UNBLOCK, signal_mask::only(libc::SIGTERM));
    // SAFETY: `raise` takes no pointer.
    unsafe { libc::raise(libc::SIGTERM) };
}

/// The address of popmeter's handler.
fn ours() -> usize {
    on_signal as *const () as usize
}

/// Installs `handler` for SIGTERM, if the present one is `expected`.
fn replace(expected: usize, handler: usize) {
    if real_action(libc::SIGTERM, None).sa_sigaction == expected {
        // SAFETY: all zeros is an action without flags.
        let mut action = libc::sigaction { sa_sigaction: handler, ..unsafe { std::mem::zeroed() } };
        if handler == ours() {
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            *signal_mask::bits(&mut action.sa_mask) = signal_mask::ASYNCHRONOUS;
        }
        real_action(libc::SIGTERM, Some(&action));
    }
}

/// Starts to catch SIGTERM. The handler will call `before_death`, which must be async-signal-safe.
pub fn watch(before_death: fn(libc::pid_t)) {
    BEFORE_DEATH.get_or_init(|| before_death);
    // The first process of a container ignores a signal that has no handler, so a handler would change its behaviour.
    if std::process::id() != 1 {
        WATCHER.store(std::process::id(), Ordering::Relaxed);
        replace(libc::SIG_DFL, ours());
    }
}

/// Stops catching SIGTERM. Safe in the child of a `fork`.
pub fn unwatch() {
    WATCHER.store(0, Ordering::Relaxed);
    replace(ours(), libc::SIG_DFL);
}

/// To be called after the program has read or set an action. If it has put SIGTERM back to its default, popmeter's
/// handler is installed again. Returns whether the handler `before` is popmeter's, which the program must see as the
/// default action.
pub fn hides(signal: c_int, before: usize) -> bool {
    if signal == libc::SIGTERM && WATCHER.load(Ordering::Relaxed) == std::process::id() {
        replace(libc::SIG_DFL, ours());
    }
    before == ours()
}
