//! Finds what to change in a program.
//!
//! `budget` divides all time of all threads into work and named losses. Each loss of 5% becomes a *finding* of an *issue
//! pattern*, such as load imbalance. `places` follows it down the call tree to the function that is responsible,
//! `attribution` names the ranks, and `timing` the part of the run. The patterns, and the *overview* that checks one or
//! two figures for each *aspect*, are from the performance engineering process of the ProPE project.
//!
//! All of this is in methods of the [`advisor::Advisor`]. `process` runs them in order; `mpi`, `serial_phase`, `openmp`,
//! `gpu`, `hidden`, `node`, `machine_code` and `io` make the findings of one kind each; and `mean_of_runs` corrects them for a profile that is a
//! mean. The types of the result are in `report/advice.rs`.

pub(crate) mod advisor;
mod attribution;
mod budget;
mod gpu;
mod hidden;
mod io;
mod machine_code;
mod mean_of_runs;
mod mpi;
mod node;
mod openmp;
mod places;
mod process;
mod serial_phase;
mod timing;
