//! Finds function names and source lines for code addresses.
//!
//! The recorder stores only addresses, each as a module and an offset. [`name_addresses`] turns them into
//! [`NamedFunction`]s.
//!
//! - `tables` looks an address up in a module's symbol table and in its `debug_info`. `files` finds the files that hold
//!   those, and `sections` maps and decompresses their parts.
//! - `machine_code` decodes the function around an address, to classify its instruction, and `loops` finds the loops there.
//! - `generated` reads the names that JIT compilers write down, and `python` completes those of Python's functions.
//! - `demangle` turns the linker symbols of C++, Fortran, Rust, Cython and Julia back into the names in the source.

mod debug_info;
mod demangle;
mod files;
mod function;
mod generated;
mod loops;
mod machine_code;
mod namer;
mod python;
mod sections;
mod tables;

pub use demangle::{Demangled, demangle};
pub use files::separate_debug_file;
pub use function::{DecodedPlace, NamedFunction, SourceLine, line_in_program};
pub use generated::GeneratedNames;
pub use namer::{FunctionNamer, KnownNames, name_addresses};
