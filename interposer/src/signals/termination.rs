//! Catches SIGTERM for as long as the program leaves it at its default action. The handler lets a last snapshot be
//! saved, and then the process dies as it would have.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::host::signal_mask::{set_own_mask, signal_set};
use crate::signals::action::real_action;

/// The id of the process that wants to catch SIGTERM, or 0.
static WATCHER: AtomicU32 = AtomicU32::new(0);

/// What the handler runs before the process dies.
static BEFORE_DEATH: OnceLock<fn()> = OnceLock::new();

/// The id of the process that has got SIGTERM, or 0.
static DYING: AtomicU32 = AtomicU32::new(0);

/// If SIGTERM has arrived, dies from it now. This is called by a thread that is about to finalise or exit while another
/// waits in the handler: without popmeter, the process would be dead already.
pub fn die_if_terminated() {
    let dying = DYING.load(Ordering::SeqCst);
    if dying != 0 && dying == std::process::id() {
        on_signal(libc::SIGTERM);
    }
}

extern "C" fn on_signal(signal: c_int) {
    DYING.store(std::process::id(), Ordering::SeqCst);
    if let Some(before_death) = BEFORE_DEATH.get() {
        before_death();
    }
    replace(ours(), libc::SIG_DFL);
    set_own_mask(libc::SIG_UNBLOCK, &signal_set(Some(&[signal])));
    // SAFETY: `raise` takes no pointer.
    unsafe { libc::raise(signal) };
}

/// The address of popmeter's handler.
fn ours() -> usize {
    on_signal as *const () as usize
}

/// Installs `handler` for SIGTERM, if the present one is `expected`.
fn replace(expected: usize, handler: usize) {
    if real_action(libc::SIGTERM, None).sa_sigaction == expected {
        // SAFETY: all zeros is an action without flags.
        let plain = libc::sigaction { sa_sigaction: handler, ..unsafe { std::mem::zeroed() } };
        let mask = if handler == ours() { signal_set(None) } else { plain.sa_mask };
        real_action(libc::SIGTERM, Some(&libc::sigaction { sa_mask: mask, ..plain }));
    }
}

/// Starts to catch SIGTERM. The handler will call `before_death`, which must be async-signal-safe.
pub fn watch(before_death: fn()) {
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
