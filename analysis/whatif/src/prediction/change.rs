//! The changes to a run whose effect can be predicted.

use popmeter_cube::Anchor;
use popmeter_pop::subtrees;

/// Some call paths of a profile. Both lists have an entry for each cnode.
#[derive(Clone, Debug)]
pub struct PathSet {
    /// The paths themselves. An MPI call gets faster only if it is one of these.
    pub(super) named: Vec<bool>,
    /// Those, and all that they call.
    pub(super) inside: Vec<bool>,
}

impl PathSet {
    pub fn with_callees(anchor: &Anchor, named: Vec<bool>) -> Self {
        Self { inside: subtrees(anchor, |cnode| named[cnode]), named }
    }

    /// These paths alone, none of which may be an MPI call.
    pub(super) fn only(inside: Vec<bool>) -> Self {
        Self { named: vec![false; inside.len()], inside }
    }
}

/// Among whom work is spread evenly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peers {
    /// The ranks. The threads of each keep their shares.
    Ranks,
    /// The threads of each rank, inside parallel regions.
    Threads,
    Both,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// Takes this share off the time of the paths. A negative share adds time.
    Faster(PathSet, f64),
    /// The paths take no time, and their MPI calls and OpenMP barriers wait for nothing.
    Remove(PathSet),
    Balance(PathSet, Peers),
    /// Takes this share off the time of all file calls.
    FasterFiles(f64),
    /// Adds so many seconds to the network's latency, or takes them off.
    AddLatency(f64),
    /// Sets the latency in seconds, or the bandwidth in bytes per second.
    SetLatency(f64),
    SetBandwidth(f64),
}

impl Change {
    pub(super) fn is_of_code(&self) -> bool {
        matches!(self, Self::Faster(..) | Self::Remove(_) | Self::Balance(..))
    }

    pub(super) fn is_of_network(&self) -> bool {
        matches!(self, Self::AddLatency(_) | Self::SetLatency(_) | Self::SetBandwidth(_))
    }
}
