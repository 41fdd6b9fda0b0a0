//! Finds call paths by a *pattern*: a region's name (`solve`), a glob (`write_*`), or a path of those (`solve/pack` or
//! `solve > pack`). A path that starts with `/` starts at the program's outermost function.

use std::collections::BTreeSet;

use popmeter_cube::{Anchor, Region};
use wildmatch::WildMatch;

use crate::error::Error;
use crate::format::names::without_arguments;
use crate::input::call_tree::path_names;
use crate::input::libraries::general_library;

/// The step of a path that stands for any number of levels, none included.
const ANY_DEPTH: &str = "**";
/// How many similar names an error suggests.
const NEAREST_NAMES: usize = 3;

/// Whether the region has this name or mangled name. A C++, Rust or Fortran name may be given without its outer scopes.
fn is_named(region: &Region, name: &str) -> bool {
    ends_in(&region.name, name) || (!name.is_empty() && region.mangled_name == name)
}

fn ends_in(qualified: &str, name: &str) -> bool {
    !name.is_empty() && qualified.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
}

/// For each cnode, whether its region `matches`. `None` if no cnode's does.
fn by_cnode(anchor: &Anchor, matches: impl Fn(&Region) -> bool) -> Option<Vec<bool>> {
    let by_region: Vec<_> = anchor.regions.iter().map(matches).collect();
    Some(Vec::from_iter(anchor.cnodes.iter().map(|cnode| by_region[cnode.region])))
        .filter(|found| found.contains(&true))
}

/// For each cnode, whether its region has this name or matches it as a glob. `None` if no cnode's does.
///
/// Template arguments and parameters may be left out. A name such as `operator*` is taken as a glob only if no region has
/// that very name. `[libm]` is all functions of that library, as in the table of functions.
fn by_name(anchor: &Anchor, name: &str) -> Option<Vec<bool>> {
    let globs = [WildMatch::new(name), WildMatch::new(&format!("*::{name}"))];
    let fits = |text: &str| globs.iter().any(|glob| glob.matches(text));
    by_cnode(anchor, |region| is_named(region, name) || ends_in(&without_arguments(&region.name), name))
        .or_else(|| {
            let library = name.strip_prefix('[')?.strip_suffix(']')?;
            by_cnode(anchor, |region| general_library(region) == Some(library))
        })
        .or_else(|| by_cnode(anchor, |region| fits(&region.name) || fits(&without_arguments(&region.name))))
}

/// For each cnode, whether the pattern ends there. If it matches no cnode, the error suggests similar names.
pub fn matches(anchor: &Anchor, pattern: &str) -> Result<Vec<bool>, Error> {
    if let Some(found) = by_name(anchor, pattern) {
        return Ok(found);
    }
    // A path may be written as reports print it, or like the path of a file.
    let separator = if pattern.contains(" > ") { " > " } else { "/" };
    let steps: Vec<_> = pattern
        .split(separator)
        .map(|step| step.trim().trim_start_matches("... "))
        .map(|step| if step == "..." { ANY_DEPTH } else { step })
        .collect();
    let is_program =
        |cnode: usize| anchor.cnodes[cnode].parent.is_none() && anchor.region_of(cnode).role == "artificial";
    // The cnodes at which the steps so far end. `None` before the first step.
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
    // If only the last step matches somewhere, the error suggests the full paths at which it does.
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
    let called = (0..anchor.cnodes.len()).map(|cnode| without_arguments(&anchor.region_of(cnode).name)).collect();
    Error::NoSuchFocus { name: name.into(), nearest: nearest(name, called) }
}

/// The candidates that are most like `name` by edit distance, in quotes and the most similar first.
fn nearest(name: &str, candidates: BTreeSet<String>) -> Vec<String> {
    // The time for one comparison is the product of the two lengths, so very long names are truncated.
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
