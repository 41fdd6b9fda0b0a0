//! What a prediction assumes, as far as that concerns its changes and its run.

use popmeter_pop::convention::MEASUREMENT_OFF;
use popmeter_pop::units::{count, percent, scaled, seconds};
use popmeter_trace::WindowRole;

use super::change::Change;
use crate::graph::TracedRun;

pub fn of(run: &TracedRun<'_>, changes: &[Change]) -> Vec<String> {
    let mut all = Vec::new();
    if run.is_sampled() {
        let counted = run.windows.iter().map(|window| &window.description).filter(|it| it.role != WindowRole::LongWait);
        let covered = counted.clone().map(|window| (window.counted.end - window.counted.start) as f64).sum::<f64>();
        all.push(format!(
            "The trace has {} of the run in {}. The error includes how those differ.",
            percent(covered / run.description.runtime as f64),
            count(counted.count() as u64, "window")
        ));
    }
    if changes.iter().any(Change::is_of_code) {
        all.push(
            "A function has the same share of the time between two calls in all iterations of like length, and all other code keeps its \
             speed. Ranks that share a memory system or a core may not."
                .into(),
        );
    }
    if changes.iter().any(|change| matches!(change, Change::Balance(..))) {
        all.push("Balancing evens out the totals of the run. An imbalance that moves from one rank or thread to another stays.".into());
    }
    if changes.iter().any(|change| matches!(change, Change::FasterFiles(_))) {
        all.push("All time in file calls gets shorter, including any waiting inside collective MPI-IO.".into());
    }
    if changes.iter().any(Change::is_of_network) {
        let network = &run.network;
        all.push(format!(
            "The change concerns all messages between {}. By those that were waited for, the latency is now {} and the \
             bandwidth {}. Messages do not compete for the network.",
            if network.between_hosts { "hosts" } else { "ranks" },
            network.latency.map_or("unknown".into(), seconds),
            network.bandwidth.map_or("unknown".into(), |bandwidth| scaled(bandwidth, "B/s")),
        ));
    }
    if changes
        .iter()
        .any(|change| matches!(*change, Change::AddLatency(added) if -added * 1e9 > run.network.latency_nanos()))
    {
        all.push("The latency cannot fall by that much, and so falls to 0.".into());
    }
    if run.anchor.regions.iter().any(|region| region.name == MEASUREMENT_OFF) {
        all.push("The times include those in which the program had the measurement stopped.".into());
    }
    all
}
