//! `popmeter cut`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use popmeter_cube::Anchor;
use popmeter_cube::algebra::{Cut, Plan};
use popmeter_pop::convention::usage;

use super::combine::{self, Written};
use super::input::Inputs;
use super::{names, output};
use crate::Failure;

pub const EXAMPLES: &str = "\
Examples:
  popmeter cut --root solve DIR                  writes cut.cubex, with solve and all it calls
  popmeter cut --prune assemble DIR              assemble takes the values of all it calls
  popmeter cut --remove write_output -o core.cubex DIR";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    cuts: Cuts,
    #[command(flatten)]
    output: output::Arguments,
    /// An output directory, an experiment directory or a .cubex file
    #[arg(value_name = "PROFILE")]
    path: PathBuf,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Cuts {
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

impl Cuts {
    fn describe(&self) -> String {
        let clauses = [("rooted at", &self.root), ("pruned at", &self.prune), ("without", &self.remove)];
        let clause = |(verb, names): (&str, &Vec<String>)| {
            let names: Vec<_> = names.iter().map(|name| format!("{name:?}")).collect();
            (!names.is_empty()).then(|| format!("{verb} {}", names.join(" and ")))
        };
        clauses.into_iter().filter_map(clause).collect::<Vec<_>>().join(", ")
    }
}

pub fn cut(Arguments { cuts, output, path }: Arguments) -> Result<Written, Failure> {
    let file = output.file("cut")?;
    // In a raw file, only its region tells what kind of time a path has, and only missing time tells idleness.
    let inputs = Inputs::stored(std::slice::from_ref(&path))?.remapped()?;
    let anchor = inputs.anchors()[0];
    let roots = names::cnodes(anchor, &cuts.root)?;
    let cut = Cut {
        landmarks: landmarks(anchor, &roots),
        roots,
        pruned: names::cnodes(anchor, &cuts.prune)?,
        removed: names::cnodes(anchor, &cuts.remove)?,
    };
    let is_whole = cut.removed.is_empty() && (cut.roots.is_empty() || cut.roots.contains(&0));
    let plan = Plan::cut(anchor, &cut, |metric| is_whole || !usage::ALL.contains(&&*metric.name));
    if plan.as_ref().is_ok_and(|plan| plan.cnodes_of(0).iter().all(Option::is_none)) {
        return Err(Failure::new(1, format!("nothing is left of {path:?} {}. Remove less.", cuts.describe())));
    }
    combine::write(inputs, plan, &format!("a cut of {path:?}, {}", cuts.describe()), &file)
}

/// Where parallel regions and start-up begin, which the efficiencies depend on.
fn landmarks(anchor: &Anchor, roots: &BTreeSet<usize>) -> BTreeSet<usize> {
    let outside_window = popmeter_pop::outside_window(anchor);
    // Whoever names a part of start-up wants to see it.
    let wants_start_up = !roots.is_empty() && roots.iter().all(|&root| outside_window[root]);
    let mut areas = vec![popmeter_pop::inside_regions(anchor)];
    areas.extend((!wants_start_up).then_some(outside_window));
    let begins =
        |area: &Vec<bool>, cnode: usize| area[cnode] && !anchor.cnodes[cnode].parent.is_some_and(|parent| area[parent]);
    (0..anchor.cnodes.len()).filter(|&cnode| areas.iter().any(|area| begins(area, cnode))).collect()
}
