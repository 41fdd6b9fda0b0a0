//! Parallel Efficiency and its factors in each model, combined over the repeats of a size.
//!
//! Each factor is a ratio of two times. Weighting each repeat by its denominator gives the ratio of the mean times, and
//! so the combined factors still multiply, or add, to their parent.

use super::causes::Cause;
use super::size::RunsOfSize;
use super::table::ScalingCell;
use crate::report::Report;
use crate::report::trees::Model;

/// Which tree is shown under Global Efficiency.
#[derive(Clone, Copy)]
pub(super) struct FactorTree {
    pub model: Model,
    /// Whether file I/O is a factor of its own. In POP's formulas, it lowers the others.
    pub io_apart: bool,
}

/// One row of a model's tree.
pub(super) struct EfficiencyFactor {
    /// The level in the tree under Global Efficiency.
    pub depth: usize,
    /// The name of the field in the model's struct, and so in `summary.json`.
    pub key: &'static str,
    pub name: &'static str,
    pub cause: Cause,
    /// The keys of the factors whose product with the runtime is this factor's denominator. For Load Balance, that is
    /// the largest useful time: Communication Efficiency times the runtime.
    weights: Vec<&'static str>,
}

fn factor(
    depth: usize,
    key: &'static str,
    name: &'static str,
    cause: Cause,
    weights: &'static [&'static str],
) -> EfficiencyFactor {
    EfficiencyFactor { depth, key, name, cause, weights: weights.into() }
}

/// The rows of a tree, from top to bottom.
pub(super) fn factors_of(FactorTree { model, io_apart }: FactorTree) -> Vec<EfficiencyFactor> {
    let mut factors = pop_factors(model);
    if io_apart {
        // File I/O divides by the time in which the ranks are busy, which this factor gives. The factors that have
        // divided by that time now divide by what file I/O leaves of it.
        let (busy, next): (&[_], _) = match model {
            Model::Standard => (&["communication"], None),
            Model::Multiplicative => (&["mpi_parallel"], Some("openmp_parallel")),
            Model::Additive => (&[], Some("thread")),
            Model::Cube => (&["process"], Some("thread")),
        };
        for factor in factors.iter_mut().filter(|factor| busy.iter().any(|key| factor.weights.contains(key))) {
            factor.weights.push("io");
        }
        let place = factors.iter().position(|factor| Some(factor.key) == next).unwrap_or(factors.len());
        factors.insert(place, factor(2, "io", "File I/O", Cause::FileIo, busy));
    }
    factors
}

