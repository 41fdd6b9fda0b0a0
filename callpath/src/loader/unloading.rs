//! What happens around a `dlclose`, and how a thread that caches code addresses learns of one.

use std::panic::catch_unwind;
use std::sync::atomic::Ordering;

use popmeter_primitives::{keeping_errno, on_own_stack, without_cancellation};

use crate::loader::code_table;
use crate::loader::epoch::{self, CLOSING, EPOCH};
use crate::loader::object::find_object;

/// Runs `unload`, which is the real `dlclose`, and tells all threads that code addresses may have changed their
/// meaning.
pub fn while_unloading<T>(unload: impl FnOnce() -> T) -> T {
    CLOSING.fetch_add(1, Ordering::SeqCst);
    epoch::advance();
    // Without memory to identify a module, its samples are lost.
    keeping_errno(|| without_cancellation(|| catch_unwind(code_table::before_unloading)).ok());
    let result = unload();
    keeping_errno(code_table::after_unloading);
    epoch::advance();
    CLOSING.fetch_sub(1, Ordering::SeqCst);
    result
}

/// Tells one thread when a module has been unloaded. While nothing happens, a check costs one load.
#[derive(Default)]
pub(crate) struct UnloadDetector {
    /// The value of [`EPOCH`] up to which the thread has dealt with all changes.
    epoch: u64,
    /// The loader's count of unloaded objects when it was last asked.
    unloads: u64,
}

impl UnloadDetector {
    /// Whether nothing has happened that [`Self::has_seen_unload`] would have to ask the loader about.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        EPOCH.load(Ordering::Relaxed) == self.epoch
    }

    /// Whether a module has been unloaded since the last call of this function. Many calls of `dlclose` unload nothing.
    #[inline(always)]
    pub fn has_seen_unload(&mut self) -> bool {
        !self.is_current() && self.ask_loader()
    }

    #[cold]
    fn ask_loader(&mut self) -> bool {
        let epoch = EPOCH.load(Ordering::SeqCst);
        // While another thread is inside `dlclose`, the module may go at any moment. The old epoch is then kept, so
        // that the next call asks the loader again.
        if CLOSING.load(Ordering::SeqCst) == 0 {
            self.epoch = epoch;
        }
        let unloads = on_own_stack(|| find_object(|object| Some(object.unload_count())).unwrap_or_default());
        std::mem::replace(&mut self.unloads, unloads) != unloads
    }
}
