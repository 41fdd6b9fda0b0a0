//! Tests that the visits, operations and bytes of MPI calls are counted exactly.
//!
//! Each program keeps a *tally*: beside every call it writes to a file what popmeter must count for it. The tests
//! compare that tally with the profile, and require that the replay matches all communication.

mod corners;
mod counts;
mod freed_handles;
mod hot_path;
mod other_tools;
mod random_programs;
mod tally;
