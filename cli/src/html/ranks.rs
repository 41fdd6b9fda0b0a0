//! Each rank's time in each class, over the call paths and threads that the report covers.

use std::collections::BTreeMap;

use popmeter_cube::Location;
use popmeter_pop::convention::{HELPER_THREAD, OTHER_RUNTIME_METRICS, io};
use popmeter_pop::{Error, Profile};
use serde::Serialize;

/// The keys are those of a report's `time`.
const CLASSES: [(&str, &[&str]); 7] = [
    ("useful", &["comp"]),
    ("mpi", &["mpi"]),
    ("openmp", &["omp_time"]),
    ("idle", &["omp_idle_threads"]),
    ("io", &[io::TIME]),
    ("other_runtimes", &OTHER_RUNTIME_METRICS),
    ("overhead", &["overhead"]),
];

#[derive(Serialize)]
pub struct Ranks {
    /// In order.
    numbers: Vec<u32>,
    threads: Vec<usize>,
    /// By class and rank, summed over its threads.
    seconds: BTreeMap<&'static str, Vec<f64>>,
}

/// `counts` says for each cnode whether the report covers it.
pub fn ranks(profile: &Profile, counts: &[bool]) -> Result<Ranks, Error> {
    let anchor = profile.anchor();
    let is_covered = |thread: &Location| {
        (thread.kind.trim(), anchor.groups[thread.group].kind.trim()) == ("thread", "process")
            && !thread.name.starts_with(HELPER_THREAD)
    };
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for (column, thread) in anchor.locations.iter().enumerate().filter(|(_, thread)| is_covered(thread)) {
        threads.entry((anchor.groups[thread.group].rank, thread.group)).or_default().push(column);
    }
    let mut seconds = BTreeMap::new();
    for (class, metrics) in CLASSES {
        let mut sums = vec![0.0; anchor.locations.len()];
        for metric in metrics.iter().filter_map(|name| anchor.metric(name)) {
            profile.rows(metric, |cnode, row| {
                if counts[cnode] {
                    sums.iter_mut().zip(row.reals()).for_each(|(sum, value)| *sum += value);
                }
            })?;
        }
        if sums.iter().any(|&sum| sum > 0.0) {
            let of_rank = |columns: &Vec<usize>| columns.iter().map(|&column| sums[column]).sum::<f64>();
            seconds.insert(class, threads.values().map(of_rank).collect());
        }
    }
    let numbers = threads.keys().map(|&(rank, _)| rank).collect();
    Ok(Ranks { numbers, threads: threads.values().map(Vec::len).collect(), seconds })
}
