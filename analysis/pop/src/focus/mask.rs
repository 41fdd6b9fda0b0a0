//! The focus of analysis: which call paths, ranks and times a report covers.

use popmeter_cube::Anchor;
use popmeter_metrics::{Metric, Paradigm};

use super::patterns::matches;
use super::request::{Analysis, Selection};
use crate::convention::{self, attribute};
use crate::error::Error;
use crate::input::call_tree::{inside_regions, outermost_regions, outside_window, paradigm_of, subtrees};
use crate::input::metrics::KnownMetrics;

/// The call paths of an analysis.
pub(crate) struct Focus {
    /// By cnode: whether it counts, and the outermost parallel region that it is in or is.
    pub mask: Vec<bool>,
    pub regions: Vec<Option<usize>>,
    /// Whether nothing is left out but start-up.
    pub is_whole_run: bool,
    /// The same, but that some ranks may be.
    pub has_all_time: bool,
}

impl Focus {
    pub fn new(anchor: &Anchor, analysis: &Analysis) -> Result<Self, Error> {
        let Analysis { selection: Selection { focus, whole }, exclude, ranks, .. } = analysis;
        let start_up = if *whole { vec![false; anchor.cnodes.len()] } else { outside_window(anchor) };
        let named = |pattern| matches(anchor, pattern).map(|found| subtrees(anchor, |cnode| found[cnode]));
        let mut mask: Vec<_> = start_up.iter().map(|start_up| focus.is_empty() && !start_up).collect();
        for pattern in focus {
            let named = named(pattern)?;
            // Whoever names a part of start-up wants to see it.
            let only_in_start_up = named.iter().zip(&start_up).all(|(&named, &start_up)| !named || start_up);
            for cnode in 0..mask.len() {
                mask[cnode] |= named[cnode] && (!start_up[cnode] || only_in_start_up);
            }
        }
        for pattern in exclude {
            for (counts, is_excluded) in mask.iter_mut().zip(named(pattern)?) {
                *counts &= !is_excluded;
            }
        }
        if !mask.contains(&true) {
            return Err(Error::EmptyFocus);
        }
        let was_stopped = anchor.regions.iter().any(|region| region.name == convention::MEASUREMENT_OFF);
        let is_narrowed =
            !focus.is_empty() || !exclude.is_empty() || anchor.attributes.contains_key(attribute::PARTIAL);
        let has_all_time = !is_narrowed && (*whole || !was_stopped);
        let is_whole_run = has_all_time && ranks.is_none();
        Ok(Self { mask, regions: outermost_regions(anchor), is_whole_run, has_all_time })
    }

    pub fn is_in_region(&self, cnode: usize) -> bool {
        self.regions[cnode].is_some()
    }

    pub fn has_regions(&self) -> bool {
        self.regions.iter().any(Option::is_some)
    }

    /// Whether one of the cnode and its region counts without the other. What is stopped is so for the whole team.
    pub fn cuts_region_at(&self, anchor: &Anchor, cnode: usize) -> bool {
        let is_stopped =
            || anchor.path(cnode).iter().any(|&at| anchor.region_of(at).name == convention::MEASUREMENT_OFF);
        self.regions[cnode].is_some_and(|region| self.mask[region] != self.mask[cnode])
            && (self.mask[cnode] || !is_stopped())
    }

    /// Whether it begins or ends at a function that only samples have found, so that its totals are estimates.
    pub fn rests_on_samples(&self, anchor: &Anchor) -> bool {
        rests_on_samples(anchor, &self.mask)
    }
}

/// Whether the cnodes of `mask`, or the cut that the profile is, begin or end at a sampled function.
pub fn rests_on_samples(anchor: &Anchor, mask: &[bool]) -> bool {
    let has = |key| anchor.attributes.contains_key(key);
    (has(attribute::PARTIAL) && !has(attribute::EXACT_CUT))
        || anchor.cnodes.iter().zip(mask).any(|(cnode, &counts)| {
            cnode.parent.is_some_and(|parent| mask[parent] != counts)
                && paradigm_of(&anchor.regions[cnode.region]) == Some(Paradigm::Function)
        })
}

/// Why the profile does not have the longest computation in each execution of a region, if it does not.
pub(crate) fn why_longest_is_unknown(anchor: &Anchor, metrics: &KnownMetrics) -> Option<&'static str> {
    if anchor.attributes.contains_key(attribute::LONGEST_UNKNOWN) {
        return Some("teams are nested or a region was still running at the end");
    }
    (!metrics.has(Metric::OmpLongestComputation) && inside_regions(anchor).contains(&true))
        .then_some("the profile does not tell the executions of a parallel region apart")
}
