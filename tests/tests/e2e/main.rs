//! End-to-end tests: real programs, MPI libraries, launchers and readers around the release build.
//!
//! Each folder takes its programs mostly from the folder of the same name in `tests/programs`. The harness is in
//! `tests/src`. All of this is one test binary, as each further one would cost link time.

mod abi;
mod analysis;
mod call_paths;
mod command;
mod computation;
mod gpu;
mod languages;
mod loading;
mod mpi;
mod robustness;
mod threads;
