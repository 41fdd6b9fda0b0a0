//! Each rank's time in each time class, for the overview's bars. It covers the same call paths and threads as the
//! report.

use std::collections::BTreeMap;

use popmeter_cube::Location;
use popmeter_metrics::{LocationKind, TimeClass};
use popmeter_pop::{Error, Profile, location_kind};
use serde::Serialize;

#[derive(Serialize)]
pub struct TimeByRank {
    /// The ranks, in ascending order. The other lists follow this one.
    numbers: Vec<u32>,
    /// How many threads each rank has.
    threads: Vec<usize>,
    /// By the key of a time class, each rank's seconds summed over its threads. A class without any time is left out.
    seconds: BTreeMap<&'static str, Vec<f64>>,
}

/// Sums the time classes by rank. `counts` says for each cnode whether the report covers it.
pub fn ranks(profile: &Profile, counts: &[bool]) -> Result<TimeByRank, Error> {
    let anchor = profile.anchor();
    let is_covered =
        |location: &Location| location_kind(anchor, location).is_some_and(LocationKind::counts_in_efficiencies);
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for (column, thread) in anchor.locations.iter().enumerate().filter(|(_, thread)| is_covered(thread)) {
        threads.entry((anchor.groups[thread.group].rank, thread.group)).or_default().push(column);
    }
    let mut seconds = BTreeMap::new();
    for (class, _) in TimeClass::reported() {
        let mut sums = vec![0.0; anchor.locations.len()];
        for metric in class.metrics().iter().filter_map(|metric| anchor.metric(metric.name())) {
            profile.rows(metric, |cnode, row| {
                if counts[cnode] {
                    for (sum, value) in sums.iter_mut().zip(row.reals()) {
                        *sum += value;
                    }
                }
            })?;
        }
        if sums.iter().any(|&sum| sum > 0.0) {
            let of_rank = |columns: &Vec<usize>| columns.iter().map(|&column| sums[column]).sum::<f64>();
            seconds.insert(class.key(), threads.values().map(of_rank).collect());
        }
    }
    let numbers = threads.keys().map(|&(rank, _)| rank).collect();
    Ok(TimeByRank { numbers, threads: threads.values().map(Vec::len).collect(), seconds })
}
