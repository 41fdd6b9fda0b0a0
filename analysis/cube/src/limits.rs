//! What a file may hold at most. Real profiles stay well below; a hostile one is refused before it costs much.

use crate::{Anchor, Error};

pub const METRICS: usize = 2_000;
/// Of regions, of call paths and of system nodes.
pub const TREE_ENTRIES: usize = 1_000_000;
pub const GROUPS: usize = 2_000_000;
pub const LOCATIONS: usize = 8_000_000;
/// Of attributes, of topologies, and of the dimensions of one.
pub const EXTRAS: usize = 100_000;
/// Metrics times locations, and metrics times call paths: callers keep sums for such pairs, or visit each.
pub const PAIRS: usize = 500_000_000;
/// Of XML elements, and so of each tree.
pub const DEPTH: usize = 10_000;
/// The rest are in bytes. This is of one name or other text, and of one tag.
pub const TEXT: usize = 1 << 20;
/// Of the names along one call path, and of those at the ends of all.
pub const PATH_TEXT: usize = 4 << 20;
pub const TREE_TEXT: usize = 256 << 20;
/// Of the anchor and of each extra member, which are read whole.
pub const MEMBER: u64 = 1 << 30;
/// A compressed anchor may grow by this factor, to this size at most. Real ones shrink some twentyfold.
pub const EXPANSION: u64 = 200;
pub const EXPANDED_ANCHOR: u64 = 256 << 20;
/// So many zeros in place of a header end the archive.
pub const GAP: u64 = 1 << 20;
/// No sum of values up to this can overflow.
pub const VALUE: f64 = 1e100;

pub(crate) fn at_most(count: usize, limit: usize, what: &str) -> Result<(), Error> {
    if count > limit { Err(Error::TooLarge(format!("it has more than {limit} {what}"))) } else { Ok(()) }
}

/// Cheap enough to be called as the anchor grows.
pub(crate) fn check_counts(anchor: &Anchor) -> Result<(), Error> {
    at_most(anchor.metrics.len(), METRICS, "metrics")?;
    at_most(anchor.regions.len(), TREE_ENTRIES, "regions")?;
    at_most(anchor.cnodes.len(), TREE_ENTRIES, "call paths")?;
    at_most(anchor.system.len(), TREE_ENTRIES, "system nodes")?;
    at_most(anchor.groups.len(), GROUPS, "processes")?;
    at_most(anchor.locations.len(), LOCATIONS, "locations")?;
    at_most(anchor.metrics.len() * anchor.locations.len(), PAIRS, "metrics times locations")?;
    at_most(anchor.metrics.len() * anchor.cnodes.len(), PAIRS, "metrics times call paths")?;
    at_most(anchor.attributes.len(), EXTRAS, "attributes")?;
    at_most(anchor.topologies.len(), EXTRAS, "topologies")?;
    at_most(anchor.topologies.last().map_or(0, |last| last.dimensions.len()), EXTRAS, "dimensions in a topology")
}

/// One long name that is called everywhere would make a small file print, and allocate, without end.
pub(crate) fn check_names(anchor: &Anchor) -> Result<(), Error> {
    let (mut along_path, mut in_all) = (Vec::<usize>::with_capacity(anchor.cnodes.len()), 0);
    for cnode in &anchor.cnodes {
        let region = &anchor.regions[cnode.region];
        let length = region.name.len() + cnode.parent.map_or(0, |parent| along_path[parent]);
        at_most(length, PATH_TEXT, "bytes of names in one call path")?;
        along_path.push(length);
        in_all += region.name.len() + region.mangled_name.len() + region.file.len();
    }
    at_most(in_all, TREE_TEXT, "bytes of names in its call tree")
}
