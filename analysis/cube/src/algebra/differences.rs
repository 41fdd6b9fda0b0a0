//! Finds the metrics, call paths and locations that only one of two profiles has.

use std::collections::HashSet;

use super::{call_tree, system_tree};
use crate::model::{Anchor, Storage};

/// How many examples a description names for each kind of difference.
const NAMED: usize = 3;

/// Each pair of lists has the indexes of what only the first profile has, and of what only the second has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Differences {
    /// The names of the roots, if they differ.
    pub programs: Option<[String; 2]>,
    pub locations: [Vec<usize>; 2],
    pub cnodes: [Vec<usize>; 2],
    pub metrics: [Vec<usize>; 2],
}

/// Takes the positions of both profiles' entries in their union, and gives the entries of each that the other lacks.
fn unshared(places: &[Vec<usize>]) -> [Vec<usize>; 2] {
    [0, 1].map(|own| {
        let other: HashSet<_> = places[1 - own].iter().collect();
        (0..places[own].len()).filter(|&entry| !other.contains(&places[own][entry])).collect()
    })
}

impl Differences {
    pub fn between(first: &Anchor, second: &Anchor) -> Self {
        let (anchors, mut union) = ([first, second], Anchor::default());
        let programs = anchors.map(|anchor| anchor.region_of(0).name.clone());
        let metrics = [0, 1].map(|own| {
            let stored = |side: usize| {
                anchors[side].metrics.iter().enumerate().filter(|(_, metric)| metric.storage != Storage::Absent)
            };
            let other: HashSet<_> = stored(1 - own).map(|(_, metric)| &metric.name).collect();
            stored(own).filter(|(_, metric)| !other.contains(&metric.name)).map(|(index, _)| index).collect()
        });
        Self {
            programs: (programs[0] != programs[1]).then_some(programs),
            locations: unshared(&system_tree::unite(&anchors, &mut union)),
            cnodes: unshared(&call_tree::unite(&anchors, &mut union)),
            metrics,
        }
    }

    /// Whether the two are runs of one program on the same ranks and threads. Metrics may differ, and so may call
    /// paths, as those of sampled runs always do.
    pub fn is_match(&self) -> bool {
        self.programs.is_none() && self.locations.iter().all(Vec::is_empty)
    }

    /// A clause for each difference, such as `only the second has 2 locations ("MPI Rank 1: Master thread", ...)`.
    /// The differences that make [`Self::is_match`] false come first.
    pub fn describe(&self, first: &Anchor, second: &Anchor) -> Vec<String> {
        let programs = self.programs.iter().map(|[a, b]| format!("the programs are {a:?} and {b:?}"));
        let mut clauses: Vec<_> = programs.collect();
        let mut list = |noun: &str, entries: &[Vec<usize>; 2], name: fn(&Anchor, usize) -> String| {
            for ((side, anchor), entries) in [("first", first), ("second", second)].into_iter().zip(entries) {
                let mut names: Vec<_> =
                    entries.iter().take(NAMED).map(|&entry| format!("{:?}", name(anchor, entry))).collect();
                names.extend((entries.len() > NAMED).then(|| "...".to_owned()));
                let (count, plural) = (entries.len(), if entries.len() == 1 { "" } else { "s" });
                clauses.extend(
                    (count > 0).then(|| format!("only the {side} has {count} {noun}{plural} ({})", names.join(", "))),
                );
            }
        };
        list("location", &self.locations, |anchor, location| {
            let location = &anchor.locations[location];
            format!("{}: {}", anchor.groups[location.group].name, location.name)
        });
        list("call path", &self.cnodes, |anchor, cnode| {
            let path = anchor.path(cnode);
            let names = path[path.len().saturating_sub(2)..].iter().map(|&cnode| &*anchor.region_of(cnode).name);
            names.collect::<Vec<_>>().join(" > ")
        });
        list("metric", &self.metrics, |anchor, metric| anchor.metrics[metric].name.clone());
        clauses
    }
}
