//! Records where each thread was when a run was cut short, and for how long it had been there.

use popmeter_metrics::Metric;
use popmeter_recording::{ROOT, Recording};

use super::profile::RankProfile;
use crate::paths::resolver::PathResolver;

/// How many of a call path's innermost regions the description of a place has.
const NAMED_REGIONS: usize = 4;

/// Adds each thread's place to the metric Last seen, and in words to `profile.last_seen`.
pub fn add(recording: &Recording, rank: u32, paths: &PathResolver<'_>, profile: &mut RankProfile) {
    for (recorded, thread) in recording.threads.iter().zip(0..) {
        let Some(seen) = recorded.last_seen else { continue };
        let tree = &mut profile.tree;
        let (relation, path) = if seen.is_inside {
            ("in", paths.call(seen.node, tree))
        } else if let Some(sample) = seen.sample {
            ("computing in", paths.sample(sample, tree))
        } else if paths.nodes.is_container(seen.node) || seen.node == ROOT {
            ("computing in", paths.call(seen.node, tree))
        } else {
            ("computing after", paths.call(seen.node, tree))
        };
        profile.add(Metric::LastSeen, path, thread, seen.nanos);

        let names = profile.tree.names(path);
        let skipped = names.len().saturating_sub(NAMED_REGIONS);
        let shown = if names.is_empty() { "the program".into() } else { names[skipped..].join(" > ") };
        let place = format!("{relation} {}{shown}", if skipped > 0 { "... " } else { "" });
        profile.last_seen.add(place, rank, thread, seen.nanos);
    }
}
