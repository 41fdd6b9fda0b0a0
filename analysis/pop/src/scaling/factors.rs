//! The factors of Parallel Efficiency in each model, combined over repeats.
//!
//! Each factor is a ratio of two times. Weighting a repeat by its denominator gives the ratio of the mean times, and so
//! the factors of the combination still multiply, or add, to their parent.

use super::size::RunsOfSize;
use super::table::ScalingCell;
use crate::report::Report;
use crate::report::trees::Model;

pub(super) struct EfficiencyFactor {
    pub depth: usize,
    pub key: &'static str,
    pub name: &'static str,
    weights: &'static [&'static str],
}

const fn factor(
    depth: usize,
    key: &'static str,
    name: &'static str,
    weights: &'static [&'static str],
) -> EfficiencyFactor {
    EfficiencyFactor { depth, key, name, weights }
}

const PARALLEL: EfficiencyFactor = factor(1, "parallel", "Parallel Efficiency", &[]);

pub(super) fn factors_of(model: Model) -> Vec<EfficiencyFactor> {
    match model {
        Model::Standard => vec![
            PARALLEL,
            factor(2, "load_balance", "Load Balance", &["communication"]),
            factor(2, "communication", "Communication Efficiency", &[]),
            factor(3, "serialisation", "Serialisation", &["transfer"]),
            factor(3, "transfer", "Transfer", &[]),
        ],
        Model::Multiplicative => vec![
            PARALLEL,
            factor(2, "mpi_parallel", "MPI Parallel Efficiency", &[]),
            factor(3, "mpi_load_balance", "Load Balance", &["mpi_communication"]),
            factor(3, "mpi_communication", "Communication", &[]),
            factor(4, "mpi_serialisation", "Serialisation", &["mpi_transfer"]),
            factor(4, "mpi_transfer", "Transfer", &[]),
            factor(2, "openmp_parallel", "OpenMP Parallel Efficiency", &["mpi_parallel"]),
            factor(3, "openmp_load_balance", "Load Balance", &["mpi_parallel", "openmp_communication"]),
            factor(3, "openmp_communication", "Communication", &["mpi_parallel"]),
        ],
        Model::Additive => vec![
            PARALLEL,
            factor(2, "process", "Process Efficiency", &[]),
            factor(3, "process_load_balance", "Load Balance", &[]),
            factor(3, "process_communication", "Communication", &[]),
            factor(4, "process_serialisation", "Serialisation", &[]),
            factor(4, "process_transfer", "Transfer", &[]),
            factor(2, "thread", "Thread Efficiency", &[]),
            factor(3, "serial_region", "Serial Region", &[]),
            factor(3, "openmp_parallel", "OpenMP Parallel", &[]),
            factor(4, "openmp_load_balance", "Load Balance", &[]),
            factor(4, "openmp_other", "Other", &[]),
        ],
        Model::Cube => vec![
            PARALLEL,
            factor(2, "process", "Process Efficiency", &[]),
            factor(3, "load_balance", "Load Balance", &["communication"]),
            factor(3, "communication", "Communication", &[]),
            factor(4, "serialisation", "Serialisation", &["transfer"]),
            factor(4, "transfer", "Transfer", &[]),
            factor(2, "thread", "Thread Efficiency", &["process"]),
            factor(3, "amdahl", "Amdahl", &["process", "openmp_region"]),
            factor(3, "openmp_region", "OpenMP Region", &["process"]),
        ],
    }
}

fn value(report: &Report, model: Model, key: &str) -> Option<f64> {
    let values = match model {
        Model::Standard => serde_json::to_value(report.standard),
        Model::Multiplicative => serde_json::to_value(report.multiplicative),
        Model::Additive => serde_json::to_value(report.additive),
        Model::Cube => serde_json::to_value(report.cube),
    };
    values.ok()?[key].as_f64()
}

pub(super) fn combined_factor(size: &RunsOfSize, model: Model, factor: &EfficiencyFactor) -> Option<ScalingCell> {
    let &EfficiencyFactor { key, weights, .. } = factor;
    let cell = size.quotient(|report| {
        let share: Option<f64> = weights.iter().map(|weight| value(report, model, weight)).product();
        let denominator = share? * report.runtime;
        Some((value(report, model, key)? * denominator, denominator))
    })?;
    // A single run keeps the last digit of its report.
    if cell.repeats == 1 { size.mean(|report| value(report, model, key)) } else { Some(cell) }
}
