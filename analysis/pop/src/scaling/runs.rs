//! The input of a scaling table.

use crate::report::Report;

/// One run of a series.
#[derive(Clone, Debug)]
pub struct ScalingRun {
    /// How warnings and the table's JSON refer to the run, such as by its directory.
    pub name: String,
    /// The number of the measurement settings that the run was made with, in a study that uses several.
    ///
    /// Only runs of one size and configuration are averaged. Each figure is from the highest-numbered configuration
    /// that has it, but configurations with a replay go before the others, so that all times are from the same runs.
    pub configuration: usize,
    pub report: Report,
}

/// How the problem grows with the number of threads.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ProblemGrowth {
    /// The problem is the same at every size.
    #[default]
    Strong,
    /// The problem grows in proportion to the threads.
    Weak,
    /// The user states the amount of work at each size, smallest size first, in any unit.
    Stated(Vec<f64>),
}

/// Why some runs give no scaling table.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ScalingError {
    #[error("there are no runs")]
    NoRuns,
    #[error("the work must be one positive number for each size, in the order {}", .0.join(", "))]
    Work(Vec<String>),
}
