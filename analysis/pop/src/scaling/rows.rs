//! The metrics that compare a size with the reference, and the order of the table's rows.

use super::size::{Size, cycles, instructions, runtime, useful};
use super::{Cell, Grade, Row, Unit, factors};
use crate::efficiency::ratio;
use crate::{Model, Report};

/// Computation Scaling and its three factors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scaling {
    Computation,
    Instructions,
    Ipc,
    Frequency,
}

impl Scaling {
    const ALL: [Self; 4] = [Self::Computation, Self::Instructions, Self::Ipc, Self::Frequency];

    pub fn key_and_name(self) -> (&'static str, &'static str) {
        match self {
            Self::Computation => ("computation_scaling", "Computation Scaling"),
            Self::Instructions => ("instruction_scaling", "Instruction Scaling"),
            Self::Ipc => ("ipc_scaling", "IPC Scaling"),
            Self::Frequency => ("frequency_scaling", "Frequency Scaling"),
        }
    }

    /// What is compared.
    fn figure(self, size: &Size) -> Option<Cell> {
        match self {
            Self::Computation => size.mean(useful),
            Self::Instructions => size.mean(instructions),
            Self::Ipc => size.quotient(|report| instructions(report).zip(cycles(report))),
            Self::Frequency => size.quotient(|report| cycles(report).zip(useful(report))),
        }
    }

    fn compare(self, reference: f64, figure: f64, work: f64) -> Option<f64> {
        match self {
            Self::Computation | Self::Instructions => ratio(work * reference, figure),
            Self::Ipc | Self::Frequency => ratio(figure, reference),
        }
    }

    pub fn cell(self, reference: &Size, size: &Size) -> Option<Cell> {
        let reference = self.figure(reference)?.value;
        self.figure(size)?.map(|figure| self.compare(reference, figure, size.work))
    }

    /// The most that any repeat gives against any repeat of the reference.
    pub fn at_best(self, reference: &Size, size: &Size) -> Option<f64> {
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

pub(super) fn rows(sizes: &[Size], model: Model) -> Vec<Row> {
    let reference = &sizes[0];
    let row = |(key, name), depth, unit, cell: &dyn Fn(&Size) -> Option<Cell>| {
        let graded = |cell: Cell| Cell { grade: (unit == Unit::Efficiency).then(|| grade(cell.value)), ..cell };
        Row { key, name, depth, unit, cells: sizes.iter().map(|size| cell(size).map(graded)).collect() }
    };
    // The reference's figure for this size's work, against `cores` times this size's runtime.
    let against_runtime = |size: &Size, figure: fn(&Report) -> Option<f64>, cores: f64| {
        let figure = reference.mean(figure)?.value;
        size.mean(runtime)?.map(|runtime| ratio(size.work * figure, cores * runtime))
    };
    let ideal = |size: &Size| Some(Cell { value: size.factor, repeats: size.runs.len(), spread: None, grade: None });
    let global = |size: &Size| size.mean(useful).and(against_runtime(size, useful, size.threads as f64));
    let mut rows = vec![
        row(("runtime", "Runtime"), 0, Unit::Seconds, &|size| size.mean(runtime)),
        row(("speedup", "Speed-up"), 0, Unit::Ratio, &|size| against_runtime(size, runtime, 1.0)),
        row(("ideal_speedup", "Ideal speed-up"), 0, Unit::Ratio, &ideal),
        row(("global", "Global Efficiency"), 0, Unit::Efficiency, &global),
    ];
    rows.extend(factors::of(model).iter().map(|factor @ &(depth, key, name, _)| {
        row((key, name), depth, Unit::Efficiency, &|size| factors::combined(size, model, factor))
    }));
    rows.extend(Scaling::ALL.map(|scaling| {
        let depth = if scaling == Scaling::Computation { 1 } else { 2 };
        row(scaling.key_and_name(), depth, Unit::Efficiency, &|size| scaling.cell(reference, size))
    }));
    rows.extend([
        row(("useful", "Computation of all threads"), 0, Unit::Seconds, &|size| size.mean(useful)),
        row(("ipc", "IPC"), 0, Unit::Ratio, &|size| Scaling::Ipc.figure(size)),
        row(("frequency", "Frequency"), 0, Unit::Hertz, &|size| Scaling::Frequency.figure(size)),
    ]);
    rows
}
