//! OpenCL, through wrappers of its functions and through the profiling of events.
//!
//! Each queue is created with profiling on, and the program is told that it is off unless it has asked for it (`queues`). For
//! each kernel and copy that it enqueues, popmeter keeps an event until that has completed, and then reads its times
//! (`commands`). `exports` has the wrappers, `library` the functions that popmeter calls itself, and `devices` tells devices
//! apart and converts their clocks.

mod commands;
mod devices;
mod exports;
mod library;
mod queues;

pub use commands::{collect_all, unreported_since};
pub use devices::identity;
