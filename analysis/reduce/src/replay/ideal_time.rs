//! The part of the master thread's time that is the same on an ideal network. The replay computes only the other part,
//! which is what remains of the MPI calls that communicate.

use popmeter_metrics::{IdealNetwork, Metric};

use crate::attribution::profile::{AttributedValue, MASTER, RankProfile};

/// Adds to the metric of each ideal network the recorded time that keeps its length there.
pub fn add_unchanged_time(profile: &mut RankProfile) {
    let parallel_regions = profile.tree.outermost_parallel_regions();
    for index in 0..profile.values.len() {
        let AttributedValue { metric, path, thread, value } = profile.values[index];
        if thread != MASTER || !metric.is_within(Metric::Time) {
            continue;
        }
        let is_mpi_file_call = metric.is_within(Metric::MpiIo) || metric.is_within(Metric::MpiFileManagement);
        let depends_on_network = metric.is_within(Metric::Mpi) && !is_mpi_file_call;
        for network in IdealNetwork::ALL {
            let is_retimed = match network {
                IdealNetwork::Rendezvous | IdealNetwork::Eager => depends_on_network,
                IdealNetwork::OutsideRegions => depends_on_network && parallel_regions[path as usize].is_none(),
            };
            if !is_retimed {
                profile.add(network.metric(), path, MASTER, value);
            }
        }
    }
}
