//! POP's metrics over a series of runs.
//!
//! A [`Table`] has a column for each size and a row for each metric. It holds every figure that its text, Markdown, CSV
//! and JSON forms show, so whoever draws it needs no formula. Times are in seconds.

mod caveats;
mod checks;
mod export;
mod factors;
mod rows;
mod size;
#[cfg(test)]
mod tests;
mod text;

use serde::{Serialize, Serializer};

pub use checks::{Check, Growth, Verdict};
pub use size::label;

use crate::{Model, Ranks, Report};
use size::Size;

#[derive(Clone, Debug)]
pub struct Run {
    pub name: String,
    /// Runs of one size and configuration are repeats. Each figure is from the last configuration that has it,
    /// but those with a replay go before the others, so that all times are of the same runs.
    pub configuration: usize,
    pub report: Report,
}

/// How the problem grows with the threads.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Problem {
    #[default]
    Strong,
    Weak,
    /// The amount of work at each size, smallest first, in any unit.
    Stated(Vec<f64>),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("there are no runs")]
    NoRuns,
    #[error("the work must be one positive number for each size, in the order {}", .0.join(", "))]
    Work(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Table {
    pub format: u32,
    pub program: String,
    pub focus: Vec<String>,
    pub exclude: Vec<String>,
    pub selected_ranks: Option<Ranks>,
    pub whole: bool,
    /// `strong`, `weak` or `stated`.
    pub scaling: &'static str,
    #[serde(serialize_with = "model_name")]
    pub model: Model,
    /// By their number of threads. The first is the reference.
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// Those that fail come first, by their saving.
    pub checks: Vec<Check>,
    /// What spoils the figures.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Column {
    pub label: String,
    pub ranks: usize,
    /// Of all ranks together.
    pub threads: usize,
    /// The size of the problem against the reference's.
    pub work: f64,
    pub runs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    /// Below Global Efficiency, the model's keys are those of `summary.json`.
    pub key: &'static str,
    pub name: &'static str,
    /// In the tree under Global Efficiency.
    pub depth: usize,
    pub unit: Unit,
    /// One for each column; `None` where it was not measured.
    pub cells: Vec<Option<Cell>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Efficiency,
    Ratio,
    Seconds,
    Hertz,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cell {
    /// From the mean times and counts of the repeats, so that factors still give their parent.
    pub value: f64,
    pub repeats: usize,
    /// `None` for a single run.
    pub spread: Option<Spread>,
    /// Only efficiencies have one.
    pub grade: Option<Grade>,
}

/// The least and the most that a single repeat gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub min: f64,
    pub max: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Good,
    /// Under 0.8, which POP regards as worth investigating.
    Low,
    /// Under 0.6.
    Poor,
}

fn model_name<S: Serializer>(model: &Model, serializer: S) -> Result<S::Ok, S::Error> {
    Model::NAMES.iter().find(|(_, known)| known == model).map(|(name, _)| name).serialize(serializer)
}

impl Table {
    /// Without a `model`, it is the one that suits the run with the most threads in a rank.
    pub fn new(runs: &[Run], problem: &Problem, model: Option<Model>) -> Result<Self, Error> {
        let widest =
            runs.iter().map(|run| &run.report).max_by_key(|report| report.locations.div_ceil(report.ranks.max(1)));
        let model = model.unwrap_or(widest.ok_or(Error::NoRuns)?.usual_model());
        let sizes = Size::all(runs, problem)?;
        let first = &sizes[0].runs[0].report;
        let rows = rows::rows(&sizes, model);
        Ok(Self {
            format: 1,
            program: first.program.clone(),
            focus: first.focus.clone(),
            exclude: first.exclude.clone(),
            // In a smaller run, a range may end early.
            selected_ranks: runs
                .iter()
                .max_by_key(|run| run.report.ranks)
                .and_then(|run| run.report.selected_ranks.clone()),
            whole: first.whole,
            scaling: match problem {
                Problem::Strong => "strong",
                Problem::Weak => "weak",
                Problem::Stated(_) => "stated",
            },
            model,
            columns: sizes.iter().map(Size::column).collect(),
            checks: checks::checks(&sizes),
            warnings: caveats::warnings(&sizes, problem),
            notes: caveats::notes(&sizes, &rows),
            rows,
        })
    }

    pub fn row(&self, key: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.key == key)
    }
}
