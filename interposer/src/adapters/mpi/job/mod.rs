//! The start and the end of an MPI job's measurement, and popmeter's own communication between ranks.
//!
//! `init` handles `MPI_Init`, `MPI_Finalize`, `MPI_Abort` and sessions. `world` leads a measurement of all ranks of
//! `MPI_COMM_WORLD`. It sends its messages through `transport`, once `handshake` has found, with the help of the
//! launcher's key-value store (`launcher`), that every rank has the preload.

mod handshake;
pub mod init;
mod launcher;
mod transport;
pub mod world;
