//! Tests the replay on simulated ranks, with made-up logs and a fake clock.
//!
//! The main test is `agreement`: it compares the replay with a sequential `reference` on `random` runs. `one_sided` and
//! `faults` check hand-written logs, and `memory` checks long `workloads`. `accuracy` and `long_runs` check
//! estimates from windows, on `applications` that a made-up `program` runs. All run through the `harness`.
//! `predictions` checks what is computed from the `traces` of such runs.

mod accuracy;
mod agreement;
mod applications;
mod faults;
mod growth;
mod harness;
mod long_runs;
mod memory;
mod one_sided;
mod predictions;
mod program;
mod random;
mod reference;
mod traces;
mod workloads;
