use crate::report::Report;

#[derive(Clone, Debug)]
pub struct ScalingRun {
    pub name: String,
    /// Runs of one size and configuration are repeats. Each figure is from the last configuration that has it,
    /// but those with a replay go before the others, so that all times are of the same runs.
    pub configuration: usize,
    pub report: Report,
}

/// How the problem grows with the threads.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ProblemGrowth {
    #[default]
    Strong,
    Weak,
    /// The amount of work at each size, smallest first, in any unit.
    Stated(Vec<f64>),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ScalingError {
    #[error("there are no runs")]
    NoRuns,
    #[error("the work must be one positive number for each size, in the order {}", .0.join(", "))]
    Work(Vec<String>),
}
