//! Turns the patterns of an [`Analysis`] into the set of cnodes that count, and says what that set allows a report to
//! state.

use popmeter_cube::Anchor;
use popmeter_metrics::{Metric, Paradigm};

use super::patterns::matches;
use super::request::{Analysis, Selection};
use crate::convention::{self, attribute};
use crate::error::Error;
use crate::input::call_tree::{inside_regions, outermost_regions, outside_window, paradigm_of, subtrees};
use crate::input::metrics::KnownMetrics;

/// The call paths that an analysis covers.
pub(crate) struct Focus {
    /// For each cnode, whether it counts.
    pub mask: Vec<bool>,
    /// For each cnode, the outermost OpenMP parallel region that contains it, which may be the cnode itself.
    pub regions: Vec<Option<usize>>,
    /// Whether the focus has all time of all ranks, apart from start-up.
    pub is_whole_run: bool,
    /// Whether the focus has all time of the ranks that it covers, apart from start-up. It may lack ranks.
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
            // Start-up is normally left out. But a pattern that matches nothing else must be meant to show it.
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

    /// Whether the cnode is a parallel region or lies inside one.
    pub fn is_in_region(&self, cnode: usize) -> bool {
        self.regions[cnode].is_some()
    }

    /// Whether the profile has any parallel region, in the focus or not.
    pub fn has_regions(&self) -> bool {
        self.regions.iter().any(Option::is_some)
    }

    /// Whether the focus has this cnode without its parallel region, or the region without the cnode. The longest
    /// computation in each execution of the region then says nothing of the focus.
    ///
    /// Leaving out time with the measurement stopped cuts no region, since the measurement stops for the whole team.
    pub fn cuts_region_at(&self, anchor: &Anchor, cnode: usize) -> bool {
        let is_stopped =
            || anchor.path(cnode).iter().any(|&at| anchor.region_of(at).name == convention::MEASUREMENT_OFF);
        self.regions[cnode].is_some_and(|region| self.mask[region] != self.mask[cnode])
            && (self.mask[cnode] || !is_stopped())
    }

    /// Whether the focus begins or ends at a function that samples have found, so that its totals are estimates.
    pub fn rests_on_samples(&self, anchor: &Anchor) -> bool {
        rests_on_samples(anchor, &self.mask)
    }
}

/// For each cnode, whether a report on this selection counts it.
pub fn covered(anchor: &Anchor, selection: &Selection) -> Result<Vec<bool>, Error> {
    Ok(Focus::new(anchor, &selection.clone().into())?.mask)
}

/// Whether the cnodes of `mask` begin or end at a sampled function, or the profile is a cut that does. Their total time
/// is then an estimate.
pub fn rests_on_samples(anchor: &Anchor, mask: &[bool]) -> bool {
    let has = |key| anchor.attributes.contains_key(key);
    (has(attribute::PARTIAL) && !has(attribute::EXACT_CUT))
        || anchor.cnodes.iter().zip(mask).any(|(cnode, &counts)| {
            cnode.parent.is_some_and(|parent| mask[parent] != counts)
                && paradigm_of(&anchor.regions[cnode.region]) == Some(Paradigm::Function)
        })
}

/// The reason why the profile lacks the longest computation of a thread in each execution of a parallel region, which
/// the additive OpenMP Load Balance needs. `None` if it has that, or has no regions.
pub(crate) fn why_longest_is_unknown(anchor: &Anchor, metrics: &KnownMetrics) -> Option<&'static str> {
    if anchor.attributes.contains_key(attribute::LONGEST_UNKNOWN) {
        return Some("teams are nested or a region was still running at the end");
    }
    (!metrics.has(Metric::OmpLongestComputation) && inside_regions(anchor).contains(&true))
        .then_some("the profile does not tell the executions of a parallel region apart")
}
