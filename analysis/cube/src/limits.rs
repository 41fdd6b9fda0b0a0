//! The most that a file may hold. Real profiles stay well below these limits. A file that is made to exhaust the reader
//! is refused before it has cost much time or memory.

use crate::error::Error;

pub const METRICS: usize = 2_000;
/// The limit on the number of regions, on that of call paths, and on that of system nodes.
pub const TREE_ENTRIES: usize = 1_000_000;
pub const GROUPS: usize = 2_000_000;
pub const LOCATIONS: usize = 8_000_000;
/// The limit on the number of attributes, on that of topologies, and on the dimensions of one topology.
pub const EXTRAS: usize = 100_000;
/// The limit on metrics times locations, and on metrics times call paths. Callers keep a sum for each such pair.
pub const PAIRS: usize = 500_000_000;
/// How deeply XML elements may nest, which bounds the depth of each tree too.
pub const DEPTH: usize = 10_000;
/// The bytes of one name or other text, and of one XML tag.
pub const TEXT: usize = 1 << 20;
/// The bytes of all region names along one call path.
pub const PATH_TEXT: usize = 4 << 20;
/// The bytes of the names, symbols and file names of the regions, with a region counted once for each of its cnodes.
pub const TREE_TEXT: usize = 256 << 20;
/// The bytes of an archive member that is read whole: the anchor, or an extra member.
pub const MEMBER: u64 = 1 << 30;
/// The factor by which a compressed anchor may grow when it is unpacked. Real ones grow about twentyfold.
pub const EXPANSION: u64 = 200;
/// The bytes of a compressed anchor once it is unpacked.
pub const EXPANDED_ANCHOR: u64 = 256 << 20;
/// The reader steps over up to this many zero bytes between two members. More are taken for the end of the archive.
pub const GAP: u64 = 1 << 20;
/// The largest magnitude of a value. No sum of such values can overflow.
pub const VALUE: f64 = 1e100;

pub(crate) fn at_most(count: usize, limit: usize, what: &str) -> Result<(), Error> {
    if count > limit { Err(Error::TooLarge(format!("it has more than {limit} {what}"))) } else { Ok(()) }
}
