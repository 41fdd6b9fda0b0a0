//! What can be asked of a report. These types mirror the options of `popmeter report`.

use serde::Serialize;

use crate::rank_set::RankSet;

/// The call paths that a report covers. The default is all of the measured window.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names, globs or paths of the call paths that count, with all that they call. Empty for all call paths.
    pub focus: Vec<String>,
    /// Whether start-up and the time with the measurement stopped count too.
    pub whole: bool,
}

/// A [`Selection`], with all further options of a report.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    pub selection: Selection,
    /// Names, globs or paths of the call paths that are taken out of the focus, with all that they call.
    pub exclude: Vec<String>,
    /// The ranks that count. `None` for all.
    pub ranks: Option<RankSet>,
    /// The part of the run that counts. It is made of time slices, which have no call paths, so it cannot be combined
    /// with any option that selects or lists call paths.
    pub period: Option<Period>,
    pub peaks: Peaks,
    /// Whether to list the efficiencies of each phase of the program.
    pub by_region: bool,
    /// Whether to list the efficiencies of each executable's ranks.
    pub by_executable: bool,
}

impl From<Selection> for Analysis {
    fn from(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }
}

/// An interval of the run. In a request its ends are [`PeriodBound`]s, and in a report they are seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Period<T = PeriodBound> {
    pub from: T,
    pub to: T,
}

/// One end of a period, measured from the start of the measured window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PeriodBound {
    Seconds(f64),
    /// A share of the run's length, from 0 to 1.
    Share(f64),
}

/// The best that the machine can do, as the user states it or `popmeter peaks` has measured it. The advice compares measured
/// rates with these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Peaks {
    /// The memory bandwidth of one node, in bytes per second.
    pub memory_bandwidth: Option<f64>,
    /// The floating-point operations per second of one node.
    pub flops: Option<f64>,
    /// The most instructions that one core completes in a cycle.
    pub ipc: Option<f64>,
    /// The bandwidth of the file system for a job of this size, in bytes per second.
    pub io_bandwidth: Option<f64>,
}
