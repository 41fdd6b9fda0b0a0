//! Messages between ranks, for code that runs unchanged over MPI and over a simulator.
//!
//! The analysis at the end of a run is a parallel program. Its protocols are plain `async` functions over the trait
//! [`Transport`] (`interface`), which the interposer implements with MPI.
//!
//! - [`block_on`] drives one rank of a real job (`executor`).
//! - [`simulate`] drives all ranks of a simulated job on one thread (`simulator`). Tests use it, and so does the
//!   analysis of a process without MPI or of snapshots from disk.
//! - [`BinomialTree`] builds collective operations from point-to-point messages (`tree`).
#![forbid(unsafe_code)]

mod executor;
mod interface;
mod simulator;
mod tree;

pub use executor::block_on;
pub use interface::{Failure, Outcome, Transport, TransportFuture, attempt};
pub use simulator::{SimulatedTransport, Simulation, simulate};
pub use tree::BinomialTree;
