//! The tables that show efficiencies side by side: by phase, by executable and over time.

use std::fmt::{self, Formatter};

use popmeter_metrics::TimeClass;

use super::report_text::ReportText;
use crate::format::call_paths::PathToLabel;
use crate::format::units::{grouped, percent, seconds};
use crate::models::efficiencies::Efficiencies;
use crate::models::io_apart::IoApart;
use crate::models::standard::GOOD_EFFICIENCY;
use crate::models::time_split::TimeSplit;
use crate::report::trees::Model;

/// The width in characters of a bar that stands for all time of a slice.
const BAR: usize = 40;
/// Phases that are nested more deeply than this are indented no further.
const DEEPEST_INDENT: usize = 8;

/// The five main efficiencies of a model, and if the run `has_io` that of file I/O, each with the heading of its column.
#[rustfmt::skip]
fn columns(model: Model, has_io: bool, of: &Efficiencies) -> Vec<(&'static str, Option<f64>)> {
    let IoApart { standard, multiplicative, additive, cube, .. } = of.io_apart;
    let (s, m, a, c) = (standard.model, multiplicative.model, additive.model, cube.model);
    let io = match model {
        Model::Standard => standard.io,
        Model::Multiplicative => multiplicative.io,
        Model::Additive => additive.io,
        Model::Cube => cube.io,
    };
    let mut columns = match model {
        Model::Standard => vec![
            ("parallel", s.parallel), ("balance", s.load_balance), ("comm", s.communication),
            ("serialis", s.serialisation), ("transfer", s.transfer),
        ],
        Model::Multiplicative => vec![
            ("parallel", m.parallel), ("MPI", m.mpi_parallel), ("balance", m.mpi_load_balance),
            ("comm", m.mpi_communication), ("OpenMP", m.openmp_parallel),
        ],
        Model::Additive => vec![
            ("parallel", a.parallel), ("balance", a.process_load_balance), ("comm", a.process_communication),
            ("serial", a.serial_region), ("OpenMP", a.openmp_parallel),
        ],
        Model::Cube => vec![
            ("parallel", c.parallel), ("balance", c.load_balance), ("comm", c.communication),
            ("Amdahl", c.amdahl), ("OpenMP", c.openmp_region),
        ],
    };
    columns.extend(has_io.then_some(("I/O", io)));
    columns
}

/// A row of the table by phase or by executable.
struct EfficiencyRow<'a> {
    /// The number of listed phases that this one is nested in.
    depth: usize,
    /// The call path, from below the enclosing phase.
    label: Vec<String>,
    figures: &'a Efficiencies,
}

/// A time class, with the character that draws it in a bar and the word that explains that character.
struct BarClass {
    class: TimeClass,
    symbol: char,
    legend: &'static str,
}

/// The classes that a bar shows, from left to right. Idle time is last, so that it reads as the empty rest of the bar.
fn bar_classes() -> Vec<BarClass> {
    let drawn = TimeClass::reported()
        .filter_map(|(class, labels)| labels.bar.map(|(symbol, legend)| BarClass { class, symbol, legend }));
    let mut classes = Vec::from_iter(drawn);
    classes.sort_by_key(|drawn| drawn.class == TimeClass::Idle);
    classes
}

/// The bar of a slice that has `all` seconds over all threads.
fn bar(classes: &[BarClass], time: &TimeSplit, all: f64) -> String {
    let mut symbols = Vec::new();
    let mut so_far = 0.0;
    for drawn in classes {
        // Rounding the running total, and not each part, keeps the errors from adding up.
        so_far += time.get(drawn.class).unwrap_or(0.0);
        let end = ((so_far / all * BAR as f64).round() as usize).min(BAR);
        symbols.resize(end.max(symbols.len()), drawn.symbol);
    }
    String::from_iter(symbols)
}

