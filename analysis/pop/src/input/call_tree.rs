//! Questions about a profile's call tree.
//!
//! A *cnode* is a node of that tree, and so stands for one call path. Cnodes are numbered in pre-order, so one pass in
//! that order meets each parent before its children. A Cube *region* is the function, call or construct at a cnode.

use popmeter_cube::{Anchor, Region};
use popmeter_metrics::{Paradigm, TimeClass};

use crate::convention;

/// For each cnode, whether `is_top` holds for it or for one of its ancestors.
pub fn subtrees(anchor: &Anchor, is_top: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut inside: Vec<bool> = Vec::with_capacity(anchor.cnodes.len());
    for (index, cnode) in anchor.cnodes.iter().enumerate() {
        inside.push(cnode.parent.is_some_and(|parent| inside[parent]) || is_top(index));
    }
    inside
}

/// For each cnode, the number of the first cnode after its subtree. The subtree is `cnode..ends[cnode]`.
pub(crate) fn subtree_ends(anchor: &Anchor) -> Vec<usize> {
    let mut ends: Vec<_> = (1..=anchor.cnodes.len()).collect();
    for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
        if let Some(parent) = cnode.parent {
            ends[parent] = ends[parent].max(ends[index]);
        }
    }
    ends
}

/// Whether the region is an OpenMP parallel region.
pub fn is_parallel(region: &Region) -> bool {
    region.role == "parallel" || region.name.starts_with("!$omp parallel @")
}

/// For each cnode, whether it is an OpenMP parallel region or lies inside one.
pub fn inside_regions(anchor: &Anchor) -> Vec<bool> {
    // Score-P keeps the bodies of tasks under a region of their own, and not under their parallel region.
    let is_tasks = |region: &Region| region.name == "TASKS" && region.role == "artificial";
    subtrees(anchor, |cnode| is_parallel(anchor.region_of(cnode)) || is_tasks(anchor.region_of(cnode)))
}

/// For each cnode, whether reports leave it out unless `--whole` is given.
///
/// In popmeter's profiles, that is start-up and the time with the measurement stopped. In those of other tools, it is
/// the calls that start and end MPI.
pub fn outside_window(anchor: &Anchor) -> Vec<bool> {
    let is_own = convention::is_own(anchor);
    subtrees(anchor, |cnode| match &*anchor.region_of(cnode).name {
        convention::START_UP | convention::MEASUREMENT_OFF => {
            paradigm_of(anchor.region_of(cnode)) == Some(Paradigm::Measurement)
        }
        "MPI_Init" | "MPI_Init_thread" | "MPI_Finalize" => !is_own,
        _ => false,
    })
}

/// For each cnode, the cnode of the outermost parallel region that contains it, which may be the cnode itself.
pub(crate) fn outermost_regions(anchor: &Anchor) -> Vec<Option<usize>> {
    let mut regions: Vec<Option<usize>> = Vec::with_capacity(anchor.cnodes.len());
    for ((index, cnode), is_inside) in anchor.cnodes.iter().enumerate().zip(inside_regions(anchor)) {
        regions.push(cnode.parent.and_then(|parent| regions[parent]).or(is_inside.then_some(index)));
    }
    regions
}

/// The names of the regions from the root down to a cnode. An artificial root, which stands for the whole program, is
/// left out unless it is the cnode itself.
pub fn path_names(anchor: &Anchor, cnode: usize) -> Vec<String> {
    let path = anchor.path(cnode);
    let is_program = path.len() > 1 && anchor.region_of(path[0]).role == "artificial";
    path[usize::from(is_program)..].iter().map(|&cnode| anchor.region_of(cnode).name.clone()).collect()
}

/// The longest inner end that the paths of all these cnodes have in common.
pub(crate) fn common_inner_path(anchor: &Anchor, cnodes: impl Iterator<Item = usize>) -> Vec<String> {
    let common = |mut common: Vec<String>, other: Vec<String>| {
        let shared = common.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
        common.split_off(common.len() - shared)
    };
    cnodes.map(|cnode| path_names(anchor, cnode)).reduce(common).unwrap_or_default()
}

/// Given an exclusive value for each cnode, the inclusive ones: each with those of all that it calls.
pub(crate) fn inclusive(anchor: &Anchor, exclusive: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sums = Vec::from_iter(exclusive);
    for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
        if let Some(parent) = cnode.parent {
            sums[parent] += sums[index];
        }
    }
    sums
}

/// The paradigm of a region, or `None` if it is one that only other tools measure.
pub(crate) fn paradigm_of(region: &Region) -> Option<Paradigm> {
    Paradigm::from_name(&region.paradigm)
}

/// Whether the cnode is a part of the program itself: a function, a marked region or a whole parallel region.
/// Artificial regions are not, nor are the calls and constructs of a paradigm that has a time class of its own.
pub(crate) fn is_program_code(anchor: &Anchor, cnode: usize) -> bool {
    let region = anchor.region_of(cnode);
    let is_library_call = paradigm_of(region).is_some_and(|paradigm| paradigm.time_class() != TimeClass::Useful);
    is_parallel(region) || !(region.role == "artificial" || is_library_call)
}
