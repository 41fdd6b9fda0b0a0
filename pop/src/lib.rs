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
mod report;
pub mod scaling;
mod slices;
mod text;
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
pub use report::{CallPath, Helpers, IdealRuntime, MeasurementCost, RegionLoss, Report, TimeSplit};
pub use slices::Slice;
pub use waits::{Cause, CriticalStep, Instance, RankCost, Replay, ReplayRecord, WaitState};

/// Why a profile gives no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cube(#[from] popmeter_cube::Error),
    #[error("it was written by {0}, and this version reports only on popmeter's own profiles")]
    OtherTool(String),
    #[error("its run was not replayed; measure again with POPMETER_REPLAY=on")]
    NoReplay,
    #[error("no call path in it is named {name:?}; the nearest names are {}", nearest.join(", "))]
    NoSuchFocus { name: String, nearest: Vec<String> },
}

/// The report on a `.cubex` file.
pub fn report(file: impl std::io::Read + std::io::Seek, selection: &Selection) -> Result<Report, Error> {
    let (anchor, mut reader) = popmeter_cube::Reader::open(file)?;
    let mut fold = Fold::new(&anchor, selection)?;
    for metric in 0..anchor.metrics.len() {
        if fold.uses(metric) {
            reader.rows(&anchor, metric, |cnode, row| fold.add(metric, cnode, row))?;
        }
    }
    fold.slices.read(&reader.member(convention::SLICES_MEMBER)?.unwrap_or_default())?;
    let record = reader.member(convention::REPLAY_MEMBER)?.map(|json| serde_json::from_slice(&json)).transpose();
    let damaged = |error| popmeter_cube::Error::Damaged(format!("{}: {error}", convention::REPLAY_MEMBER));
    Ok(fold.finish(&anchor, record.map_err(damaged)?))
}

/// Who has talked to whom, as CSV.
pub fn pairs(file: impl std::io::Read + std::io::Seek) -> Result<String, Error> {
    let bytes = popmeter_cube::Reader::open(file)?.1.member(convention::PAIRS_MEMBER)?.ok_or(Error::NoReplay)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.lines().filter(|line| !line.is_empty()).map(|line| popmeter_cube::storable(line) + "\n").collect())
}
