//! The start and the end of an MPI job's measurement, and popmeter's own communication between ranks.
//!
//! `init` handles `MPI_Init`, `MPI_Finalize`, `MPI_Abort` and sessions. `world` leads a measurement of all ranks of
//! `MPI_COMM_WORLD`. It sends its messages through `transport`, once `handshake` has found, with the help of the
//! launcher's key-value store (`launcher`, `hydra`), that every rank has the preload. `unseen_init` explains an MPI
//! that has started without any of this.

mod handshake;
mod hydra;
pub mod init;
pub mod launcher;
mod transport;
mod unseen_init;
pub mod world;
