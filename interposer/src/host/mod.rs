//! Tools for working inside another program's process without disturbing it. Nothing here knows of measurements.
//!
//! - `guard` runs popmeter's own work so that it leaves no trace. `allocator` is popmeter's heap, and `unwinding` keeps
//!   its panics apart from the program's exceptions.
//! - `c_library` exports functions of the C library, and reaches the real ones.
//! - `background` starts threads of popmeter's own, and `private_descriptors` one that has its own table of descriptors.
//! - `identity` tells which process and host this is, and `checkers` whether a sanitizer or valgrind is at work.
//! - `stderr` prints messages, and `fault` lets the tests plant faults.

pub mod allocator;
pub mod background;
pub mod c_library;
pub mod checkers;
pub mod fault;
pub mod guard;
pub mod identity;
pub mod private_descriptors;
pub mod stderr;
mod unwinding;
