//! Finds call paths by a name, a glob or a path.

use std::collections::BTreeSet;

use popmeter_cube::{Anchor, Region};
use wildmatch::WildMatch;

use crate::error::Error;
use crate::input::call_tree::path_names;

/// In a path, any number of levels.
const ANY_DEPTH: &str = "**";
const NEAREST_NAMES: usize = 3;

/// A C++, Rust or Fortran name may be given without its outer scopes.
fn is_named(region: &Region, name: &str) -> bool {
    !name.is_empty()
        && (region.name.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
            || region.mangled_name == name)
}

fn by_cnode(anchor: &Anchor, matches: impl Fn(&Region) -> bool) -> Option<Vec<bool>> {
    let by_region: Vec<_> = anchor.regions.iter().map(matches).collect();
    Some(Vec::from_iter(anchor.cnodes.iter().map(|cnode| by_region[cnode.region])))
        .filter(|found| found.contains(&true))
}

/// A name such as `operator*` is a glob only if no region has it.
fn by_name(anchor: &Anchor, name: &str) -> Option<Vec<bool>> {
    let globs = [WildMatch::new(name), WildMatch::new(&format!("*::{name}"))];
    by_cnode(anchor, |region| is_named(region, name))
        .or_else(|| by_cnode(anchor, |region| globs.iter().any(|glob| glob.matches(&region.name))))
}

/// For each cnode, whether the pattern ends there. Some cnode does.
pub fn matches(anchor: &Anchor, pattern: &str) -> Result<Vec<bool>, Error> {
    if let Some(found) = by_name(anchor, pattern) {
        return Ok(found);
    }
    // As a report prints it, or as a file's path.
    let separator = if pattern.contains(" > ") { " > " } else { "/" };
    let steps: Vec<_> = pattern.split(separator).map(|step| step.trim().trim_start_matches("... ")).collect();
    let is_program =
        |cnode: usize| anchor.cnodes[cnode].parent.is_none() && anchor.region_of(cnode).role == "artificial";
    // Where the steps so far end. `None` before the first.
    let mut ends: Option<Vec<bool>> = None;
    for step in steps.iter().filter(|step| !step.is_empty()) {
        let mut found = match *step {
            ANY_DEPTH => ends.clone().unwrap_or_else(|| vec![true; anchor.cnodes.len()]),
            name => by_name(anchor, name).ok_or_else(|| no_such_name(anchor, name))?,
        };
        for (index, cnode) in anchor.cnodes.iter().enumerate() {
            match &ends {
                _ if *step == ANY_DEPTH => found[index] |= cnode.parent.is_some_and(|parent| found[parent]),
                Some(ends) => found[index] &= cnode.parent.is_some_and(|parent| ends[parent]),
                None => found[index] &= !pattern.starts_with('/') || cnode.parent.is_none_or(is_program),
            }
        }
        ends = Some(found);
    }
    let last = steps.iter().rfind(|&&step| !step.is_empty() && step != ANY_DEPTH);
    ends.filter(|ends| ends.contains(&true)).ok_or_else(|| match last.and_then(|last| by_name(anchor, last)) {
        Some(named) => {
            let path = |cnode| format!("/{}", path_names(anchor, cnode).join("/"));
            let paths = (0..named.len()).filter(|&cnode| named[cnode]).take(100).map(path).collect();
            Error::NoSuchFocus { name: pattern.into(), nearest: nearest(pattern, paths) }
        }
        None => no_such_name(anchor, pattern),
    })
}

fn no_such_name(anchor: &Anchor, name: &str) -> Error {
    let called = (0..anchor.cnodes.len()).map(|cnode| anchor.region_of(cnode).name.clone()).collect();
    Error::NoSuchFocus { name: name.into(), nearest: nearest(name, called) }
}

fn nearest(name: &str, candidates: BTreeSet<String>) -> Vec<String> {
    // The comparison takes the product of the two lengths.
    let plain = |text: &str| text.to_lowercase().chars().filter(|&letter| letter != '*').take(200).collect::<String>();
    let name = plain(name);
    let likeness = |candidate: &str| {
        let like = |text: &str| strsim::normalized_damerau_levenshtein(&plain(text), &name);
        like(candidate).max(like(candidate.rsplit("::").next().unwrap_or(candidate)))
    };
    let mut names: Vec<_> = candidates.iter().map(|candidate| (likeness(candidate), candidate)).collect();
    names.sort_by(|a, b| b.0.total_cmp(&a.0));
    names.iter().take(NEAREST_NAMES).map(|(_, name)| format!("{name:?}")).collect()
}
