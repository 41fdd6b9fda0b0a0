//! Finds the metrics and call paths that the user has named in a profile.

use std::collections::BTreeSet;

use popmeter_cube::Anchor;

use crate::common::error::CommandError;

/// The three candidates that are most like `name`, quoted and joined for a message.
fn nearest<'a>(candidates: impl Iterator<Item = &'a String>, name: &str) -> String {
    let likeness = |candidate: &str| strsim::jaro_winkler(&candidate.to_lowercase(), &name.to_lowercase());
    let mut names: Vec<_> = BTreeSet::from_iter(candidates).into_iter().map(|name| (likeness(name), name)).collect();
    names.sort_by(|a, b| b.0.total_cmp(&a.0));
    names.iter().take(3).map(|(_, name)| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

/// The index of the metric with this unique name. Failing that, a name or title in any letter case will do, if only one
/// metric has it.
pub fn metric(anchor: &Anchor, name: &str) -> Result<usize, CommandError> {
    let is_alike = |&metric: &usize| {
        [&anchor.metrics[metric].name, &anchor.metrics[metric].title].iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    let alike: Vec<_> = (0..anchor.metrics.len()).filter(is_alike).collect();
    anchor.metric(name).or(alike.first().copied().filter(|_| alike.len() == 1)).ok_or_else(|| {
        let nearest = match alike.is_empty() {
            true => nearest(anchor.metrics.iter().map(|metric| &metric.name), name),
            false => nearest(alike.iter().map(|&metric| &anchor.metrics[metric].name), name),
        };
        CommandError::new(
            1,
            format!("the profile has no metric named {name:?}; the nearest names are {nearest}. --metrics lists all."),
        )
    })
}

/// The cnodes (Cube's call-tree nodes) that match any of the patterns, each of which is a name, a glob or a path.
pub fn cnodes(anchor: &Anchor, patterns: &[String]) -> Result<BTreeSet<usize>, CommandError> {
    let mut found = BTreeSet::new();
    for pattern in patterns {
        let matches = popmeter_pop::matches(anchor, pattern)
            .map_err(|error| CommandError::new(1, format!("cannot use the profile: {error}.")))?;
        found.extend((0..matches.len()).filter(|&cnode| matches[cnode]));
    }
    Ok(found)
}
