//! The life cycle of a paradigm's state on one thread.

use popmeter_primitives::OutOfMemory;

use crate::thread::state::ThreadCore;

/// What the recorder asks of each paradigm's state. None of these methods is called on the hot path.
pub(crate) trait ParadigmState {
    /// Adds to the thread's totals whatever the paradigm has put off counting, since a recording is about to be taken.
    fn flush(&mut self, _thread: &mut ThreadCore) -> Result<(), OutOfMemory> {
        Ok(())
    }

    /// Forgets what the thread was in the middle of. It has exited, and a new thread takes the state over.
    fn reset(&mut self) {}
}
