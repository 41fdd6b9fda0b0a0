//! The focus of analysis: which call paths, ranks and times a report covers.

mod patterns;
mod ranks;

use popmeter_cube::{Anchor, Region};
use serde::Serialize;

pub use self::patterns::matches;
pub use self::ranks::Ranks;
use crate::{Error, Peaks, convention};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names, globs or paths of the call paths that count, with all below them. Empty for all.
    pub focus: Vec<String>,
    /// Whether start-up counts, and the time in which the measurement was stopped.
    pub whole: bool,
}

/// All that can be asked of a report.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    pub selection: Selection,
    /// Like the focus, for what is taken out of it.
    pub exclude: Vec<String>,
    pub ranks: Option<Ranks>,
    /// Slices know no call paths, so this goes with neither a focus nor exclusions.
    pub period: Option<Period>,
    pub peaks: Peaks,
    pub by_region: bool,
    pub by_executable: bool,
}

impl From<Selection> for Analysis {
    fn from(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Period<T = Moment> {
    pub from: T,
    pub to: T,
}

/// From the start of the measured window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Seconds(f64),
    /// Of the run.
    Share(f64),
}

/// For each cnode, whether it or an ancestor `matches`.
pub fn subtrees(anchor: &Anchor, matches: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut inside: Vec<bool> = Vec::with_capacity(anchor.cnodes.len());
    for (index, cnode) in anchor.cnodes.iter().enumerate() {
        inside.push(cnode.parent.is_some_and(|parent| inside[parent]) || matches(index));
    }
    inside
}

/// For each cnode, the first that follows its subtree.
pub(crate) fn subtree_ends(anchor: &Anchor) -> Vec<usize> {
    let mut ends: Vec<_> = (1..=anchor.cnodes.len()).collect();
    for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
        cnode.parent.inspect(|&parent| ends[parent] = ends[parent].max(ends[index]));
    }
    ends
}

pub fn is_parallel(region: &Region) -> bool {
    region.role == "parallel" || region.name.starts_with("!$omp parallel @")
}

/// For each cnode, whether it is a parallel region or lies in one.
pub fn inside_regions(anchor: &Anchor) -> Vec<bool> {
    // Score-P keeps the bodies of tasks under a region of their own.
    let is_tasks = |region: &Region| region.name == "TASKS" && region.role == "artificial";
    subtrees(anchor, |cnode| is_parallel(anchor.region_of(cnode)) || is_tasks(anchor.region_of(cnode)))
}

/// For each cnode, whether a report leaves it out unless it is of the whole.
pub fn outside_window(anchor: &Anchor) -> Vec<bool> {
    let is_own = convention::is_own(anchor);
    subtrees(anchor, |cnode| match &*anchor.region_of(cnode).name {
        convention::START_UP | convention::MEASUREMENT_OFF => {
            anchor.region_of(cnode).paradigm == convention::ARTIFICIAL_PARADIGM
        }
        "MPI_Init" | "MPI_Init_thread" | "MPI_Finalize" => !is_own,
        _ => false,
    })
}

/// For each cnode, the outermost parallel region that it is in or is.
fn outermost_regions(anchor: &Anchor) -> Vec<Option<usize>> {
    let mut regions: Vec<Option<usize>> = Vec::with_capacity(anchor.cnodes.len());
    for ((index, cnode), is_inside) in anchor.cnodes.iter().enumerate().zip(inside_regions(anchor)) {
        regions.push(cnode.parent.and_then(|parent| regions[parent]).or(is_inside.then_some(index)));
    }
    regions
}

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
        let named = |pattern| patterns::matches(anchor, pattern).map(|found| subtrees(anchor, |cnode| found[cnode]));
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
            mask.iter_mut().zip(named(pattern)?).for_each(|(counts, is_excluded)| *counts &= !is_excluded);
        }
        if !mask.contains(&true) {
            return Err(Error::EmptyFocus);
        }
        let was_stopped = anchor.regions.iter().any(|region| region.name == convention::MEASUREMENT_OFF);
        let is_narrowed =
            !focus.is_empty() || !exclude.is_empty() || anchor.attributes.contains_key(convention::attribute::PARTIAL);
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
    (has(convention::attribute::PARTIAL) && !has(convention::attribute::EXACT_CUT))
        || anchor.cnodes.iter().zip(mask).any(|(cnode, &counts)| {
            cnode.parent.is_some_and(|parent| mask[parent] != counts)
                && anchor.regions[cnode.region].paradigm == convention::SAMPLED_PARADIGM
        })
}

/// Why the profile does not have the longest computation in each execution of a region, if it does not.
pub(crate) fn lacks_longest(anchor: &Anchor) -> Option<&'static str> {
    if anchor.attributes.contains_key(convention::attribute::LONGEST_UNKNOWN) {
        return Some("teams are nested or a region was still running at the end");
    }
    (anchor.metric(convention::LONGEST_COMPUTATION_METRIC).is_none() && inside_regions(anchor).contains(&true))
        .then_some("the profile does not tell the executions of a parallel region apart")
}
