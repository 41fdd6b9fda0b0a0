//! The harness of the end-to-end tests: builds programs with real compilers, runs them under real launchers with the
//! release build of popmeter, and reads what they leave.

mod case;
mod profile;

pub use case::{Case, Job, Mpi, Ran, release, root, skip, tool};
pub use profile::{Profile, assert_near};
