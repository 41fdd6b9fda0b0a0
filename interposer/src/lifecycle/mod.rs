//! The life cycle of a measurement, which is the same for all paradigms.
//!
//! A measurement runs from the opening of its *window*, the part of the run that the profile covers, to its close. An
//! adapter opens it at a call such as `MPI_Init`. In a program without such a call, the first parallel region or user
//! region does (`standalone`).
//!
//! `adapter` defines the hooks through which each paradigm takes part, and `process` calls those for loading, forks and
//! the exit. `measurement` leads one measurement from the settings (`setup`) to the profile on disk. `calibration`
//! finds the cost of measuring a call, and `run_setup` how the process was started. `snapshots` saves the results so
//! far, in case the run ends early. `exports` interposes the functions of the C library that bear on all this, such as
//! `dlopen` and `_exit`.

pub mod adapter;
mod calibration;
mod exports;
pub mod measurement;
pub mod process;
mod run_setup;
pub mod setup;
pub mod snapshots;
pub mod standalone;
