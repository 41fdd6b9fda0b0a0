//! Gives the replay the measured time of each MPI call path, which it needs if it can only estimate the shares of that.

use popmeter_metrics::{Count, Paradigm};
use popmeter_recording::Recording;
use popmeter_replay::{CallTime, stable_hash};

use crate::paths::resolver::PathResolver;
use crate::paths::tree::NamedCallTree;

/// This adds the calls' paths to `tree`, if they are not there yet.
pub fn of(recording: &Recording, resolver: &PathResolver<'_>, tree: &mut NamedCallTree) -> Vec<CallTime> {
    let mut calls = Vec::new();
    for (thread, location) in recording.threads.iter().zip(0..) {
        for call in thread.calls.iter().filter(|call| call.nanos > 0) {
            let operation = resolver.nodes.operation(call.node);
            if let Some(operation) = operation.filter(|operation| operation.class.paradigm() == Paradigm::Mpi) {
                let function = stable_hash(operation.name.bytes().map(u64::from));
                let time = CallTime {
                    node: call.node,
                    location,
                    nanos: call.nanos,
                    calls: call.counts[Count::Visits as usize].saturating_sub(call.counts[Count::EmptyPolls as usize]),
                    function,
                    is_in_parallel_region: false,
                };
                calls.push((resolver.call(call.node, tree), time));
            }
        }
    }
    let regions = tree.outermost_parallel_regions();
    calls
        .into_iter()
        .map(|(path, time)| CallTime { is_in_parallel_region: regions[path as usize].is_some(), ..time })
        .collect()
}
