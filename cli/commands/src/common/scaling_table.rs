//! The options of POP's scaling table, which `scaling`, `study` and `html` all take.

use clap::builder::PossibleValuesParser;
use popmeter_pop::Model;
use popmeter_pop::scaling::{ProblemGrowth, ScalingRun, ScalingTable};
use serde::{Deserialize, Serialize};

use super::error::CommandError;
use super::terminal::{print, say};

/// What the table holds. A study saves these in its `study.json`, so the fields may not be renamed.
#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScalingOptions {
    /// The problem is the same at every size [default]
    #[arg(long, group = "problem")]
    strong: bool,
    /// The problem grows with the number of threads
    #[arg(long, group = "problem")]
    weak: bool,
    /// The size of the problem in any unit, for each size of run, smallest first
    #[arg(long, group = "problem", value_name = "W,W...", value_delimiter = ',', value_parser = positive)]
    pub work: Vec<f64>,
    /// The tree under Parallel Efficiency [default: additive with threads, else standard]
    #[arg(long, value_parser = PossibleValuesParser::new(Model::NAMES.map(|(name, _)| name)))]
    model: Option<String>,
}

/// How the table is printed. Without any of these flags it is plain text.
#[derive(clap::Args, Clone, Copy)]
#[group(multiple = false)]
pub struct TableFormat {
    /// Print Markdown
    #[arg(long)]
    markdown: bool,
    /// Print CSV, with a line for each size
    #[arg(long)]
    csv: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|&work: &f64| work.is_normal() && work > 0.0).ok_or("it is not a positive number")
}

impl ScalingOptions {
    /// These options, with the kind of scaling and the model taken from `saved` where the user has given none.
    pub fn or(self, saved: &Self) -> Self {
        let model = self.model.clone().or(saved.model.clone());
        Self { model, ..if self.strong || self.weak || !self.work.is_empty() { self } else { saved.clone() } }
    }

    /// Makes the table of `runs`. Runs of one size count as repeats.
    pub fn table(&self, runs: &[ScalingRun]) -> Result<ScalingTable, CommandError> {
        let problem = match self {
            Self { weak: true, .. } => ProblemGrowth::Weak,
            Self { work, .. } if !work.is_empty() => ProblemGrowth::Stated(work.clone()),
            _ => ProblemGrowth::Strong,
        };
        let model = Model::NAMES.into_iter().find(|(name, _)| self.model.as_deref() == Some(name));
        ScalingTable::new(runs, &problem, model.map(|(_, model)| model))
            .map_err(|error| CommandError::new(CommandError::USAGE, format!("cannot make the table: {error}.")))
    }
}

impl TableFormat {
    pub fn print(self, table: &ScalingTable) -> Result<(), CommandError> {
        print(&match self {
            Self { markdown: true, .. } => table.markdown(),
            Self { json: true, .. } => table.json(),
            Self { csv: true, .. } => {
                // CSV has no place for the warnings that the other formats include.
                for warning in &table.warnings {
                    say(&popmeter_cube::storable(warning));
                }
                table.csv()
            }
            _ => table.text(),
        })
    }
}
