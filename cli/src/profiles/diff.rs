//! `popmeter diff`.

use std::path::PathBuf;

use popmeter_cube::algebra::Plan;

use super::input::Inputs;
use super::{announce, changes, combine, output};
use crate::{Failure, print};

pub const EXAMPLES: &str = "\
Examples:
  popmeter diff old new                    prints what has changed, and writes diff.cubex
  popmeter diff --no-output old new        only prints
  popmeter tree --metric mpi diff.cubex    where MPI time was saved (above 0) and lost (below 0)";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    output: output::Arguments,
    /// Write no file
    #[arg(long, conflicts_with = "output")]
    no_output: bool,
    /// An output directory, an experiment directory or a .cubex file
    before: PathBuf,
    /// The same; the file gets the values of BEFORE less these
    after: PathBuf,
}

pub fn diff(Arguments { output, no_output, before, after }: Arguments) -> Result<(), Failure> {
    let file = (!no_output).then(|| output.file("diff")).transpose()?;
    let inputs = Inputs::stored(&[before.clone(), after.clone()])?.remapped()?;
    let anchors = inputs.anchors();
    let plan = Plan::diff(anchors[0], anchors[1], combine::bond(&anchors));
    let plan = plan.map_err(|error| Failure::new(1, format!("cannot compare {before:?} with {after:?}: {error}.")))?;
    let changes = changes::text([&before, &after], &plan)?;
    let what = format!("{before:?} less {after:?}, so what was saved is above 0");
    let written = file.map(|file| combine::write(inputs, Ok(plan), &what, &file)).transpose()?;
    print(&changes)?;
    written.map_or(Ok(()), |written| print("\n").and_then(|()| announce(&written)))
}
