//! Attributes the time for which OpenMP workers have no team. It is not recorded, but is the master thread's time less
//! the worker's own.

use std::collections::BTreeMap;

use popmeter_metrics::Metric;

use super::profile::{MASTER, RankProfile};

/// Adds the idle time of the workers, which are the threads 1 to `workers`. All other time must be in `profile`.
///
/// Outside parallel regions, each worker is idle at whatever call path the master is in. In an outermost parallel
/// region, a worker is idle for as long as it took no part, which Scalasca calls limited parallelism.
pub fn add(workers: u32, profile: &mut RankProfile) {
    let parallel_regions = profile.tree.outermost_parallel_regions();
    // The nanoseconds by thread and path, with all that lies in a parallel region summed up at the outermost one.
    let mut times = BTreeMap::<_, u64>::new();
    for time in profile.values.iter().filter(|value| value.metric.is_within(Metric::Time)) {
        let path = parallel_regions[time.path as usize].unwrap_or(time.path);
        *times.entry((time.thread, path)).or_default() += time.value;
    }
    for (&(_, path), &master_nanos) in times.iter().take_while(|&(&(thread, _), _)| thread == MASTER) {
        let is_parallel = parallel_regions[path as usize].is_some();
        let metric = if is_parallel { Metric::OmpLimitedParallelism } else { Metric::OmpIdleThreads };
        for worker in 1..=workers {
            let worker_nanos = times.get(&(worker, path)).copied().unwrap_or(0);
            profile.add(metric, path, worker, master_nanos.saturating_sub(worker_nanos));
        }
    }
}
