//! POP efficiencies, and the report around them.
//!
//! A [`Fold`] takes a profile one row at a time and gives a [`Report`]. The writer feeds it at the end of a run and
//! the reader feeds it in `popmeter report`, so the two agree and neither holds the whole profile.
#![forbid(unsafe_code)]

mod advice;
mod advice_text;
mod by_call_path;
mod caveats;
pub mod convention;
mod counters;
mod efficiency;
mod executables;
mod fitting;
mod focus;
mod fold;
mod hot_spots;
mod hybrid;
mod io;
mod json;
mod machine;
mod model;
mod path_sums;
mod profile;
mod reading;
mod report;
pub mod scaling;
mod slices;
mod sums;
mod table_text;
mod teams;
mod text;
mod threads;
mod time_split;
pub mod units;
mod wait_text;
mod waits;

pub use advice::{Advice, Aspect, Blame, Check, Finding, Overview, Pattern, Peaks, Side, Unchecked};
pub use by_call_path::Phase;
pub use counters::Counters;
pub use efficiency::Standard;
pub use executables::Executable;
pub use focus::{
    Analysis, Moment, Period, Ranks, Selection, inside_regions, is_parallel, matches, outside_window, rests_on_samples,
    subtrees,
};
pub use fold::Fold;
pub use hot_spots::HotSpot;
pub use hybrid::{Additive, CubeModel, Multiplicative};
pub use io::{Io, IoCallPath, Transfers};
pub use machine::Machine;
pub use model::Model;
pub use profile::Profile;
pub use report::{CallPath, Gpu, Helpers, IdealMethod, IdealRuntime, MeasurementCost, RegionLoss, Report};
pub use slices::Slice;
pub use teams::{Efficiencies, Nodes, RankTimes};
pub use text::View;
pub use threads::location_kind;
pub use time_split::TimeSplit;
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
    #[error("it has no wait states; analyse a trace with scalasca -analyze -t, or measure with popmeter")]
    NoTraceAnalysis,
    #[error("only popmeter records pairs of ranks; measure with that")]
    NoPairs,
    #[error("no call path in it is named {name:?}; the nearest names are {}", nearest.join(", "))]
    NoSuchFocus { name: String, nearest: Vec<String> },
    #[error("it holds the differences of two runs, from which no efficiency follows; popmeter tree shows them")]
    Difference,
    #[error("nothing of it is left once the excluded call paths are taken out")]
    EmptyFocus,
    #[error("it has no rank {wanted}; its ranks are {present}")]
    NoSuchRanks { wanted: Ranks, present: Ranks },
    #[error("it has no time slices; measure again with this version of popmeter")]
    NoSlices,
    #[error("profiles of Score-P and Scalasca have no time slices; measure with popmeter")]
    NoSlicesInOtherTools,
    #[error("a cut or a mean has no time slices; give a run that it was made from")]
    SlicesDropped,
    #[error("nothing of its {} lies from {} to {}", units::seconds(*length), units::seconds(*from), units::seconds(*to))]
    EmptyPeriod { from: f64, to: f64, length: f64 },
    #[error("time slices know no call paths, so a period cannot be narrowed or split further")]
    PeriodWithCallPaths,
}

impl Error {
    /// Why this profile has no time slices.
    pub fn no_slices(anchor: &popmeter_cube::Anchor) -> Self {
        use convention::attribute::{BUSIEST_OF_RUNS, PARTIAL};
        match convention::is_own(anchor) {
            false => Self::NoSlicesInOtherTools,
            true if [PARTIAL, BUSIEST_OF_RUNS].iter().any(|&key| anchor.attributes.contains_key(key)) => {
                Self::SlicesDropped
            }
            true => Self::NoSlices,
        }
    }
}

/// The report on a `.cubex` file.
pub fn report(file: impl std::io::Read + std::io::Seek, selection: &Selection) -> Result<Report, Error> {
    Profile::read(file)?.report(selection)
}

/// Who has talked to whom, as CSV.
pub fn pairs(file: impl std::io::Read + std::io::Seek) -> Result<String, Error> {
    Profile::read(file)?.pairs()
}
