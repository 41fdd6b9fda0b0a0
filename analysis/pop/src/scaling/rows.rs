//! The metrics that compare a size with the reference, and the order of the table's rows.

use super::causes::Cause;
use super::devices::DEVICE_ROWS;
use super::factors::{FactorTree, combined_factor, factors_of};
use super::size::{RunsOfSize, cycles, instructions, runtime, useful};
use super::table::{Grade, RowUnit, ScalingCell, ScalingRow};
use crate::numeric::ratio;
use crate::report::Report;
use crate::report::trees::Model;

/// Computation Scaling, and the three factors whose product it is. All are 1 at the reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScalingMetric {
    /// The reference's useful time, scaled by the work, divided by this size's.
    Computation,
    /// The reference's instructions, scaled by the work, divided by this size's.
    Instructions,
    /// This size's instructions per cycle, divided by the reference's.
    Ipc,
    /// This size's cycles per second of useful time, divided by the reference's.
    Frequency,
}

impl ScalingMetric {
    pub const ALL: [Self; 4] = [Self::Computation, Self::Instructions, Self::Ipc, Self::Frequency];

    pub fn key_and_name(self) -> (&'static str, &'static str) {
        match self {
            Self::Computation => ("computation_scaling", "Computation Scaling"),
            Self::Instructions => ("instruction_scaling", "Instruction Scaling"),
            Self::Ipc => ("ipc_scaling", "IPC Scaling"),
            Self::Frequency => ("frequency_scaling", "Frequency Scaling"),
        }
    }

    /// The figure of a size that this metric compares with the reference's.
    fn figure(self, size: &RunsOfSize) -> Option<ScalingCell> {
        match self {
            Self::Computation => size.mean(useful),
            Self::Instructions => size.mean(instructions),
            Self::Ipc => size.quotient(|report| instructions(report).zip(cycles(report))),
            Self::Frequency => size.quotient(|report| cycles(report).zip(useful(report))),
        }
    }

    /// The metric's value from the figures of the reference and of a size that has `work` times its problem.
    fn compare(self, reference: f64, figure: f64, work: f64) -> Option<f64> {
        match self {
            Self::Computation | Self::Instructions => ratio(work * reference, figure),
            Self::Ipc | Self::Frequency => ratio(figure, reference),
        }
    }

    pub fn cell(self, reference: &RunsOfSize, size: &RunsOfSize) -> Option<ScalingCell> {
        let reference = self.figure(reference)?.value;
        self.figure(size)?.map(|figure| self.compare(reference, figure, size.work))
    }

    /// The seconds of computation that the mean thread would be spared at a value of 1.
    pub fn lost_time(self, reference: &RunsOfSize, size: &RunsOfSize) -> Option<f64> {
        Some((1.0 - self.cell(reference, size)?.value) * size.mean(useful)?.value / size.threads as f64)
    }

    /// What a low value means at this size.
    pub fn cause(self, reference: &RunsOfSize, size: &RunsOfSize) -> Cause {
        match self {
            Self::Computation if size.ranks > reference.ranks => Cause::Computation,
            Self::Computation => Cause::ThreadComputation,
            Self::Instructions => Cause::Instructions,
            Self::Ipc => Cause::Ipc,
            Self::Frequency => Cause::Frequency,
        }
    }

    /// The highest value that any repeat of this size gives against any repeat of the reference.
    pub fn at_best(self, reference: &RunsOfSize, size: &RunsOfSize) -> Option<f64> {
        let (a, b) = (self.figure(reference)?.range(), self.figure(size)?.range());
        Some(self.compare(a.max, b.min, size.work)?.max(self.compare(a.min, b.max, size.work)?))
    }
}

fn grade(efficiency: f64) -> Grade {
    match efficiency {
        0.8.. => Grade::Good,
        0.6.. => Grade::Low,
        _ => Grade::Poor,
    }
}

fn uses_gpus(sizes: &[RunsOfSize]) -> bool {
    sizes.iter().flat_map(|size| &size.runs).any(|run| run.report.gpu.is_some())
}

/// All rows of the table, from top to bottom.
pub(super) fn rows(sizes: &[RunsOfSize], tree: FactorTree) -> Vec<ScalingRow> {
    let reference = &sizes[0];
    let row = |(key, name), depth, unit, cell: &dyn Fn(&RunsOfSize) -> Option<ScalingCell>| {
        let graded =
            |cell: ScalingCell| ScalingCell { grade: (unit == RowUnit::Efficiency).then(|| grade(cell.value)), ..cell };
        ScalingRow { key, name, depth, unit, cells: sizes.iter().map(|size| cell(size).map(graded)).collect() }
    };
    // The reference's figure, scaled to this size's work and divided by `cores` times this size's runtime. With the
    // runtime and one core that is the speed-up, and with the useful time and all threads it is Global Efficiency.
    let against_runtime = |size: &RunsOfSize, figure: fn(&Report) -> Option<f64>, cores: f64| {
        let figure = reference.mean(figure)?.value;
        size.mean(runtime)?.map(|runtime| ratio(size.work * figure, cores * runtime))
    };
    let ideal = |size: &RunsOfSize| {
        Some(ScalingCell { value: size.factor, repeats: size.runs.len(), spread: None, grade: None })
    };
    let global = |size: &RunsOfSize| size.mean(useful).and(against_runtime(size, useful, size.threads as f64));
    let mut rows = vec![
        row(("runtime", "Runtime"), 0, RowUnit::Seconds, &|size| size.mean(runtime)),
        row(("speedup", "Speed-up"), 0, RowUnit::Ratio, &|size| against_runtime(size, runtime, 1.0)),
        row(("ideal_speedup", "Ideal speed-up"), 0, RowUnit::Ratio, &ideal),
        row(("global", "Global Efficiency"), 0, RowUnit::Efficiency, &global),
    ];
    rows.extend(factors_of(tree).iter().map(|factor| {
        row((factor.key, factor.name), factor.depth, RowUnit::Efficiency, &|size| combined_factor(size, tree, factor))
    }));
    rows.extend(ScalingMetric::ALL.map(|scaling| {
        let depth = if scaling == ScalingMetric::Computation { 1 } else { 2 };
        row(scaling.key_and_name(), depth, RowUnit::Efficiency, &|size| scaling.cell(reference, size))
    }));
    if uses_gpus(sizes) {
        rows.extend(DEVICE_ROWS.iter().map(|device| {
            row((device.key, device.name), device.depth, RowUnit::Efficiency, &|size| device.cell(reference, size))
        }));
        // What the host's tree leaves to its threads includes its waiting for the devices.
        for row in rows.iter_mut().filter(|row| tree.model == Model::Multiplicative && row.key == "openmp_parallel") {
            row.name = "Offload and OpenMP";
        }
    }
    rows.extend([
        row(("useful", "Computation of all threads"), 0, RowUnit::Seconds, &|size| size.mean(useful)),
        row(("ipc", "IPC"), 0, RowUnit::Ratio, &|size| ScalingMetric::Ipc.figure(size)),
        row(("frequency", "Frequency"), 0, RowUnit::Hertz, &|size| ScalingMetric::Frequency.figure(size)),
    ]);
    rows
}
