//! The focus of analysis: which call paths a report covers.

use popmeter_cube::{Anchor, Region};

use crate::{Error, convention};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Regions whose call paths count, with all below them. Empty for all.
    pub focus: Vec<String>,
    /// Whether start-up counts, and the time in which the measurement was stopped.
    pub whole: bool,
}

/// A C++, Rust or Fortran name may be given without its outer scopes.
fn is_named(region: &Region, name: &str) -> bool {
    region.name.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
        || (!name.is_empty() && region.mangled_name == name)
}

/// For each cnode, whether it or an ancestor has a region that `matches`.
pub(crate) fn subtrees(anchor: &Anchor, matches: impl Fn(&Region) -> bool) -> Vec<bool> {
    let mut inside: Vec<bool> = Vec::with_capacity(anchor.cnodes.len());
    for cnode in &anchor.cnodes {
        inside.push(cnode.parent.is_some_and(|parent| inside[parent]) || matches(&anchor.regions[cnode.region]));
    }
    inside
}

pub fn is_parallel(region: &Region) -> bool {
    region.role == "parallel" || region.name.starts_with("!$omp parallel @")
}

/// For each cnode, the first that follows its subtree.
pub(crate) fn subtree_ends(anchor: &Anchor) -> Vec<usize> {
    let mut ends: Vec<_> = (1..=anchor.cnodes.len()).collect();
    for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
        cnode.parent.inspect(|&parent| ends[parent] = ends[parent].max(ends[index]));
    }
    ends
}

/// For each cnode, whether it is a parallel region or lies in one.
pub fn inside_regions(anchor: &Anchor) -> Vec<bool> {
    // Score-P keeps the bodies of tasks under a region of their own.
    subtrees(anchor, |region| is_parallel(region) || (region.name == "TASKS" && region.role == "artificial"))
}

impl Selection {
    /// For each cnode, whether it counts.
    pub(crate) fn mask(&self, anchor: &Anchor) -> Result<Vec<bool>, Error> {
        let is_own = convention::is_own(anchor);
        let is_start_up = |region: &Region| match &*region.name {
            convention::START_UP | convention::MEASUREMENT_OFF => region.paradigm == convention::ARTIFICIAL_PARADIGM,
            "MPI_Init" | "MPI_Init_thread" | "MPI_Finalize" => !is_own,
            _ => false,
        };
        let window: Vec<bool> = subtrees(anchor, is_start_up).iter().map(|start_up| self.whole || !start_up).collect();
        if self.focus.is_empty() {
            return Ok(window);
        }
        let mut mask = vec![false; window.len()];
        for name in &self.focus {
            let named = subtrees(anchor, |region| is_named(region, name));
            if !named.contains(&true) {
                return Err(Error::NoSuchFocus { name: name.clone(), nearest: nearest(anchor, name) });
            }
            // Whoever names a part of start-up wants to see it.
            let only_in_start_up = !named.iter().zip(&window).any(|(&named, &window)| named && window);
            for cnode in 0..mask.len() {
                mask[cnode] |= named[cnode] && (window[cnode] || only_in_start_up);
            }
        }
        Ok(mask)
    }
}

fn nearest(anchor: &Anchor, name: &str) -> Vec<String> {
    let likeness = |candidate: &str| {
        let unscoped = candidate.rsplit("::").next().unwrap_or(candidate);
        let like = |text: &str| strsim::normalized_damerau_levenshtein(&text.to_lowercase(), &name.to_lowercase());
        like(candidate).max(like(unscoped))
    };
    let called = anchor.cnodes.iter().map(|cnode| &anchor.regions[cnode.region]);
    let mut names: Vec<_> = called.map(|region| (likeness(&region.name), &region.name)).collect();
    names.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    names.dedup();
    names.iter().take(3).map(|(_, name)| format!("{name:?}")).collect()
}
