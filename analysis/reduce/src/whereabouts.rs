//! Where each thread was when a run was cut short. In a hang, the few that differ from the rest are the suspects.

use std::collections::BTreeMap;

use popmeter_pop::units::{count, seconds};
use popmeter_recording::Recording;
use serde::{Deserialize, Serialize};

use crate::calltree::ROOT;
use crate::metric_table::LAST_SEEN_METRIC;
use crate::metrics;
use crate::paths::Paths;
use crate::placement::Placed;

const NAMED_THREADS: usize = 4;
const NAMED_PLACES: usize = 6;
const NAMED_FRAMES: usize = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Crowd {
    threads: u64,
    /// The rank and the number of the first few.
    first: Vec<(u32, u32)>,
    longest: u64,
}

/// By the words for a place.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Whereabouts(BTreeMap<String, Crowd>);

pub fn place(recording: &Recording, rank: u32, paths: &Paths<'_>, placed: &mut Placed) {
    for (seen, thread) in
        recording.threads.iter().zip(0..).filter_map(|(totals, thread)| Some((totals.last_seen?, thread)))
    {
        let (words, path) = match seen.sample {
            _ if seen.is_inside => ("in", paths.call(seen.node, &mut placed.tree)),
            Some(sample) => ("computing in", paths.sample(sample, &mut placed.tree)),
            None if paths.is_container(seen.node) || seen.node == ROOT => {
                ("computing in", paths.call(seen.node, &mut placed.tree))
            }
            None => ("computing after", paths.call(seen.node, &mut placed.tree)),
        };
        placed.add(metrics::named(LAST_SEEN_METRIC), path, thread, seen.nanos);
        let names = placed.tree.names(path);
        let skipped = names.len().saturating_sub(NAMED_FRAMES);
        let shown = if names.is_empty() { "the program".into() } else { names[skipped..].join(" > ") };
        let place = format!("{words} {}{shown}", if skipped > 0 { "... " } else { "" });
        let crowd = Crowd { threads: 1, first: vec![(rank, thread)], longest: seen.nanos };
        placed.whereabouts.merge(Whereabouts([(place, crowd)].into()));
    }
}

impl Whereabouts {
    pub fn merge(&mut self, other: Self) {
        for (place, other) in other.0 {
            let crowd = self.0.entry(place).or_default();
            (crowd.threads, crowd.longest) = (crowd.threads + other.threads, crowd.longest.max(other.longest));
            crowd.first.extend(other.first);
            crowd.first.truncate(NAMED_THREADS);
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let mut places: Vec<_> = self.0.iter().collect();
        places.sort_by_key(|(_, crowd)| (crowd.threads, crowd.first.first()));
        let describe = |&(place, crowd): &(&String, &Crowd)| {
            let name = |&(rank, thread): &(u32, u32)| {
                if thread == 0 { format!("rank {rank}") } else { format!("thread {thread} of rank {rank}") }
            };
            let mut who = Vec::from_iter(crowd.first.iter().map(name)).join(", ");
            who.extend(
                crowd.threads.checked_sub(NAMED_THREADS as u64 + 1).map(|more| format!(" and {} more", more + 1)),
            );
            let at_most = if crowd.threads > 1 { "up to " } else { "" };
            format!("Last seen {place}, for {at_most}{}: {who}.", seconds(crowd.longest as f64 / 1e9))
        };
        let rest = places.len().checked_sub(NAMED_PLACES + 1).map(|more| {
            format!(
                "Threads were last seen in {}; the metric {LAST_SEEN_METRIC} has all.",
                count(more as u64 + 1, "more place")
            )
        });
        places.iter().take(NAMED_PLACES).map(describe).chain(rest).collect()
    }
}
