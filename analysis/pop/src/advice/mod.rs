//! Finds what to change in a program, by the performance engineering process of the ProPE project.
//!
//! The process has two steps. An *overview* checks one or two figures for each *aspect*: MPI, OpenMP, the node and I/O.
//! For each aspect that fails there, further figures pick the *issue patterns*, such as load imbalance. A pattern that
//! is found becomes a *finding*, with the most that a fix could save and the call paths and ranks that are responsible.
//!
//! All checks are methods of the [`advisor::Advisor`]. `process` runs them in order; `mpi`, `openmp`, `node` and `io`
//! have those of one aspect each, with their thresholds; `attribution` names call paths and ranks; and `mean_of_runs`
//! corrects the checks for a profile that is a mean. The types of the result are in `report/advice.rs`.

pub(crate) mod advisor;
mod attribution;
mod io;
mod mean_of_runs;
mod mpi;
mod node;
mod openmp;
mod process;
