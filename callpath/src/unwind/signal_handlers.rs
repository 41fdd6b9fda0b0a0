//! Tells whether the calling thread is running a signal handler. A handler may have interrupted `malloc` or the holder
//! of a lock, so popmeter's slow paths could deadlock the program there.

use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_primitives::{signal_mask, try_on_own_stack};

use crate::unwind::sample_walk::has_signal_frame;
use crate::unwind::step::Origin;

/// Whether the program has installed a handler during which its signal stays unblocked.
static MAY_BE_UNMASKED: AtomicBool = AtomicBool::new(false);

/// Must be called when the program installs a handler that runs with its signal unblocked (`SA_NODEFER`).
pub fn note_unmasked_handler() {
    MAY_BE_UNMASKED.store(true, Ordering::Relaxed);
}

/// Whether the call at `origin` was made by a signal handler. If there is no memory to find that out, the answer is yes.
///
/// The kernel normally blocks a signal while its handler runs, so an empty signal mask proves that no handler is
/// running. Only otherwise is the stack searched.
pub fn is_in_signal_handler(origin: &Origin) -> bool {
    (signal_mask::of_program() != 0 || MAY_BE_UNMASKED.load(Ordering::Relaxed))
        && try_on_own_stack(|| Ok(has_signal_frame(*origin))) != Ok(false)
}
