//! Tools for working inside another program's process without disturbing it. Nothing here knows of measurements.
//!
//! `guard` runs popmeter's own work so that it leaves no trace, and `stderr` prints messages. `identity` tells which
//! process and host this is. `background` starts popmeter's own threads. `c_library` and `signal_mask` reach functions
//! of the C library past popmeter's own exports of the same names. `fault` lets the tests plant faults.

pub mod background;
pub mod c_library;
pub mod fault;
pub mod guard;
pub mod identity;
pub mod signal_mask;
pub mod stderr;
