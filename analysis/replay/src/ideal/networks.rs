//! How the ideal networks differ. The replay treats them alike in all other ways.

use popmeter_metrics::IdealNetwork;

/// Whether a synchronous or large send waits for its receive to be posted.
#[inline]
pub fn has_rendezvous(network: IdealNetwork) -> bool {
    match network {
        IdealNetwork::Rendezvous | IdealNetwork::OutsideRegions => true,
        IdealNetwork::Eager => false,
    }
}

/// Whether an MPI call of the master is re-timed. If not, it keeps its measured length and waits for nothing.
#[inline]
pub fn retimes_call(network: IdealNetwork, in_parallel_region: bool) -> bool {
    match network {
        IdealNetwork::Rendezvous | IdealNetwork::Eager => true,
        IdealNetwork::OutsideRegions => !in_parallel_region,
    }
}