impl ReportText<'_> {
    /// An efficiency, right-aligned under its heading and highlighted if it is low.
    fn cell(&self, heading: &str, value: Option<f64>) -> String {
        let width = heading.len().max("0.000".len());
        let poor = self.poor();
        match value {
            Some(value) if value < GOOD_EFFICIENCY => format!("  {poor}{value:>width$.3}{poor:#}"),
            Some(value) => format!("  {value:>width$.3}"),
            None => format!("  {:>width$}", "-"),
        }
    }

    /// Prints a table whose last column is headed `subject`. It has columns for IPC and samples only if some row has
    /// those.
    fn table(&self, f: &mut Formatter<'_>, subject: &str, rows: &[EfficiencyRow]) -> fmt::Result {
        let Some(first) = rows.first() else { return writeln!(f, "  The profile has no {subject} to list.\n") };
        let has_ipc = rows.iter().any(|row| row.figures.ipc.is_some());
        let has_samples = rows.iter().any(|row| row.figures.samples > Some(0));
        let mut heading = String::from(" runtime");
        heading.extend(
            columns(self.model, self.report.has_io(), first.figures).iter().map(|(name, _)| format!("  {name:>5}")),
        );
        if has_ipc {
            heading += "   IPC";
        }
        if has_samples {
            heading += "  samples";
        }
        self.heading(f, &format!("{heading}  {subject}"))?;
        let deepest = rows.iter().map(|row| row.depth.min(DEEPEST_INDENT)).max().unwrap_or(0);
        for (index, EfficiencyRow { depth, figures, .. }) in rows.iter().enumerate() {
            let mut line = format!("{:>8}", seconds(figures.runtime));
            line.extend(
                columns(self.model, self.report.has_io(), figures)
                    .into_iter()
                    .map(|(name, value)| self.cell(name, value)),
            );
            if has_ipc {
                line += &format!("  {:>4}", figures.ipc.map_or("-".into(), |ipc| format!("{ipc:.2}")));
            }
            if has_samples {
                line += &format!("  {:>7}", grouped(figures.samples.unwrap_or(0)));
            }
            let indent = " ".repeat(*depth.min(&DEEPEST_INDENT));
            // The indentation tells a row from all but those under the same enclosing row.
            let enclosing = |row: usize| rows[..row].iter().rposition(|above| above.depth < rows[row].depth);
            let siblings = Vec::from_iter((0..rows.len()).filter(|&other| enclosing(other) == enclosing(index)));
            let paths = Vec::from_iter(siblings.iter().map(|&sibling| PathToLabel::of(&rows[sibling].label)));
            let labels = self.labels(&paths, heading.len() + deepest + 4);
            writeln!(f, "  {line}  {indent}{}", labels[siblings.partition_point(|&sibling| sibling < index)])?;
        }
        writeln!(f)
    }

    pub fn phases(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(phases) = &self.report.by_region else { return Ok(()) };
        // The paths of the listed phases that enclose the current one, the outermost first.
        let mut above: Vec<&[String]> = Vec::new();
        let mut rows = Vec::new();
        for phase in phases {
            above.retain(|path| phase.path.len() > path.len() && phase.path.starts_with(path));
            let label = phase.path[above.last().map_or(0, |path| path.len())..].to_vec();
            rows.push(EfficiencyRow { depth: above.len(), label, figures: &phase.efficiencies });
            above.push(&phase.path);
        }
        self.table(f, "region", &rows)
    }

    pub fn executables(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(executables) = &self.report.by_executable else { return Ok(()) };
        let rows = executables.iter().map(|one| EfficiencyRow {
            depth: 0,
            label: vec![format!("{}: {}", one.ranks, one.name)],
            figures: &one.efficiencies,
        });
        self.table(f, "ranks and executable", &Vec::from_iter(rows))
    }

    /// Prints a line for each time slice, with its efficiencies and a bar that shows how its time is split.
    pub fn over_time(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let classes = bar_classes();
        let legend: String = classes.iter().map(|drawn| format!("  {} {}", drawn.symbol, drawn.legend)).collect();
        self.heading(f, &format!("    from  parallel  balance   comm     MPI{legend}"))?;
        for slice in self.report.over_time.iter().flatten() {
            let all = slice.runtime * self.report.locations as f64;
            let bar = bar(&classes, &slice.time, all);
            let values = [("parallel", slice.parallel), ("balance", slice.load_balance), ("comm", slice.communication)];
            let cells = values.map(|(name, value)| self.cell(name, value)).concat();
            let mpi = if all > 0.0 { percent(slice.time.mpi() / all) } else { "-".into() };
            writeln!(f, "{}", format!("  {:>8}{cells}  {mpi:>6}  {bar}", seconds(slice.start)).trim_end())?;
        }
        writeln!(f)
    }
}
