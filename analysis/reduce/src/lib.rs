//! Turns the recordings of all ranks into one Cube profile and its report, at the end of a run.
//!
//! Every rank calls [`reduce`]. The ranks exchange messages along a binomial tree with rank 0 at its root, and no rank
//! ever holds data that grows as call paths times locations. There are seven steps, which `reduction.rs` puts together:
//!
//! | Step | Module |
//! |---|---|
//! | 1. Agree on the length of the run, the width of the time slices, the counted events and the GPUs | `parameters`, `shared_devices` |
//! | 2. Give each code address its function name, once in the job | `paths` |
//! | 3. Attribute times and counts to named call paths and metrics, on each rank alone | `attribution` |
//! | 4. Unify the ranks' call trees and other definitions | `definitions` |
//! | 5. Stream the values to rank 0, which writes the profile and computes the report row by row | `stream`, `output` |
//! | 6. Replay the event logs, and repeat steps 4 and 5 with the wait states that this has found | `replay` |
//! | 7. Keep the logs, or a sample of them, as a trace | `trace` |
//!
//! `input` has the types that a rank hands in. Where the ranks cannot communicate, as in a job that is killed, each
//! saves its input as a file, and [`pieces`] later runs the same reduction over those files.
//!
//! Two terms are used throughout. The *window* is the measured part of a run: with MPI, from the end of `MPI_Init` to
//! the last rank's entry into `MPI_Finalize`. A `thread` is the index of a location in its rank: the master thread is
//! 0, its OpenMP workers follow, then any helper threads, and last its devices.
#![forbid(unsafe_code)]

mod atomic_write;
mod attribution;
mod command_line;
mod definitions;
mod input;
mod metric_id;
mod output;
mod parameters;
mod paths;
pub mod pieces;
mod reduction;
mod replay;
mod shared_devices;
mod stream;
mod trace;

pub use command_line::shell_command;
pub use input::{
    Ending, Grid, Namer, ProcessInput, ProcessLog, ProcessMeasurement, ReductionScope, RunSetup, StartUp, TraceExtent,
};
pub use output::destination::{Destination, timestamp};
pub use output::writer::Finished;
pub use popmeter_symbols::name_addresses;
pub use reduction::reduce;
pub use replay::progress::Progress;
