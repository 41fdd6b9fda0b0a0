//! Tells whether the calling thread is running a signal handler. A handler may have interrupted `malloc` or the holder
//! of a lock, so popmeter's slow paths could deadlock the program there.

use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_primitives::{signal_mask, try_on_own_stack};

use crate::loader::object::is_own;
use crate::unwind::runtime_unwinder;

/// Whether the program has installed a handler during which its signal stays unblocked.
static MAY_BE_UNMASKED: AtomicBool = AtomicBool::new(false);

/// Must be called when the program installs a handler that runs with its signal unblocked (`SA_NODEFER`).
pub fn note_unmasked_handler() {
    MAY_BE_UNMASKED.store(true, Ordering::Relaxed);
}

/// Whether a signal frame is on the calling thread's stack. If there is no memory to find that out, the answer is yes.
///
/// The kernel normally blocks a signal while its handler runs, so an empty signal mask proves that no handler is
/// running. Only otherwise is the stack searched, with the C runtime's slow unwinder.
pub fn is_in_signal_handler() -> bool {
    let search = || {
        // The frame that switches to one of popmeter's stacks is marked like the kernel's frame for a signal.
        let (mut is_interrupted, mut is_callee_own) = (false, true);
        runtime_unwinder::walk(|caller| {
            is_interrupted = caller.is_interrupted && !is_callee_own;
            is_callee_own = is_own(caller.return_address);
            !is_interrupted
        });
        Ok(is_interrupted)
    };
    (signal_mask::of_program() != 0 || MAY_BE_UNMASKED.load(Ordering::Relaxed)) && try_on_own_stack(search) != Ok(false)
}
