//! The sections on the time in MPI: its functions, and the wait states that the replay has found. `replay_record` has
//! what a profile stores of its replay outside the metrics.

pub(crate) mod mpi_functions;
pub(crate) mod replay_record;
pub(crate) mod waits;
