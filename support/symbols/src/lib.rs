//! Finds function names and source lines for code addresses, in symbol tables and debug information.
//!
//! The recorder stores only addresses, each as a module and an offset. [`name_addresses`] turns them into
//! [`NamedFunction`]s. `tables` reads the module's file with `blazesym`, and `demangle` turns the linker symbols of
//! C++, Fortran and Rust back into the names in the source.

mod demangle;
mod function;
mod namer;
mod tables;

pub use function::{NamedFunction, SourceLine};
pub use namer::{FunctionNamer, name_addresses};
