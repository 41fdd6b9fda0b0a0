//! The scaling table as data. The names and the order of the fields are the keys of its JSON, so they must not change.

use serde::{Serialize, Serializer};

use crate::rank_set::RankSet;
use crate::report::trees::Model;

/// POP's metrics over a series of runs. The fields from `program` to `whole` mean what they do in a [`crate::Report`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalingTable {
    /// The version of this layout.
    pub format: u32,
    pub program: String,
    pub focus: Vec<String>,
    pub exclude: Vec<String>,
    pub selected_ranks: Option<RankSet>,
    pub whole: bool,
    /// How the problem grows: `strong`, `weak` or `stated`.
    pub scaling: &'static str,
    /// The model whose tree is shown under Parallel Efficiency.
    #[serde(serialize_with = "model_name")]
    pub model: Model,
    /// One column for each size, in the order of their numbers of threads. The first is the reference.
    pub columns: Vec<ScalingColumn>,
    /// The rows by POP's formulas, in which file I/O lowers other factors.
    pub rows: Vec<ScalingRow>,
    /// If any run spends time on files: the same rows with file I/O as a factor of its own, as a report shows them. The
    /// text and `losses` are then from these.
    pub rows_io_apart: Option<Vec<ScalingRow>>,
    /// The checks of all sizes. Those that fail come first, the largest saving first.
    pub checks: Vec<ScalingCheck>,
    /// The efficiencies that lose 5% or more, or fail their check, with the largest share of a runtime first.
    pub losses: Vec<ScalingLoss>,
    /// Whether there is no loss, although the threads grow and every size has a Global Efficiency.
    pub healthy: bool,
    /// Sentences on what may make the figures mislead.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// One size of run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalingColumn {
    /// The size as [`crate::scaling::label`] writes it.
    pub label: String,
    pub ranks: usize,
    /// The threads of all ranks together.
    pub threads: usize,
    /// The size of the problem as a multiple of the reference's.
    pub work: f64,
    /// The names of the runs of this size.
    pub runs: Vec<String>,
}

/// One metric, at all sizes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalingRow {
    /// The metric's name in CSV and JSON. Parallel Efficiency and its factors have the keys that they have in
    /// `summary.json`.
    pub key: &'static str,
    pub name: &'static str,
    /// The level in the tree under Global Efficiency. It is 0 for that and for rows outside the tree.
    pub depth: usize,
    pub unit: RowUnit,
    /// One cell for each column, or `None` where the metric was not measured.
    pub cells: Vec<Option<ScalingCell>>,
}

/// The kind of a row's values, which decides how they are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowUnit {
    Efficiency,
    Ratio,
    Seconds,
    Hertz,
}

/// One metric at one size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ScalingCell {
    /// The value is computed from the mean times and counts of the repeats, and is not the mean of their efficiencies.
    /// So factors still multiply, or add, to their parent.
    pub value: f64,
    /// The number of runs that the value is from.
    pub repeats: usize,
    /// `None` if the value is from a single run.
    pub spread: Option<RepeatRange>,
    /// `None` unless the value is an efficiency.
    pub grade: Option<Grade>,
}

/// The least and the most that a single repeat gives for a cell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RepeatRange {
    pub min: f64,
    pub max: f64,
}

/// How good an efficiency is, which decides its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Good,
    /// The efficiency is under 0.8, which POP regards as worth investigating.
    Low,
    /// The efficiency is under 0.6.
    Poor,
}

/// One scaling metric at one size, held against its threshold.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalingCheck {
    /// The key of the metric's row.
    pub metric: &'static str,
    /// The name of the metric's row.
    pub name: &'static str,
    /// The label of the column.
    pub size: String,
    /// What has grown since the reference: the ranks (`mpi`), the threads in a rank (`openmp`), or both (`hybrid`).
    pub aspect: &'static str,
    pub value: Option<f64>,
    pub threshold: f64,
    pub verdict: CheckOutcome,
    /// The name of the problem, if the check fails.
    pub issue: Option<&'static str>,
    /// If the check fails, the seconds of computation that the mean thread would be spared at a value of 1.
    pub saving: Option<f64>,
    /// If Computation Scaling fails, the functions that have grown most.
    pub functions: Vec<FunctionGrowth>,
    /// What is usually done about a failure, or what to run if the check has no clear outcome.
    pub cure: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Passes,
    Fails,
    /// The value is too low, but the best repeat passes against the worst repeat of the reference.
    WithinSpread,
    NotMeasured,
}

/// One efficiency that loses time at one size.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalingLoss {
    /// The key of the efficiency's row.
    pub metric: &'static str,
    /// The name of that row, with its parent's if it would not be clear alone.
    pub name: String,
    /// The label of the column.
    pub size: String,
    pub value: f64,
    /// The seconds that it costs, as a mean over the threads.
    pub lost: f64,
    /// `lost` as a share of the size's runtime.
    pub share: f64,
    /// Whether the best repeat loses under 5%.
    pub within_spread: bool,
    /// A clause that says what a low value means.
    pub meaning: &'static str,
    /// For Computation Scaling and its factors, the functions that have grown most.
    pub functions: Vec<FunctionGrowth>,
    pub cure: &'static str,
}

/// A function that takes more time than the growth of the problem explains.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FunctionGrowth {
    pub path: Vec<String>,
    /// The unexplained seconds, summed over all threads.
    pub extra: f64,
}

fn model_name<S: Serializer>(model: &Model, serializer: S) -> Result<S::Ok, S::Error> {
    Model::NAMES.iter().find(|(_, known)| known == model).map(|(name, _)| name).serialize(serializer)
}

impl ScalingTable {
    /// The row with this key.
    pub fn row(&self, key: &str) -> Option<&ScalingRow> {
        self.rows.iter().find(|row| row.key == key)
    }
}
