//! `popmeter cut`, which writes a profile with a part of the call tree.

use std::collections::BTreeSet;
use std::path::PathBuf;

use popmeter_cube::Anchor;
use popmeter_cube::algebra::{AlgebraPlan, Cut};

use super::inputs::InputProfiles;
use super::{combine, output};
use crate::common::atomic_file::Overwrite;
use crate::common::error::CommandError;
use crate::common::input::names;
use crate::common::input::profile::is_whole_run_metric;

const EXAMPLES: &str = "\
Examples:
  popmeter cut --root solve DIR                  writes cut.cubex, with solve and all it calls
  popmeter cut --prune assemble DIR              assemble takes the values of all it calls
  popmeter cut --remove write_output -o core.cubex DIR";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CutArgs {
    #[command(flatten)]
    cuts: CutSelection,
    #[command(flatten)]
    output: output::OutputArgs,
    /// An output directory, an experiment directory or a .cubex file
    #[arg(value_name = "PROFILE")]
    path: PathBuf,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct CutSelection {
    /// Keep only this function and all it calls; may be repeated
    #[arg(short, long, value_name = "NAME", aliases = ["reroot", "focus"])]
    root: Vec<String>,
    /// Give this function the values of all it calls, and drop those paths; may be repeated
    #[arg(short, long, value_name = "NAME")]
    prune: Vec<String>,
    /// Drop this function and all it calls, with their values; may be repeated
    #[arg(long, value_name = "NAME", alias = "exclude")]
    remove: Vec<String>,
}

impl CutSelection {
    /// The options in words, as in `rooted at "solve", without "output"`.
    fn describe(&self) -> String {
        let clauses = [("rooted at", &self.root), ("pruned at", &self.prune), ("without", &self.remove)];
        let clause = |(verb, names): (&str, &Vec<String>)| {
            let names: Vec<_> = names.iter().map(|name| format!("{name:?}")).collect();
            (!names.is_empty()).then(|| format!("{verb} {}", names.join(" and ")))
        };
        clauses.into_iter().filter_map(clause).collect::<Vec<_>>().join(", ")
    }
}

pub fn cut(CutArgs { cuts, output, path }: CutArgs) -> Result<(), CommandError> {
    let file = output.file("cut")?;
    // A raw profile must be remapped first. In it, only a path's region tells what kind of time the path has, and only
    // missing time tells that a thread was idle. A cut would destroy both.
    let inputs = InputProfiles::stored(std::slice::from_ref(&path))?.remapped()?;
    let anchor = inputs.anchors()[0];
    let roots = names::cnodes(anchor, &cuts.root)?;
    let cut = Cut {
        boundaries: boundaries(anchor, &roots),
        roots,
        pruned: names::cnodes(anchor, &cuts.prune)?,
        removed: names::cnodes(anchor, &cuts.remove)?,
    };
    let is_whole = cut.removed.is_empty() && (cut.roots.is_empty() || cut.roots.contains(&0));
    let plan = AlgebraPlan::cut(anchor, &cut, |metric| is_whole || !is_whole_run_metric(&metric.name));
    if plan.as_ref().is_ok_and(|plan| plan.cnodes_of(0).iter().all(Option::is_none)) {
        return Err(CommandError::new(1, format!("nothing is left of {path:?} {}. Remove less.", cuts.describe())));
    }
    combine::write(inputs, plan, &format!("a cut of {path:?}, {}", cuts.describe()), &file, Overwrite::Never)?
        .announce()
}

/// The cnodes at which parallel regions and unmeasured time, such as start-up, begin. A cut keeps those as nodes, since
/// the efficiencies depend on what lies below them.
fn boundaries(anchor: &Anchor, roots: &BTreeSet<usize>) -> BTreeSet<usize> {
    let outside_window = popmeter_pop::outside_window(anchor);
    // If all new roots lie in start-up, the user wants to see that time, so it must not stay marked as unmeasured.
    let wants_start_up = !roots.is_empty() && roots.iter().all(|&root| outside_window[root]);
    let mut areas = vec![popmeter_pop::inside_regions(anchor)];
    if !wants_start_up {
        areas.push(outside_window);
    }
    let begins =
        |area: &Vec<bool>, cnode: usize| area[cnode] && !anchor.cnodes[cnode].parent.is_some_and(|parent| area[parent]);
    (0..anchor.cnodes.len()).filter(|&cnode| areas.iter().any(|area| begins(area, cnode))).collect()
}
