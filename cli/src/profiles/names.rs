//! Finds what the user has named in a profile.

use std::collections::BTreeSet;

use popmeter_cube::Anchor;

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

/// The cnodes that have one of the names, globs or paths.
pub fn cnodes(anchor: &Anchor, patterns: &[String]) -> Result<BTreeSet<usize>, Failure> {
    let mut found = BTreeSet::new();
    for pattern in patterns {
        let matches = popmeter_pop::matches(anchor, pattern)
            .map_err(|error| Failure::new(1, format!("cannot use the profile: {error}.")))?;
        found.extend((0..matches.len()).filter(|&cnode| matches[cnode]));
    }
    Ok(found)
}
