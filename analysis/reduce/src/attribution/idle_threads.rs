//! Attributes the time for which OpenMP workers have no team, and the threads of a pool no work. It is not recorded, but
//! is the master thread's time less the other thread's own.

use std::collections::BTreeMap;
use std::ops::Range;

use popmeter_metrics::Metric;
use popmeter_pop::convention::{MEASUREMENT_OFF, START_UP};

use super::profile::{MASTER, RankProfile};
use super::split::take_from_rest;
use crate::paths::tree::PathId;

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

/// Adds the idle time of the `threads` of a pool. It goes to the master's call paths, and least to those in which the pool
/// was found to work.
pub fn add_for_pool(threads: Range<u32>, profile: &mut RankProfile) {
    if threads.is_empty() {
        return;
    }
    let (mut of_master, mut of_thread) = (BTreeMap::<PathId, u64>::new(), BTreeMap::<u32, u64>::new());
    for time in profile.values.iter().filter(|value| value.metric.is_within(Metric::Time)) {
        *of_thread.entry(time.thread).or_default() += time.value;
        if time.thread == MASTER {
            *of_master.entry(time.path).or_default() += time.value;
        }
    }
    let (outside, in_window): (Vec<_>, Vec<_>) = of_master
        .into_iter()
        .partition(|&(path, _)| profile.tree.names(path).iter().any(|name| [START_UP, MEASUREMENT_OFF].contains(name)));
    let with_work = |&(path, nanos): &(PathId, u64)| (nanos, profile.work_of_pool.get(&path).copied().unwrap_or(0));
    let times = Vec::from_iter(in_window.iter().map(with_work));
    let window: u64 = times.iter().map(|&(nanos, _)| nanos).sum();
    for thread in threads {
        let idle = take_from_rest(window.saturating_sub(of_thread.get(&thread).copied().unwrap_or(0)), &times);
        for (path, nanos) in in_window.iter().map(|&(path, _)| path).zip(idle).chain(outside.iter().copied()) {
            profile.add(Metric::OmpIdleThreads, path, thread, nanos);
        }
    }
}
