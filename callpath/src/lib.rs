//! Call paths from programs without frame pointers or instrumentation.
//!
//! A [`Walker`] unwinds the stack from `.eh_frame` and notes every stack word that the result depended on.
//! A [`PathCache`] later knows the same path by those words alone. [`name_addresses`] gives names, once, at the end.

mod cache;
mod code_table;
mod demangle;
mod handlers;
mod imports;
mod link;
pub mod linking;
pub mod loader;
mod modules;
pub mod probes;
mod rule;
mod runtime_unwinder;
mod samples;
mod stable_map;
mod stack_memory;
mod symbols;
mod unwind;
mod walker;

pub use cache::{Hit, Key, PathCache, forget_hits};
pub use code_table::refresh as refresh_code_table;
pub use handlers::{is_in_signal_handler, note_unmasked_handler};
pub use link::Link;
pub use modules::{Address, Module, ModuleId, is_runtime, module, module_at};
pub use popmeter_arch::{Interruption, SAVED_REGISTERS};
pub use samples::{Sample, Samples};
pub use stable_map::StableMap;
pub use symbols::{Function, FunctionNamer, SourceLine, name_addresses};
pub use unwind::{End, Origin, Word};
pub use walker::{Limit, MAX_FRAMES, Stack, Walker};

/// A map for integer keys. Its fixed seed needs no system call to make.
pub type FastMap<K, V> = std::collections::HashMap<K, V, std::hash::BuildHasherDefault<ahash::AHasher>>;

/// Memory ran out. A failed allocation would abort the program, so whatever grows during a run grows fallibly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

impl From<std::collections::TryReserveError> for OutOfMemory {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self
    }
}

/// Moves `value` to memory that is never freed.
pub fn try_leak<T>(value: T) -> Result<&'static mut T, OutOfMemory> {
    let mut room = Vec::new();
    room.try_reserve_exact(1)?;
    room.push(value);
    Ok(&mut room.leak()[0])
}
