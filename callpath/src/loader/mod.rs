//! The executable and the libraries that the dynamic loader has mapped into this process.
//!
//! There are three views of them, for different needs:
//!
//! - `object`: a [`LoadedObject`] is the loader's own record, valid only while [`find_object`] holds the loader's lock.
//!   `definitions` reads the symbols that it defines, and `imports` its pointers to those of others.
//! - `modules`: a module is the lasting identity of an object (its path and fingerprint), under a number that call
//!   paths store. It outlives a `dlclose`. Its path may come from the kernel's `memory_map`.
//! - `code_table`: a copy of the address ranges of all code, which a signal handler can read without a lock, and
//!   extend through `link_map`. `waiting_code` tells it where threads spin.
//!
//! After a `dlclose`, another library may be loaded at the same addresses. `unloading` and `epoch` tell everything that
//! caches code addresses about that.

pub(crate) mod code_table;
pub(crate) mod definitions;
pub(crate) mod epoch;
pub(crate) mod imports;
mod link_map;
pub mod memory_map;
pub(crate) mod modules;
pub(crate) mod object;
pub(crate) mod unloading;
pub(crate) mod waiting_code;

pub use definitions::is_defined;
pub use object::{LoadedObject, find_object, own_code, with_own_object};
pub use unloading::while_unloading;
