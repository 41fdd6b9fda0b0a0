//! Reads counts by rank, call and metric, both from the tally that a program has written and from a profile.

use std::collections::BTreeMap;

use popmeter_tests::{Case, CheckedProfile};

/// Nonzero counts by rank, name of the call and name of the metric.
pub type CallTally = BTreeMap<(u32, String, String), i64>;

/// Reads the files `NAME.<rank>`, whose lines are "function call metric value".
pub fn stated(case: &Case, name: &str, ranks: u32) -> CallTally {
    let mut tally = CallTally::new();
    for rank in 0..ranks {
        for line in std::fs::read_to_string(case.path(&format!("{name}.{rank}"))).unwrap().lines() {
            let [_, call, metric, value] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line:?}") };
            *tally.entry((rank, call.into(), metric.into())).or_default() += value.parse::<i64>().unwrap();
        }
    }
    tally.retain(|_, value| *value != 0);
    tally
}

/// Tells whether a metric counts instances of a wait state, such as the receives that had a late sender. Such a count
/// is a part of its parent metric's, and depends on timing, so no program can state it.
pub fn is_counted_by_replay(profile: &CheckedProfile, metric: usize) -> bool {
    let name = &profile.anchor.metrics[metric].name;
    ["mpi_cl", "mpi_sl", "mpi_rma_pairsync_unneeded"].iter().any(|start| name.starts_with(start))
}

/// Tells whether the programs state a count. They state no hardware counts. Of popmeter's own metrics, they state only the sizes of messages.
pub fn is_stated(metric: &str) -> bool {
    if metric.starts_with("PAPI_") {
        return false;
    }
    !metric.starts_with("popmeter_") || metric.starts_with("popmeter_messages")
}

/// Returns a profile's counts of MPI calls, and its visits of OpenMP's parallel, critical and task constructs.
pub fn measured(profile: &CheckedProfile) -> CallTally {
    let anchor = &profile.anchor;
    let is_part = |metric| is_counted_by_replay(profile, metric);
    let mut tally = CallTally::new();
    for &(metric, cnode) in profile.rows.keys() {
        let (definition, name) = (&anchor.metrics[metric], &*anchor.region_of(cnode).name);
        let call = match name.strip_prefix("!$omp ").and_then(|rest| rest.split(" @").next()) {
            Some(construct @ ("parallel" | "critical" | "task")) if definition.name == "visits" => construct,
            _ if name.starts_with("MPI") => name,
            _ => continue,
        };
        if definition.unit == "sec" || !is_stated(&definition.name) || is_part(metric) {
            continue;
        }
        for (location, value) in anchor.locations.iter().zip(profile.without(metric, cnode, |child| !is_part(child))) {
            let key = (anchor.groups[location.group].rank, call.into(), definition.name.clone());
            *tally.entry(key).or_default() += value as i64;
        }
    }
    tally.retain(|_, value| *value != 0);
    tally
}

/// Leaves out the calls that start and end MPI, which the programs do not state.
pub fn without_life_cycle(mut tally: CallTally) -> CallTally {
    tally.retain(|(_, call, _), _| !call.starts_with("MPI_Init") && call != "MPI_Finalize");
    tally
}

/// Keeps only the visits of MPI calls.
pub fn mpi_visits(mut tally: CallTally) -> CallTally {
    tally.retain(|(_, call, metric), _| call.starts_with("MPI") && metric == "visits");
    tally
}

#[track_caller]
pub fn assert_same(actual: &CallTally, expected: &CallTally) {
    let keys = expected.keys().chain(actual.keys().filter(|key| !expected.contains_key(key)));
    let differences: Vec<_> = keys
        .filter(|key| actual.get(key) != expected.get(key))
        .map(|key| format!("{key:?}: expected {:?}, got {:?}", expected.get(key), actual.get(key)))
        .collect();
    assert!(!expected.is_empty() && differences.is_empty(), "{differences:#?}");
}
