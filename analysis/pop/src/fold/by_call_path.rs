//! The efficiencies of every call path, computed in one pass over the call tree, and the choice of the program's phases
//! among them.

use std::cmp::Reverse;
use std::io::{Read, Seek};

use popmeter_cube::Anchor;
use popmeter_metrics::Paradigm;

use crate::convention::attribute;
use crate::error::Error;
use crate::focus::mask::{Focus, why_longest_is_unknown};
use crate::focus::request::Analysis;
use crate::input::call_tree::{is_program_code, paradigm_of, path_names, subtree_ends};
use crate::input::libraries::library_internals;
use crate::input::profile::Profile;
use crate::models::efficiencies::{Efficiencies, FocusCoverage, RegionCut};
use crate::models::location_sums::{LocationSums, Quantity};
use crate::models::teams::RankTeams;
use crate::numeric::reals;
use crate::report::Phase;

/// A function or parallel region with a smaller share of the runtime is not listed as a phase. A marked region always
/// is.
const MIN_SHARE: f64 = 0.02;
const MAX_PHASES: usize = 50;

/// A cnode on the stack of the depth-first walk, whose subtree is still being summed.
struct OpenSubtree {
    cnode: usize,
    /// The children that are yet to be visited. That with the largest subtree is last, and so is taken first.
    children: Vec<usize>,
    /// The sums of the part of the subtree that is done. `None` as long as none of that is in the focus.
    sums: Option<Box<LocationSums>>,
    /// How the focus cuts the parallel regions in the part that is done.
    cut: RegionCut,
}

/// How the focus, or an earlier `popmeter cut`, divides the parallel region that this cnode is in, if it is in one.
pub(super) fn region_cut_at(focus: &Focus, anchor: &Anchor, cnode: usize) -> RegionCut {
    let was_cut = |key| focus.mask[cnode] && focus.is_in_region(cnode) && anchor.attributes.contains_key(key);
    match focus.cuts_region_at(anchor, cnode) {
        _ if was_cut(attribute::CUT_INSIDE_REGION) => RegionCut::Inside,
        false if was_cut(attribute::CUT_PART_OF_REGION) => RegionCut::PartExcluded,
        false => RegionCut::None,
        true if focus.mask[cnode] => RegionCut::Inside,
        true => RegionCut::PartExcluded,
    }
}

impl<R: Read + Seek> Profile<R> {
    /// Calls `visit` with each cnode and the efficiencies of its subtree, as a report with that focus would give them.
    /// Only the call paths and ranks of `analysis` count, and subtrees without any of those call paths are skipped.
    ///
    /// Children come before their parent, and each row is read once. A cnode holds no sums while its first child is
    /// visited, and that child is its largest. So memory grows only as the locations times the logarithm of the call
    /// paths.
    pub fn efficiencies_by_call_path(
        &self,
        analysis: &Analysis,
        mut visit: impl FnMut(usize, &Efficiencies),
    ) -> Result<(), Error> {
        let threads = self.covered_threads(analysis)?;
        let anchor = &*threads.anchor(self.anchor());
        let focus = Focus::new(anchor, analysis)?;
        let quantities = Quantity::of_metrics(anchor, self.known_metrics());
        let teams = RankTeams::new(anchor, &quantities);
        let used_metrics = Vec::from_iter(quantities.iter().zip(0..).filter_map(|(&of, index)| Some((index, of?))));
        let has_longest = why_longest_is_unknown(anchor, self.known_metrics()).is_none();
        let ends = subtree_ends(anchor);
        let mut children = anchor.children();
        let mut open = |cnode: usize| {
            let mut children = std::mem::take(&mut children[cnode]);
            children.sort_by_key(|&child| (ends[child] - child, Reverse(child)));
            OpenSubtree { cnode, children, sums: None, cut: region_cut_at(&focus, anchor, cnode) }
        };
        let roots = (0..anchor.cnodes.len()).filter(|&cnode| anchor.cnodes[cnode].parent.is_none());
        for root in roots {
            let mut stack = vec![open(root)];
            while let Some(top) = stack.last_mut() {
                if let Some(child) = top.children.pop() {
                    stack.push(open(child));
                    continue;
                }
                let Some(OpenSubtree { cnode, mut sums, cut, .. }) = stack.pop() else { break };
                if focus.mask[cnode] {
                    let sums = sums.get_or_insert_default();
                    for &(metric, quantity) in &used_metrics {
                        let Some(row) = self.row(metric, cnode)? else { continue };
                        sums.add(quantity, focus.is_in_region(cnode), &reals(&threads.row(&row)));
                    }
                }
                if let Some(sums) = &sums {
                    // The longest computation is stored for whole outermost parallel regions, so a part of one has
                    // none.
                    let is_inner = focus.regions[cnode].is_some_and(|region| region != cnode);
                    let is_whole_run = focus.is_whole_run && ends[cnode] - cnode == anchor.cnodes.len();
                    let knows_longest = has_longest && !is_inner && cut == RegionCut::None;
                    let region_cut = if is_inner { RegionCut::Inside } else { cut };
                    visit(cnode, &teams.efficiencies(sums, FocusCoverage { is_whole_run, knows_longest, region_cut }));
                }
                let Some(parent) = stack.last_mut() else { break };
                parent.cut = parent.cut.max(cut);
                match (&mut parent.sums, sums) {
                    (Some(all), Some(sums)) => all.add_all(&sums),
                    (all @ None, sums) => *all = sums,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// The phases of the program: its marked regions and its longest functions and parallel regions, in the order of
    /// the call tree.
    pub(super) fn phases(&self, analysis: &Analysis, runtime: f64) -> Result<Vec<Phase>, Error> {
        let anchor = self.anchor();
        let mut phases = Vec::new();
        let mask = Focus::new(anchor, analysis)?.mask;
        let is_internal = library_internals(anchor);
        let is_marked = |cnode| paradigm_of(anchor.region_of(cnode)) == Some(Paradigm::User);
        self.efficiencies_by_call_path(analysis, |cnode, efficiencies| {
            let least = if is_marked(cnode) { 0.0 } else { MIN_SHARE * runtime };
            if mask[cnode] && is_program_code(anchor, cnode) && !is_internal[cnode] && efficiencies.runtime > least {
                phases.push((cnode, *efficiencies));
            }
        })?;
        phases.sort_by(|a, b| is_marked(b.0).cmp(&is_marked(a.0)).then(b.1.runtime.total_cmp(&a.1.runtime)));
        phases.truncate(MAX_PHASES);
        phases.sort_by_key(|&(cnode, _)| cnode);
        Ok(phases
            .into_iter()
            .map(|(cnode, efficiencies)| Phase { path: path_names(anchor, cnode), efficiencies })
            .collect())
    }
}
