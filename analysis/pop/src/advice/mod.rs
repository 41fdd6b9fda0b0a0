//! x

pub(crate) mod advisor;
mod attribution;
mod io;
mod mean_of_runs;
mod mpi;
mod node;
mod openmp;
mod process;
