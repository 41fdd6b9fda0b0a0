//! Makes a scaling table from a series of runs.

use super::caveats::{notes, warnings};
use super::checks::checks;
use super::devices::DEVICE_GLOBAL;
use super::factors::FactorTree;
use super::losses::losses;
use super::rows::rows;
use super::runs::{ProblemGrowth, ScalingError, ScalingRun};
use super::size::RunsOfSize;
use super::table::ScalingTable;
use crate::report::trees::Model;

impl ScalingTable {
    /// The table of `runs`, which may be in any order. Without a `model`, it uses the one that suits the run with the
    /// most threads in a rank.
    pub fn new(runs: &[ScalingRun], problem: &ProblemGrowth, model: Option<Model>) -> Result<Self, ScalingError> {
        let widest =
            runs.iter().map(|run| &run.report).max_by_key(|report| report.locations.div_ceil(report.ranks.max(1)));
        let model = model.unwrap_or(widest.ok_or(ScalingError::NoRuns)?.usual_model());
        let sizes = RunsOfSize::all(runs, problem)?;
        let first = &sizes[0].runs[0].report;
        let has_io = runs.iter().any(|run| run.report.has_io());
        let shown = FactorTree { model, io_apart: has_io };
        let rows_io_apart = has_io.then(|| rows(&sizes, shown));
        let rows = rows(&sizes, FactorTree { model, io_apart: false });
        let checks = checks(&sizes);
        let losses = losses(&sizes, rows_io_apart.as_ref().unwrap_or(&rows), shown, &checks);
        let mut roots = rows.iter().filter(|row| ["global", DEVICE_GLOBAL].contains(&row.key));
        let is_measured = roots.all(|row| !row.cells.contains(&None));
        Ok(Self {
            format: 1,
            program: first.program.clone(),
            focus: first.focus.clone(),
            exclude: first.exclude.clone(),
            // A report shortens a range of ranks to those that its run has, so the run with the most ranks has the
            // fullest.
            selected_ranks: runs
                .iter()
                .max_by_key(|run| run.report.ranks)
                .and_then(|run| run.report.selected_ranks.clone()),
            whole: first.whole,
            scaling: match problem {
                ProblemGrowth::Strong => "strong",
                ProblemGrowth::Weak => "weak",
                ProblemGrowth::Stated(_) => "stated",
            },
            model,
            columns: sizes.iter().map(RunsOfSize::column).collect(),
            checks,
            healthy: losses.is_empty() && is_measured && sizes.iter().any(|size| size.growth > 1.0),
            losses,
            warnings: warnings(&sizes, problem),
            notes: notes(&sizes, &rows),
            rows,
            rows_io_apart,
        })
    }
}
