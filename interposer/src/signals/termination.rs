//! SIGTERM, for as long as the program leaves it at its default: the piece is saved, and the process dies as it would have.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::host::signal_mask::{set_own_mask, signal_set};
use crate::signals::action::real_action;

/// The process that watches, or 0.
static WATCHER: AtomicU32 = AtomicU32::new(0);

/// What the handler runs before the process dies.
static BEFORE_DEATH: OnceLock<fn()> = OnceLock::new();

/// The process that has got the signal, or 0.
static DYING: AtomicU32 = AtomicU32::new(0);

/// For a thread that is about to end the run, which a bare process would not have lived to do.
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
    // SAFETY: takes no pointer.
    unsafe { libc::raise(signal) };
}

fn ours() -> usize {
    on_signal as *const () as usize
}

fn replace(expected: usize, handler: usize) {
    if real_action(libc::SIGTERM, None).sa_sigaction == expected {
        // SAFETY: all zeros is an action without flags.
        let plain = libc::sigaction { sa_sigaction: handler, ..unsafe { std::mem::zeroed() } };
        let mask = if handler == ours() { signal_set(None) } else { plain.sa_mask };
        real_action(libc::SIGTERM, Some(&libc::sigaction { sa_mask: mask, ..plain }));
    }
}

pub fn watch(before_death: fn()) {
    BEFORE_DEATH.get_or_init(|| before_death);
    // The first process of a container ignores a signal that has no handler.
    if std::process::id() != 1 {
        WATCHER.store(std::process::id(), Ordering::Relaxed);
        replace(libc::SIG_DFL, ours());
    }
}

/// Safe in the child of a `fork`.
pub fn unwatch() {
    WATCHER.store(0, Ordering::Relaxed);
    replace(ours(), libc::SIG_DFL);
}

/// To be called after the program has asked for an action or set one. Returns whether `before` must read as the default.
pub fn hides(signal: c_int, before: usize) -> bool {
    if signal == libc::SIGTERM && WATCHER.load(Ordering::Relaxed) == std::process::id() {
        replace(libc::SIG_DFL, ours());
    }
    before == ours()
}
