//! The efficiencies of every call path, in one pass.

use std::io::{Read, Seek};

use popmeter_cube::Anchor;
use serde::Serialize;

use crate::focus::{Focus, lacks_longest, subtree_ends};
use crate::fold::names;
use crate::sums::{Input, Sums, reals};
use crate::teams::{Extent, Teams};
use crate::{Analysis, Efficiencies, Error, Profile, convention};

/// A function with a smaller share of the runtime is no phase. A marked region always is.
const LEAST_SHARE: f64 = 0.02;
const MOST_PHASES: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Phase {
    pub path: Vec<String>,
    #[serde(flatten)]
    pub efficiencies: Efficiencies,
}

/// A cnode whose subtree is being summed.
struct Open {
    cnode: usize,
    /// The largest is last, and so is taken first.
    children: Vec<usize>,
    /// `None` until a part of the subtree that counts is done.
    sums: Option<Box<Sums>>,
    cuts_region: bool,
}

impl<R: Read + Seek> Profile<R> {
    /// Calls `visit` with each cnode and the efficiencies of its subtree, as a report with that focus would give them.
    /// Only the call paths and ranks of `analysis` count, and cnodes without any are skipped.
    ///
    /// Children come before their parent. Each row is read once. As the largest child is taken first, memory grows only
    /// as the locations times the logarithm of the call paths.
    pub fn efficiencies_by_call_path(
        &self,
        analysis: &Analysis,
        mut visit: impl FnMut(usize, &Efficiencies),
    ) -> Result<(), Error> {
        let threads = self.threads(analysis)?;
        let anchor = &*threads.anchor;
        let (focus, teams, ends) = (Focus::new(anchor, analysis)?, Teams::new(anchor), subtree_ends(anchor));
        let inputs =
            anchor.metrics.iter().zip(0..).filter_map(|(metric, index)| Some((index, Input::of(&metric.name)?)));
        let (inputs, has_longest) = (Vec::from_iter(inputs), lacks_longest(anchor).is_none());
        let mut children = anchor.children();
        let mut open = |cnode: usize| {
            let mut children = std::mem::take(&mut children[cnode]);
            children.sort_by_key(|&child| (ends[child] - child, std::cmp::Reverse(child)));
            Open { cnode, children, sums: None, cuts_region: focus.cuts_region_at(anchor, cnode) }
        };
        let roots = (0..anchor.cnodes.len()).filter(|&cnode| anchor.cnodes[cnode].parent.is_none());
        for root in roots {
            let mut stack = vec![open(root)];
            while let Some(top) = stack.last_mut() {
                if let Some(child) = top.children.pop() {
                    stack.push(open(child));
                    continue;
                }
                let Some(Open { cnode, mut sums, cuts_region, .. }) = stack.pop() else { break };
                if focus.mask[cnode] {
                    let sums = sums.get_or_insert_default();
                    for &(metric, input) in &inputs {
                        let Some(row) = self.row(metric, cnode)? else { continue };
                        sums.add(input, focus.is_in_region(cnode), &reals(&threads.row(&row)));
                    }
                }
                if let Some(sums) = &sums {
                    let is_inner = focus.regions[cnode].is_some_and(|region| region != cnode);
                    let is_whole_run = focus.is_whole_run && ends[cnode] - cnode == anchor.cnodes.len();
                    let knows_longest = has_longest && !is_inner && !cuts_region;
                    visit(cnode, &teams.efficiencies(sums, Extent { is_whole_run, knows_longest }));
                }
                let Some(parent) = stack.last_mut() else { break };
                parent.cuts_region |= cuts_region;
                match (&mut parent.sums, sums) {
                    (Some(all), Some(sums)) => all.absorb(&sums),
                    (all @ None, sums) => *all = sums,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// The marked regions, and the longest functions and parallel regions, in the order of the call tree.
    pub(crate) fn phases(&self, analysis: &Analysis, runtime: f64) -> Result<Vec<Phase>, Error> {
        let (anchor, mut phases) = (self.anchor(), Vec::new());
        let mask = Focus::new(anchor, analysis)?.mask;
        let is_marked = |cnode| anchor.region_of(cnode).paradigm == convention::MARKED_PARADIGM;
        self.efficiencies_by_call_path(analysis, |cnode, efficiencies| {
            let least = if is_marked(cnode) { 0.0 } else { LEAST_SHARE * runtime };
            if mask[cnode] && is_code(anchor, cnode) && efficiencies.runtime > least {
                phases.push((cnode, *efficiencies));
            }
        })?;
        phases.sort_by(|a, b| is_marked(b.0).cmp(&is_marked(a.0)).then(b.1.runtime.total_cmp(&a.1.runtime)));
        phases.truncate(MOST_PHASES);
        phases.sort_by_key(|&(cnode, _)| cnode);
        Ok(phases.into_iter().map(|(cnode, efficiencies)| Phase { path: names(anchor, cnode), efficiencies }).collect())
    }
}

/// Whether it is the program's own code, and not a call of a library that is measured or a part of a parallel region.
pub(crate) fn is_code(anchor: &Anchor, cnode: usize) -> bool {
    let region = anchor.region_of(cnode);
    crate::is_parallel(region) || !(region.role == "artificial" || ["mpi", "openmp", "io"].contains(&&*region.paradigm))
}
