//! Call paths from programs without frame pointers or instrumentation.
//!
//! A [`Walker`] unwinds the stack from `.eh_frame` and notes every stack word that the result depended on.
//! A [`PathCache`] later knows the same path by those words alone.

mod cache;
mod code_table;
mod handlers;
mod imports;
pub mod linking;
pub mod loader;
mod modules;
pub mod probes;
mod rule;
mod runtime_unwinder;
mod samples;
mod stack_memory;
mod unwind;
mod walker;

pub use cache::{Hit, Key, PathCache, forget_hits};
pub use code_table::refresh as refresh_code_table;
pub use handlers::{is_in_signal_handler, note_unmasked_handler};
pub use modules::{is_runtime, module, module_at};
pub use popmeter_arch::{Interruption, SAVED_REGISTERS};
pub use samples::{Sample, Samples};
pub use unwind::{End, Origin, Word};
pub use walker::{Limit, MAX_FRAMES, Stack, Walker};
