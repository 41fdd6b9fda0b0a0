//! The executable and the libraries that the dynamic loader has mapped into this process.
//!
//! There are three views of them, for different needs:
//!
//! - `object`: a [`LoadedObject`] is the loader's own record, valid only while [`find_object`] holds the loader's lock.
//!   `imports` reads its dynamic symbols and relocations.
//! - `modules`: a module is the lasting identity of an object (its path and fingerprint), under a number that call
//!   paths store. It outlives a `dlclose`.
//! - `code_table`: a copy of the address ranges of all code, which a signal handler can read without a lock.
//!
//! After a `dlclose`, another library may be loaded at the same addresses. `unloading` and `epoch` tell everything that
//! caches code addresses about that.

pub(crate) mod code_table;
pub(crate) mod epoch;
mod imports;
pub(crate) mod modules;
pub(crate) mod object;
pub(crate) mod unloading;

pub use object::{LoadedObject, find_object};
pub use unloading::while_unloading;
