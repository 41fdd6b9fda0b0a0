//! The commands that make a new profile from others: `diff`, `mean`, `merge` and `cut`. Cube calls these its algebra.
//!
//! `popmeter_cube::algebra` matches the inputs' trees and computes the values; its `AlgebraPlan` describes the result.
//! This folder adds what only popmeter knows, so that the report on the result is true. `combine` drives the writing of
//! any result, with `attributes` and `members` deciding which notes, flags and extra files carry over from the
//! `inputs`. `changes` is the text that `diff` prints.

mod attributes;
mod changes;
pub mod combine;
mod cut;
mod diff;
mod inputs;
mod members;
mod output;

use std::path::PathBuf;

pub use self::cut::{CutArgs, cut};
pub use self::diff::{DiffArgs, diff};
use crate::common::atomic_file::Overwrite;
use crate::common::error::CommandError;

pub const MEAN_EXAMPLES: &str = "\
Examples:
  popmeter mean popmeter_app_64x1_*        writes mean.cubex
  popmeter mean -o 64.cubex run1 run2 run3 && popmeter report 64.cubex";

pub const MERGE_EXAMPLES: &str = "\
Examples:
  popmeter merge with_cycles with_misses   writes merge.cubex, with the counters of both
  popmeter merge popmeter_app_*.pieces     writes the profile of a run that was killed
  popmeter merge -o all.cubex scorep_sum scorep_trace";

/// The options of `mean` and of `merge`.
#[derive(clap::Args)]
pub struct CombineArgs {
    #[command(flatten)]
    output: output::OutputArgs,
    /// Output directories, experiment directories or .cubex files
    #[arg(required = true, value_name = "PROFILE")]
    paths: Vec<PathBuf>,
}

pub fn mean(CombineArgs { output, paths }: CombineArgs) -> Result<(), CommandError> {
    combine::mean(&paths, &output.file("mean")?, Overwrite::Never)?.announce()
}

pub fn merge(CombineArgs { output, paths }: CombineArgs) -> Result<(), CommandError> {
    combine::merge(&paths, &output.file("merge")?, Overwrite::Never)?.announce()
}
