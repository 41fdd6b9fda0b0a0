//! The factors of Parallel Efficiency in each model, combined over repeats.
//!
//! Each factor is a ratio of two times. Weighting a repeat by its denominator gives the ratio of the mean times, and so
//! the factors of the combination still multiply, or add, to their parent.

use super::Cell;
use super::size::Size;
use crate::{Model, Report};

/// Depth, key, name, and the factors whose product with the runtime is the denominator.
pub(super) type Factor = (usize, &'static str, &'static str, &'static [&'static str]);

const PARALLEL: Factor = (1, "parallel", "Parallel Efficiency", &[]);

pub(super) fn of(model: Model) -> &'static [Factor] {
    match model {
        Model::Standard => &[
            PARALLEL,
            (2, "load_balance", "Load Balance", &["communication"]),
            (2, "communication", "Communication Efficiency", &[]),
            (3, "serialisation", "Serialisation", &["transfer"]),
            (3, "transfer", "Transfer", &[]),
        ],
        Model::Multiplicative => &[
            PARALLEL,
            (2, "mpi_parallel", "MPI Parallel Efficiency", &[]),
            (3, "mpi_load_balance", "Load Balance", &["mpi_communication"]),
            (3, "mpi_communication", "Communication", &[]),
            (4, "mpi_serialisation", "Serialisation", &["mpi_transfer"]),
            (4, "mpi_transfer", "Transfer", &[]),
            (2, "openmp_parallel", "OpenMP Parallel Efficiency", &["mpi_parallel"]),
            (3, "openmp_load_balance", "Load Balance", &["mpi_parallel", "openmp_communication"]),
            (3, "openmp_communication", "Communication", &["mpi_parallel"]),
        ],
        Model::Additive => &[
            PARALLEL,
            (2, "process", "Process Efficiency", &[]),
            (3, "process_load_balance", "Load Balance", &[]),
            (3, "process_communication", "Communication", &[]),
            (4, "process_serialisation", "Serialisation", &[]),
            (4, "process_transfer", "Transfer", &[]),
            (2, "thread", "Thread Efficiency", &[]),
            (3, "serial_region", "Serial Region", &[]),
            (3, "openmp_parallel", "OpenMP Parallel", &[]),
            (4, "openmp_load_balance", "Load Balance", &[]),
            (4, "openmp_other", "Other", &[]),
        ],
        Model::Cube => &[
            PARALLEL,
            (2, "process", "Process Efficiency", &[]),
            (3, "load_balance", "Load Balance", &["communication"]),
            (3, "communication", "Communication", &[]),
            (4, "serialisation", "Serialisation", &["transfer"]),
            (4, "transfer", "Transfer", &[]),
            (2, "thread", "Thread Efficiency", &["process"]),
            (3, "amdahl", "Amdahl", &["process", "openmp_region"]),
            (3, "openmp_region", "OpenMP Region", &["process"]),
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

pub(super) fn combined(size: &Size, model: Model, &(_, key, _, weights): &Factor) -> Option<Cell> {
    let cell = size.quotient(|report| {
        let share: Option<f64> = weights.iter().map(|weight| value(report, model, weight)).product();
        let denominator = share? * report.runtime;
        Some((value(report, model, key)? * denominator, denominator))
    })?;
    // A single run keeps the last digit of its report.
    if cell.repeats == 1 { size.mean(|report| value(report, model, key)) } else { Some(cell) }
}
