use serde::Serialize;

use crate::rank_set::RankSet;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names, globs or paths of the call paths that count, with all below them. Empty for all.
    pub focus: Vec<String>,
    /// Whether start-up counts, and the time in which the measurement was stopped.
    pub whole: bool,
}

/// All that can be asked of a report.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    pub selection: Selection,
    /// Like the focus, for what is taken out of it.
    pub exclude: Vec<String>,
    pub ranks: Option<RankSet>,
    /// Slices know no call paths, so this goes with neither a focus nor exclusions.
    pub period: Option<Period>,
    pub peaks: Peaks,
    pub by_region: bool,
    pub by_executable: bool,
}

impl From<Selection> for Analysis {
    fn from(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Period<T = PeriodBound> {
    pub from: T,
    pub to: T,
}

/// From the start of the measured window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PeriodBound {
    Seconds(f64),
    /// Of the run.
    Share(f64),
}

/// What the machine can do at best.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Peaks {
    /// Of one node, in bytes and in operations per second.
    pub memory_bandwidth: Option<f64>,
    pub flops: Option<f64>,
    /// Of one core.
    pub ipc: Option<f64>,
    /// Of the file system for this job, in bytes per second.
    pub io_bandwidth: Option<f64>,
}
