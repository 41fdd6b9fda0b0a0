//! Finds what the user has named in a profile.

use std::collections::BTreeSet;

use popmeter_cube::{Anchor, Region};
use popmeter_pop::convention::{ARTIFICIAL_PARADIGM, MEASUREMENT_OFF, START_UP, is_own};

use crate::Failure;

fn nearest<'a>(candidates: impl Iterator<Item = &'a String>, name: &str) -> String {
    let likeness = |candidate: &str| strsim::jaro_winkler(&candidate.to_lowercase(), &name.to_lowercase());
    let mut names: Vec<_> = BTreeSet::from_iter(candidates).into_iter().map(|name| (likeness(name), name)).collect();
    names.sort_by(|a, b| b.0.total_cmp(&a.0));
    names.iter().take(3).map(|(_, name)| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

/// By its unique name, or else by a name or title that only it has, in any case.
pub fn metric(anchor: &Anchor, name: &str) -> Result<usize, Failure> {
    let is_alike = |&metric: &usize| {
        [&anchor.metrics[metric].name, &anchor.metrics[metric].title].iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    let alike: Vec<_> = (0..anchor.metrics.len()).filter(is_alike).collect();
    anchor.metric(name).or(alike.first().copied().filter(|_| alike.len() == 1)).ok_or_else(|| {
        let nearest = match alike.is_empty() {
            true => nearest(anchor.metrics.iter().map(|metric| &metric.name), name),
            false => nearest(alike.iter().map(|&metric| &anchor.metrics[metric].name), name),
        };
        Failure::new(
            1,
            format!("the profile has no metric named {name:?}; the nearest names are {nearest}. --metrics lists all."),
        )
    })
}

/// The cnodes that have one of the names.
pub fn cnodes(anchor: &Anchor, names: &[String]) -> Result<BTreeSet<usize>, Failure> {
    let is_named = |region: &Region, name: &str| {
        let is_unscoped = region.name.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"));
        is_unscoped || (!name.is_empty() && region.mangled_name == name)
    };
    let (mut found, all) = (BTreeSet::new(), 0..anchor.cnodes.len());
    for name in names {
        let named: Vec<_> = all.clone().filter(|&cnode| is_named(anchor.region_of(cnode), name)).collect();
        if named.is_empty() {
            let nearest = nearest(all.map(|cnode| &anchor.region_of(cnode).name), name);
            return Err(Failure::new(1, format!("no call path is named {name:?}; the nearest names are {nearest}.")));
        }
        found.extend(named);
    }
    Ok(found)
}

/// For each cnode, whether it or one above it is `chosen`.
pub fn subtrees(anchor: &Anchor, chosen: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut inside: Vec<bool> = Vec::with_capacity(anchor.cnodes.len());
    for (index, cnode) in anchor.cnodes.iter().enumerate() {
        inside.push(cnode.parent.is_some_and(|parent| inside[parent]) || chosen(index));
    }
    inside
}

/// For each cnode, whether a report leaves it out unless it is of the whole.
pub fn outside_window(anchor: &Anchor) -> Vec<bool> {
    let is_other = !is_own(anchor);
    subtrees(anchor, |cnode| match &*anchor.region_of(cnode).name {
        START_UP | MEASUREMENT_OFF => anchor.region_of(cnode).paradigm == ARTIFICIAL_PARADIGM,
        "MPI_Init" | "MPI_Init_thread" | "MPI_Finalize" => is_other,
        _ => false,
    })
}
