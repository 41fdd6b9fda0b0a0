//! POP's metrics over a series of runs.
//!
//! A [`Table`] has a column for each size and a row for each metric. It holds every figure that its text, Markdown, CSV
//! and JSON forms show, so whoever draws it needs no formula. Times are in seconds.

use serde::{Serialize, Serializer};

use crate::rank_set::RankSet;
use crate::report::trees::Model;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalingTable {
    pub format: u32,
    pub program: String,
    pub focus: Vec<String>,
    pub exclude: Vec<String>,
    pub selected_ranks: Option<RankSet>,
    pub whole: bool,
    /// `strong`, `weak` or `stated`.
    pub scaling: &'static str,
    #[serde(serialize_with = "model_name")]
    pub model: Model,
    /// By their number of threads. The first is the reference.
    pub columns: Vec<ScalingColumn>,
    pub rows: Vec<ScalingRow>,
    /// Those that fail come first, by their saving.
    pub checks: Vec<ScalingCheck>,
    /// What spoils the figures.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalingColumn {
    pub label: String,
    pub ranks: usize,
    /// Of all ranks together.
    pub threads: usize,
    /// The size of the problem against the reference's.
    pub work: f64,
    pub runs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalingRow {
    /// Below Global Efficiency, the model's keys are those of `summary.json`.
    pub key: &'static str,
    pub name: &'static str,
    /// In the tree under Global Efficiency.
    pub depth: usize,
    pub unit: RowUnit,
    /// One for each column; `None` where it was not measured.
    pub cells: Vec<Option<ScalingCell>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowUnit {
    Efficiency,
    Ratio,
    Seconds,
    Hertz,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ScalingCell {
    /// From the mean times and counts of the repeats, so that factors still give their parent.
    pub value: f64,
    pub repeats: usize,
    /// `None` for a single run.
    pub spread: Option<RepeatRange>,
    /// Only efficiencies have one.
    pub grade: Option<Grade>,
}

/// The least and the most that a single repeat gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RepeatRange {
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

/// One metric at one size, against the reference.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalingCheck {
    /// The key and the name of its row, and the label of its column.
    pub metric: &'static str,
    pub name: &'static str,
    pub size: String,
    /// What has grown: `mpi`, `openmp` or `hybrid`.
    pub aspect: &'static str,
    pub value: Option<f64>,
    pub threshold: f64,
    pub verdict: CheckOutcome,
    /// If it fails: the issue, and the computation that the mean thread would be spared at a value of 1.
    pub issue: Option<&'static str>,
    pub saving: Option<f64>,
    pub functions: Vec<FunctionGrowth>,
    /// What is usually done about it, or what to run for a verdict.
    pub cure: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Passes,
    Fails,
    /// The value is too low, but some pair of repeats passes.
    WithinSpread,
    NotMeasured,
}

/// A function that takes more time, over all threads, than its work explains.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FunctionGrowth {
    pub path: Vec<String>,
    pub extra: f64,
}

fn model_name<S: Serializer>(model: &Model, serializer: S) -> Result<S::Ok, S::Error> {
    Model::NAMES.iter().find(|(_, known)| known == model).map(|(name, _)| name).serialize(serializer)
}

impl ScalingTable {
    pub fn row(&self, key: &str) -> Option<&ScalingRow> {
        self.rows.iter().find(|row| row.key == key)
    }
}
