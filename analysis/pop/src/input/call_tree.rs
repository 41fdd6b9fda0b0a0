use popmeter_cube::{Anchor, Region};
use popmeter_metrics::{Paradigm, TimeClass};

use crate::convention;

/// For each cnode, whether it or an ancestor `is_top`.
pub fn subtrees(anchor: &Anchor, is_top: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut inside: Vec<bool> = Vec::with_capacity(anchor.cnodes.len());
    for (index, cnode) in anchor.cnodes.iter().enumerate() {
        inside.push(cnode.parent.is_some_and(|parent| inside[parent]) || is_top(index));
    }
    inside
}

/// For each cnode, the first that follows its subtree.
pub(crate) fn subtree_ends(anchor: &Anchor) -> Vec<usize> {
    let mut ends: Vec<_> = (1..=anchor.cnodes.len()).collect();
    for (index, cnode) in anchor.cnodes.iter().enumerate().rev() {
        if let Some(parent) = cnode.parent {
            ends[parent] = ends[parent].max(ends[index]);
        }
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
            paradigm_of(anchor.region_of(cnode)) == Some(Paradigm::Measurement)
        }
        "MPI_Init" | "MPI_Init_thread" | "MPI_Finalize" => !is_own,
        _ => false,
    })
}

/// For each cnode, the outermost parallel region that it is in or is.
pub(crate) fn outermost_regions(anchor: &Anchor) -> Vec<Option<usize>> {
    let mut regions: Vec<Option<usize>> = Vec::with_capacity(anchor.cnodes.len());
    for ((index, cnode), is_inside) in anchor.cnodes.iter().enumerate().zip(inside_regions(anchor)) {
        regions.push(cnode.parent.and_then(|parent| regions[parent]).or(is_inside.then_some(index)));
    }
    regions
}

/// The path to a cnode, without a root that stands for the whole program.
pub(crate) fn path_names(anchor: &Anchor, cnode: usize) -> Vec<String> {
    let path = anchor.path(cnode);
    let is_program = path.len() > 1 && anchor.region_of(path[0]).role == "artificial";
    path[usize::from(is_program)..].iter().map(|&cnode| anchor.region_of(cnode).name.clone()).collect()
}

pub(crate) fn paradigm_of(region: &Region) -> Option<Paradigm> {
    Paradigm::from_name(&region.paradigm)
}

pub(crate) fn is_program_code(anchor: &Anchor, cnode: usize) -> bool {
    let region = anchor.region_of(cnode);
    let is_library_call = paradigm_of(region).is_some_and(|paradigm| paradigm.time_class() != TimeClass::Useful);
    is_parallel(region) || !(region.role == "artificial" || is_library_call)
}
