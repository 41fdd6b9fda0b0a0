//! The time that workers have no team. It is not recorded: it is what the master's time leaves over.

use std::collections::BTreeMap;

use crate::metrics;
use crate::placement::Placed;

/// Outside parallel regions, each worker is idle wherever the master is. In an outermost region, it is idle for as long
/// as it took no part. Workers are threads 1 to `workers`.
pub fn add(placed: &mut Placed, workers: u32) {
    let (regions, time) = (placed.tree.outermost_regions(), metrics::named("time"));
    let mut spent = BTreeMap::new();
    for entry in placed.entries.iter().filter(|entry| metrics::fed_by(entry.metric).contains(&time)) {
        *spent.entry((entry.thread, regions[entry.path as usize].unwrap_or(entry.path))).or_insert(0u64) += entry.value;
    }
    for (&(_, path), &of_master) in spent.range(..(1, 0)) {
        let metric = metrics::named(if regions[path as usize].is_some() {
            "omp_limited_parallelism"
        } else {
            "omp_idle_threads"
        });
        for worker in 1..=workers {
            placed.add(
                metric,
                path,
                worker,
                of_master.saturating_sub(spent.get(&(worker, path)).copied().unwrap_or(0)),
            );
        }
    }
}
