//! What `run`, `study` and `doctor` need to know about starting a measured program.
//!
//! popmeter reaches a rank only through its environment: `LD_PRELOAD` and the `POPMETER_*` settings. `flags` turns
//! options into those variables, `launcher` gets them through `mpirun` to other hosts, and `program` finds the
//! executable and checks that a preloaded library can see its calls.

pub mod flags;
pub mod launcher;
pub mod program;
