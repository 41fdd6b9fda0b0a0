//! POP efficiencies, and the report around them.
//!
//! A [`Fold`] takes a profile one row at a time and gives a [`Report`]. The writer feeds it at the end of a run and
//! the reader feeds it in `popmeter report`, so the two agree and neither holds the whole profile.
#![forbid(unsafe_code)]

mod caveats;
pub mod convention;
mod counters;
mod efficiency;
mod fitting;
mod focus;
mod fold;
mod hot_spots;
mod hybrid;
mod io;
mod machine;
mod model;
mod profile;
mod reading;
mod report;
pub mod scaling;
mod slices;
mod text;
mod threads;
pub mod units;
mod wait_text;
mod waits;

pub use counters::Counters;
pub use efficiency::Standard;
pub use focus::{Selection, inside_regions, is_parallel};
pub use fold::Fold;
pub use hot_spots::HotSpot;
pub use hybrid::{Additive, CubeModel, Multiplicative};
pub use io::{Io, IoCallPath, Transfers};
pub use machine::Machine;
pub use model::Model;
pub use profile::Profile;
pub use report::{CallPath, Gpu, Helpers, IdealMethod, IdealRuntime, MeasurementCost, RegionLoss, Report, TimeSplit};
pub use slices::Slice;
pub use waits::{Cause, CriticalStep, Instance, RankCost, Replay, ReplayRecord, WaitState};

/// Why a profile gives no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cube(#[from] popmeter_cube::Error),
    #[error("it has no metric named \"time\", so there is nothing to compute efficiencies from")]
    NoTime,
    #[error("none of its locations is a CPU thread")]
    NoThreads,
    #[error("its run was not replayed; measure again with POPMETER_REPLAY=on")]
    NoReplay,
    #[error("no call path in it is named {name:?}; the nearest names are {}", nearest.join(", "))]
    NoSuchFocus { name: String, nearest: Vec<String> },
}

/// The report on a `.cubex` file.
pub fn report(file: impl std::io::Read + std::io::Seek, selection: &Selection) -> Result<Report, Error> {
    Profile::read(file)?.report(selection)
}

/// Who has talked to whom, as CSV.
pub fn pairs(file: impl std::io::Read + std::io::Seek) -> Result<String, Error> {
    Profile::read(file)?.pairs()
}
