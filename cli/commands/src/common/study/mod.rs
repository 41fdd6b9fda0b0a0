//! A study as it is stored on disk. A study is a series of runs of one command over sizes, configurations and repeats.
//!
//! `plan` says which runs those are, and `directory` where they are kept and which have finished. `popmeter study`
//! makes both, and `scaling` and `html` read them.

pub mod directory;
pub mod plan;
