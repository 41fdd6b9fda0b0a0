//! The harness of the end-to-end tests. It builds the programs in `tests/programs` with real compilers, runs them under
//! real launchers with the release build of popmeter, and reads what they leave.
//!
//! A test makes a [`Case`], which is a temporary directory and a choice of [`MpiFamily`]. The case builds programs and
//! prepares a [`TestJob`] for each command. A job gives a [`JobOutput`], or a [`CheckedProfile`] to ask for values.
//! A *bare* run is one without popmeter, and a *measured* run is one under `popmeter run`.
//!
//! `scripts/matrix` puts other MPI libraries first on the `PATH`, under Debian's names, and sets these variables:
//!
//! - `TESTED_BUILD`: the directory of the build to test, which is then not brought up to date. `scripts/test --quick`
//!   sets this too, to the debug build.
//! - `MATRIX_MPI`: `openmpi` or `mpich`. Tests for both families run on this one only.
//! - `MATRIX_LIBRARY_PATH`: where programs look first for libraries, such as another `libomp.so.5`.
//! - `MATRIX_OSC`: the component that Open MPI uses for one-sided communication.

mod case;
mod mpi;
mod profile;
mod pycubexr;
mod workspace;

use std::io::Write;

pub use case::{Case, JobOutput, TestJob};
pub use mpi::MpiFamily;
pub use profile::{CheckedProfile, assert_near};
pub use pycubexr::assert_pycubexr_agrees;
pub use workspace::{build_output, in_repository, python_tool, target_directory};

/// Says that the running test leaves out some or all of its checks. `scripts/test` lists these lines at its end.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().expect("the test runner names each thread after its test");
    // The test runner captures `eprintln!`, and shows it only for a test that fails.
    std::io::stderr().write_all(format!("SKIPPED: {test}: {reason}\n").as_bytes()).unwrap();
}
