//! `popmeter scaling`, which prints POP's scaling table for runs of different sizes.
//!
//! The table itself is made by `popmeter_pop::scaling`. Its options are in `common`, as `study` and `html` take them
//! too.

use std::collections::HashMap;
use std::path::PathBuf;

use popmeter_pop::scaling::{ScalingRun, label};
use popmeter_pop::{Analysis, RankSet, Selection};

use crate::common::error::CommandError;
use crate::common::input::runs::{analyse, runs_of};
use crate::common::scaling_table::{ScalingOptions, TableFormat};

const EXAMPLES: &str = "\
Examples:
  popmeter scaling run_8 run_32 run_128        strong scaling against the smallest run
  popmeter scaling --weak popmeter_app_*       runs of one size count as repeats
  popmeter scaling --focus solve --csv STUDY   one function, over all runs of a study";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ScalingArgs {
    #[command(flatten)]
    options: ScalingOptions,
    #[command(flatten)]
    format: TableFormat,
    /// Count only this name, glob or path, with all it calls; may be repeated
    #[arg(long, value_name = "NAME")]
    focus: Vec<String>,
    /// Leave out this name, glob or path, with all it calls; may be repeated
    #[arg(long, value_name = "NAME")]
    exclude: Vec<String>,
    /// Count only these ranks of each run, as in 1- for all but the first
    #[arg(long, value_name = "LIST")]
    ranks: Option<RankSet>,
    /// Include start-up and the time with the measurement stopped
    #[arg(long)]
    whole: bool,
    /// Output directories, .cubex files, experiment directories, or the directory of a study
    #[arg(required = true, value_name = "RUN")]
    paths: Vec<PathBuf>,
}

pub fn scaling(
    ScalingArgs { options, format, focus, exclude, ranks, whole, paths }: ScalingArgs,
) -> Result<(), CommandError> {
    let analysis = Analysis { selection: Selection { focus, whole }, exclude, ranks, ..Analysis::default() };
    let (members, options) = runs_of(&paths, options)?;
    let mut runs = Vec::new();
    // For each size that is left after --ranks: the locations and the path of the first run that came to it.
    let mut full_sizes = HashMap::new();
    for (path, configuration) in members {
        let (report, full_size) = analyse(&path, &analysis)?;
        let (size, other) = full_sizes.entry(label(&report)).or_insert((full_size, path.clone()));
        if analysis.ranks.is_some() && *size != full_size {
            let message = format!(
                "--ranks leaves as much of {other:?} as of {path:?}, so they would pass for repeats. Give a range \
                     that grows with the run, such as 1-."
            );
            return Err(CommandError::new(CommandError::USAGE, message));
        }
        runs.push(ScalingRun { name: path.display().to_string(), configuration, report });
    }
    format.print(&options.table(&runs)?)
}