/// The rows of a model's tree by POP's formulas.
fn pop_factors(model: Model) -> Vec<EfficiencyFactor> {
    let parallel = factor(1, "parallel", "Parallel Efficiency", Cause::Mixed, &[]);
    match model {
        Model::Standard => vec![
            parallel,
            factor(2, "load_balance", "Load Balance", Cause::Imbalance, &["communication"]),
            factor(2, "communication", "Communication Efficiency", Cause::Communication, &[]),
            factor(3, "serialisation", "Serialisation", Cause::Serialisation, &["transfer"]),
            factor(3, "transfer", "Transfer", Cause::Transfer, &[]),
        ],
        Model::Multiplicative => vec![
            parallel,
            factor(2, "mpi_parallel", "MPI Parallel Efficiency", Cause::Mixed, &[]),
            factor(3, "mpi_load_balance", "Load Balance", Cause::RankImbalance, &["mpi_communication"]),
            factor(3, "mpi_communication", "Communication", Cause::Communication, &[]),
            factor(4, "mpi_serialisation", "Serialisation", Cause::Serialisation, &["mpi_transfer"]),
            factor(4, "mpi_transfer", "Transfer", Cause::Transfer, &[]),
            factor(2, "openmp_parallel", "OpenMP Parallel Efficiency", Cause::Mixed, &["mpi_parallel"]),
            factor(
                3,
                "openmp_load_balance",
                "Load Balance",
                Cause::UnevenThreads,
                &["mpi_parallel", "openmp_communication"],
            ),
            factor(3, "openmp_communication", "Communication", Cause::OpenMpRuntime, &["mpi_parallel"]),
        ],
        Model::Additive => vec![
            parallel,
            factor(2, "process", "Process Efficiency", Cause::Mixed, &[]),
            factor(3, "process_load_balance", "Load Balance", Cause::RankImbalance, &[]),
            factor(3, "process_communication", "Communication", Cause::Communication, &[]),
            factor(4, "process_serialisation", "Serialisation", Cause::Serialisation, &[]),
            factor(4, "process_transfer", "Transfer", Cause::Transfer, &[]),
            factor(2, "thread", "Thread Efficiency", Cause::Mixed, &[]),
            factor(3, "serial_region", "Serial Region", Cause::SerialCode, &[]),
            factor(3, "openmp_parallel", "OpenMP Parallel", Cause::ParallelRegions, &[]),
            factor(4, "openmp_load_balance", "Load Balance", Cause::ThreadImbalance, &[]),
            factor(4, "openmp_other", "Other", Cause::OpenMpRuntime, &[]),
        ],
        Model::Cube => vec![
            parallel,
            factor(2, "process", "Process Efficiency", Cause::Mixed, &[]),
            factor(3, "load_balance", "Load Balance", Cause::RankImbalance, &["communication"]),
            factor(3, "communication", "Communication", Cause::Communication, &[]),
            factor(4, "serialisation", "Serialisation", Cause::Serialisation, &["transfer"]),
            factor(4, "transfer", "Transfer", Cause::Transfer, &[]),
            factor(2, "thread", "Thread Efficiency", Cause::Mixed, &["process"]),
            factor(3, "amdahl", "Amdahl", Cause::SerialCode, &["process", "openmp_region"]),
            factor(3, "openmp_region", "OpenMP Region", Cause::ParallelRegions, &["process"]),
        ],
    }
}

/// The efficiency of a model that has this key in `summary.json`.
fn value(report: &Report, tree: FactorTree, key: &str) -> Option<f64> {
    let values = match (tree.model, tree.io_apart) {
        (Model::Standard, false) => serde_json::to_value(report.standard),
        (Model::Multiplicative, false) => serde_json::to_value(report.multiplicative),
        (Model::Additive, false) => serde_json::to_value(report.additive),
        (Model::Cube, false) => serde_json::to_value(report.cube),
        (Model::Standard, true) => serde_json::to_value(report.io_apart.standard),
        (Model::Multiplicative, true) => serde_json::to_value(report.io_apart.multiplicative),
        (Model::Additive, true) => serde_json::to_value(report.io_apart.additive),
        (Model::Cube, true) => serde_json::to_value(report.io_apart.cube),
    };
    values.ok()?[key].as_f64()
}

/// The factor's value in one run, and its denominator in seconds.
fn value_and_denominator(report: &Report, tree: FactorTree, factor: &EfficiencyFactor) -> Option<(f64, f64)> {
    let share: Option<f64> = factor.weights.iter().map(|weight| value(report, tree, weight)).product();
    Some((value(report, tree, factor.key)?, share? * report.runtime))
}

/// The seconds that a factor costs the mean thread. Those of a parent's factors add up to the parent's.
pub(super) fn lost_time(size: &RunsOfSize, tree: FactorTree, factor: &EfficiencyFactor) -> Option<f64> {
    let lost = |report: &Report| value_and_denominator(report, tree, factor).map(|(value, time)| (1.0 - value) * time);
    Some(size.mean(lost)?.value)
}

/// The cell of one factor at one size.
pub(super) fn combined_factor(size: &RunsOfSize, tree: FactorTree, factor: &EfficiencyFactor) -> Option<ScalingCell> {
    let cell = size.quotient(|report| {
        value_and_denominator(report, tree, factor).map(|(value, denominator)| (value * denominator, denominator))
    })?;
    // Multiplying and dividing by the weight can change the last digit, so a single run gives its value directly.
    if cell.repeats == 1 { size.mean(|report| value(report, tree, factor.key)) } else { Some(cell) }
}
