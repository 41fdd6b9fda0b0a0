//! What several commands share. Nothing here depends on a command.
//!
//! - `error` and `terminal` are how a command fails and how it prints.
//! - `atomic_file` is how it writes a result.
//! - `special_files` keeps it from reading a FIFO or a device.
//! - `input` finds and opens the profiles that the user names, and their traces.
//! - `quantities` parses times, rates and shares.
//! - `launch` knows about MPI launchers, executables and the flags for popmeter's settings.
//! - `study` is the directory of a study, which `popmeter study` writes and other commands read.
//! - `stored_peaks` keeps what `popmeter peaks` has measured, for reports.
//! - `scaling_table` has the options of the scaling table.

pub mod atomic_file;
pub mod error;
pub mod input;
pub mod launch;
pub mod quantities;
pub mod scaling_table;
pub mod special_files;
pub mod stored_peaks;
pub mod study;
pub mod terminal;
