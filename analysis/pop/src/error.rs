//! The reasons why a profile gives no report.

use popmeter_cube::Anchor;

use crate::convention::{self, attribute};
use crate::format::units::seconds;
use crate::rank_set::RankSet;

/// Why a profile gives no report. Each message is worded to follow the file's name, so "it" is the profile.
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
    #[error("it has no source lines; measure with this version of popmeter, and with sampling on")]
    NoLines,
    #[error("no call path in it is named {name:?}; the nearest names are {}", nearest.join(", "))]
    NoSuchFocus { name: String, nearest: Vec<String> },
    #[error("it holds the differences of two runs, from which no efficiency follows; popmeter tree shows them")]
    Difference,
    #[error("nothing of it is left once the excluded call paths are taken out")]
    EmptyFocus,
    #[error("it has no rank {wanted}; its ranks are {present}")]
    NoSuchRanks { wanted: RankSet, present: RankSet },
    #[error("it has no time slices; measure again with this version of popmeter")]
    NoSlices,
    #[error("profiles of Score-P and Scalasca have no time slices; measure with popmeter")]
    NoSlicesInOtherTools,
    #[error("a cut or a mean has no time slices; give a run that it was made from")]
    SlicesDropped,
    #[error("nothing of its {} lies from {} to {}", seconds(*length), seconds(*from), seconds(*to))]
    EmptyPeriod { from: f64, to: f64, length: f64 },
    #[error("time slices know no call paths, so a period cannot be narrowed or split further")]
    PeriodWithCallPaths,
}

impl Error {
    /// The error that best explains why this profile has no time slices.
    pub fn no_slices(anchor: &Anchor) -> Self {
        match convention::is_own(anchor) {
            false => Self::NoSlicesInOtherTools,
            true if [attribute::PARTIAL, attribute::BUSIEST_OF_RUNS]
                .iter()
                .any(|&key| anchor.attributes.contains_key(key)) =>
            {
                Self::SlicesDropped
            }
            true => Self::NoSlices,
        }
    }
}
