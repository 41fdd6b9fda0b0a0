//! Finds the call path of a thread in a program that has neither frame pointers nor instrumentation, and the functions
//! to which popmeter's exports forward.
//!
//! A [`Walker`] unwinds the stack with the `.eh_frame` tables that compilers emit for exceptions, and notes every stack
//! word that the result depended on. A [`PathCache`] later recognises the same path by comparing only those words. A
//! [`SampleTree`] unwinds inside a signal handler, and collects the sampled stacks of one thread.
//!
//! Each module uses only those below it in this list:
//!
//! - `unwind`: the walker, the cache and the samples.
//! - [`python`]: the frames of Python functions, which the walker and the samples put among the native ones.
//! - [`linking`]: symbol look-up, as the dynamic linker would have done it without popmeter.
//! - [`loader`]: the executable and the libraries that are in memory, and what happens when one is unloaded.
//! - `eh_frame`: turns the unwind information of a module into rules for single frames.
//! - `memory`: reads at addresses that may be wrong.
//! - `generation`: the counter that invalidates all cache hits at once.

mod eh_frame;
mod generation;
pub mod linking;
pub mod loader;
mod memory;
pub mod python;
mod unwind;

pub use generation::invalidate_hits;
pub use loader::code_table::refresh as refresh_code_table;
pub use loader::modules::{exported_functions, is_runtime, module, module_at};
pub use popmeter_arch::{Interruption, SAVED_REGISTERS};
pub use unwind::cache::{CacheHit, PathCache, PathKey};
pub use unwind::python_cache::PythonPathCache;
pub use unwind::sample_walk::{SampleScope, is_outside_c_library};
pub use unwind::samples::{RecentActivity, SampleTree, SampledStack};
pub use unwind::signal_handlers::{is_in_signal_handler, note_unmasked_handler};
pub use unwind::step::{MAX_FRAMES, Origin, StackWord, WalkEnd};
pub use unwind::walker::{UnwoundStack, WalkLimit, Walker};
