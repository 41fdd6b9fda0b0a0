//! Efficiencies side by side: by phase, by executable and over time.

use std::fmt::{self, Formatter};

use popmeter_cube::storable;
use popmeter_metrics::TimeClass;

use crate::advice::GOOD_EFFICIENCY;
use crate::fitting::shortened;
use crate::text::{Text, WIDTH};
use crate::units::{grouped, percent, seconds};
use crate::{Efficiencies, Model};

/// The characters of a bar that stands for all of a slice.
const BAR: usize = 40;
/// Deeper phases are indented no further.
const DEEPEST_INDENT: usize = 8;

/// The main metrics of a model, with their headings.
#[rustfmt::skip]
fn columns(model: Model, of: &Efficiencies) -> Vec<(&'static str, Option<f64>)> {
    let Efficiencies { standard: s, multiplicative: m, additive: a, cube: c, .. } = of;
    match model {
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
    }
}

impl Text<'_> {
    fn cell(&self, heading: &str, value: Option<f64>) -> String {
        let (width, poor) = (heading.len().max("0.000".len()), self.poor());
        match value {
            Some(value) if value < GOOD_EFFICIENCY => format!("  {poor}{value:>width$.3}{poor:#}"),
            Some(value) => format!("  {value:>width$.3}"),
            None => format!("  {:>width$}", "-"),
        }
    }

    /// Each row has an indent, a label that is a path, and its figures.
    fn table(&self, f: &mut Formatter<'_>, subject: &str, rows: &[(usize, Vec<String>, &Efficiencies)]) -> fmt::Result {
        let Some((.., first)) = rows.first() else { return writeln!(f, "  The profile has no {subject} to list.\n") };
        let (has_ipc, has_samples) =
            (rows.iter().any(|row| row.2.ipc.is_some()), rows.iter().any(|row| row.2.samples > Some(0)));
        let mut heading = String::from("    time");
        heading.extend(columns(self.model, first).iter().map(|(name, _)| format!("  {name:>5}")));
        heading
            .extend([(has_ipc, "   IPC"), (has_samples, "  samples")].iter().filter(|part| part.0).map(|part| part.1));
        self.heading(f, &format!("{heading}  {subject}"))?;
        for (depth, label, of) in rows {
            let mut line = format!("{:>8}", seconds(of.runtime));
            line.extend(columns(self.model, of).into_iter().map(|(name, value)| self.cell(name, value)));
            line.extend(has_ipc.then(|| format!("  {:>4}", of.ipc.map_or("-".into(), |ipc| format!("{ipc:.2}")))));
            line.extend(has_samples.then(|| format!("  {:>7}", grouped(of.samples.unwrap_or(0)))));
            let indent = " ".repeat(*depth.min(&DEEPEST_INDENT));
            writeln!(
                f,
                "  {line}  {indent}{}",
                storable(&shortened(label, None, WIDTH - heading.len() - indent.len() - 4))
            )?;
        }
        writeln!(f)
    }

    pub fn phases(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(phases) = &self.report.by_region else { return Ok(()) };
        let mut above: Vec<&[String]> = Vec::new();
        let mut rows = Vec::new();
        for phase in phases {
            above.retain(|path| phase.path.len() > path.len() && phase.path.starts_with(path));
            rows.push((
                above.len(),
                phase.path[above.last().map_or(0, |path| path.len())..].to_vec(),
                &phase.efficiencies,
            ));
            above.push(&phase.path);
        }
        self.table(f, "region", &rows)
    }

    pub fn executables(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(executables) = &self.report.by_executable else { return Ok(()) };
        let rows = executables.iter().map(|one| (0, vec![format!("{}: {}", one.ranks, one.name)], &one.efficiencies));
        self.table(f, "ranks and executable", &Vec::from_iter(rows))
    }

    pub fn over_time(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.heading(f, "    from  parallel  balance   comm     MPI  # useful  M MPI  O OpenMP  F files  . idle")?;
        for slice in self.report.over_time.iter().flatten() {
            let (time, all) = (slice.time, slice.runtime * self.report.locations as f64);
            let classes = [
                ('#', Some(time.useful())),
                ('M', Some(time.mpi())),
                ('O', time.get(TimeClass::OpenMp)),
                ('F', time.get(TimeClass::Io)),
                ('.', time.get(TimeClass::Idle)),
            ];
            let (mut bar, mut so_far) = (String::new(), 0.0);
            for (letter, time) in classes {
                so_far += time.unwrap_or(0.0);
                let end = ((so_far / all * BAR as f64).round() as usize).min(BAR);
                bar.extend(std::iter::repeat_n(letter, end.saturating_sub(bar.len())));
            }
            let values = [("parallel", slice.parallel), ("balance", slice.load_balance), ("comm", slice.communication)];
            let cells = values.map(|(name, value)| self.cell(name, value)).concat();
            let mpi = if all > 0.0 { percent(time.mpi() / all) } else { "-".into() };
            writeln!(f, "{}", format!("  {:>8}{cells}  {mpi:>6}  {bar}", seconds(slice.start)).trim_end())?;
        }
        writeln!(f)
    }
}
