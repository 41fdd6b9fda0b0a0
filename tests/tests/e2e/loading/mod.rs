//! Tests of the ways in which popmeter gets into a process, by preloading or by linking, and finds the MPI library
//! there.

mod bindings;
mod launchers;
mod libraries;
mod linking;
mod preload;
