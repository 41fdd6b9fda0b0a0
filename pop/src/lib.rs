//! POP efficiencies, and the report around them.
//!
//! A [`Fold`] takes a profile one row at a time and gives a [`Report`]. The writer feeds it at the end of a run and
//! the reader feeds it in `popmeter report`, so the two agree and neither holds the whole profile.
#![forbid(unsafe_code)]

mod caveats;
pub mod convention;
mod efficiency;
mod focus;
mod fold;
mod hybrid;
mod model;
mod report;
mod text;
pub mod units;

pub use efficiency::Standard;
pub use focus::{Selection, inside_regions, is_parallel};
pub use fold::Fold;
pub use hybrid::{Additive, CubeModel, Multiplicative};
pub use model::Model;
pub use report::{CallPath, Helpers, MeasurementCost, RegionLoss, Report, TimeSplit};

/// Why a profile gives no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cube(#[from] popmeter_cube::Error),
    #[error("it was written by {0}, and this version reports only on popmeter's own profiles")]
    OtherTool(String),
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
    Ok(fold.finish(&anchor))
}
