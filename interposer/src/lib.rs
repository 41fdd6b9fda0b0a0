//! `libpopmeter.so`: the functions that are interposed in the measured program, and the life cycle of a measurement.
//!
//! The library links no MPI or OpenMP library. An exported function saves its arguments as machine words, reports the
//! call to the recorder (the crate `popmeter-profile`), and forwards it to the next definition of its own name.
//!
//! Each folder uses only those that are listed after it:
//!
//! - `adapters` has one module for each paradigm, with its exported functions. `adapters/mod.rs` lists them.
//! - `lifecycle` starts and ends measurements, and saves snapshots. It knows adapters only by their trait.
//! - `signals` shares the sampler's signal and SIGTERM with the program.
//! - `host` has the tools for working inside another program's process without disturbing it.

mod adapters;
mod host;
mod lifecycle;
mod signals;
