//! The commands that look into profiles and combine them.

mod attributes;
mod changes;
pub mod combine;
mod cut;
mod diff;
mod input;
mod members;
mod names;
mod output;
pub mod pieces;
mod tree;

use std::path::PathBuf;

use crate::{Failure, print, say};

const MEAN_EXAMPLES: &str = "\
Examples:
  popmeter mean popmeter_app_64x1_*        writes mean.cubex
  popmeter mean -o 64.cubex run1 run2 run3 && popmeter report 64.cubex";

const MERGE_EXAMPLES: &str = "\
Examples:
  popmeter merge with_cycles with_misses   writes merge.cubex, with the counters of both
  popmeter merge popmeter_app_*.pieces     writes the profile of a run that was killed
  popmeter merge -o all.cubex scorep_sum scorep_trace";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a metric over the call tree, the regions or the system
    #[command(after_help = tree::EXAMPLES)]
    Tree(tree::Arguments),
    /// Say what has changed between two runs, and write their difference
    #[command(after_help = diff::EXAMPLES)]
    Diff(diff::Arguments),
    /// Average the profiles of repeated runs into one
    #[command(after_help = MEAN_EXAMPLES)]
    Mean(Several),
    /// Make one profile from the pieces of a run that has written none, or from runs with different counters
    #[command(after_help = MERGE_EXAMPLES)]
    Merge(Several),
    /// Write a profile with a part of the call tree
    #[command(after_help = cut::EXAMPLES)]
    Cut(cut::Arguments),
}

#[derive(clap::Args)]
pub struct Several {
    #[command(flatten)]
    output: output::Arguments,
    /// Output directories, experiment directories or .cubex files
    #[arg(required = true, value_name = "PROFILE")]
    paths: Vec<PathBuf>,
}

pub fn execute(command: Command) -> Result<(), Failure> {
    match command {
        Command::Tree(arguments) => tree::tree(&arguments),
        Command::Diff(arguments) => diff::diff(arguments),
        Command::Cut(arguments) => announce(&cut::cut(arguments)?),
        Command::Mean(Several { output, paths }) => announce(&combine::mean(&paths, &output.file("mean")?)?),
        Command::Merge(Several { output, paths }) => announce(&combine::merge(&paths, &output.file("merge")?)?),
    }
}

fn announce(written: &combine::Written) -> Result<(), Failure> {
    written.remarks.iter().for_each(|remark| say(remark));
    print(&format!("{}\n", written.summary))
}
