//! `popmeter diff`, which prints what has changed between two runs, and writes their difference as a profile.

use std::path::PathBuf;

use popmeter_cube::algebra::AlgebraPlan;

use super::inputs::InputProfiles;
use super::{changes, combine, output};
use crate::common::atomic_file::Overwrite;
use crate::common::error::CommandError;
use crate::common::terminal::print;

const EXAMPLES: &str = "\
Examples:
  popmeter diff old new                    prints what has changed, and writes diff.cubex
  popmeter diff --no-output old new        only prints
  popmeter diff --focus solve old new      compares one function, with all it calls
  popmeter tree --metric mpi diff.cubex    where MPI time was saved (above 0) and lost (below 0)";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DiffArgs {
    #[command(flatten)]
    options: changes::ComparisonOptions,
    #[command(flatten)]
    output: output::OutputArgs,
    /// Write no file
    #[arg(long, conflicts_with = "output")]
    no_output: bool,
    /// An output directory, an experiment directory or a .cubex file
    before: PathBuf,
    /// The run to compare it with. The file holds the values of BEFORE minus those of AFTER
    after: PathBuf,
}

pub fn diff(DiffArgs { options, output, no_output, before, after }: DiffArgs) -> Result<(), CommandError> {
    let file = if no_output { None } else { Some(output.file("diff")?) };
    let inputs = InputProfiles::stored(&[before.clone(), after.clone()])?.remapped()?;
    let anchors = inputs.anchors();
    let plan = AlgebraPlan::diff(anchors[0], anchors[1], combine::coupling(&anchors));
    let plan =
        plan.map_err(|error| CommandError::new(1, format!("cannot compare {before:?} with {after:?}: {error}.")))?;
    let changes = changes::text([&before, &after], &plan, &options)?;
    let what = format!("{before:?} less {after:?}, so what was saved is above 0");
    let Some(file) = file else { return print(&changes) };
    let written = combine::write(inputs, Ok(plan), &what, &file, Overwrite::Never)?;
    print(&changes)?;
    print("\n")?;
    if !options.focus.is_empty() {
        print("The file has all call paths, and not only the focus.\n")?;
    }
    written.announce()
}
