//! POP's efficiencies. The formulas are those of the POP Centre of Excellence (<https://pop-coe.eu>) and of Cube's
//! advisor.
//!
//! The figures are computed in three steps:
//!
//! 1. `location_sums` adds up, for each thread, a few quantities over the call paths of the focus.
//! 2. `teams` groups the threads by rank, and `efficiencies` reduces their sums to a few times per rank.
//! 3. `standard` and `hybrid` apply the formulas, with the runtime on an ideal network from `ideal_runtime`.
//!    `io_apart` applies them again, so that file I/O becomes a factor of its own.
//!
//! All four models have the same Parallel Efficiency: the threads' mean useful time divided by the runtime. They differ
//! in how they split it. An efficiency whose input is missing, or whose denominator is zero, is `None`.
//!
//! `devices` has the efficiencies of GPUs, which form a tree of their own.

pub(crate) mod devices;
pub(crate) mod efficiencies;
#[cfg(test)]
pub(crate) mod examples;
pub(crate) mod hybrid;
#[cfg(test)]
mod hybrid_tests;
pub(crate) mod ideal_runtime;
pub(crate) mod io_apart;
pub(crate) mod location_sums;
pub(crate) mod standard;
pub(crate) mod teams;
pub(crate) mod time_split;
