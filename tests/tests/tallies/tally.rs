//! Counts by rank, call and metric: as a program states them, and as a profile has them.

use std::collections::BTreeMap;

use popmeter_tests::{Case, Profile};

pub type Tally = BTreeMap<(u32, String, String), i64>;

/// Reads `NAME.<rank>`, whose lines are "function call metric value".
pub fn stated(case: &Case, name: &str, ranks: u32) -> Tally {
    let mut tally = Tally::new();
    for rank in 0..ranks {
        for line in std::fs::read_to_string(case.path(&format!("{name}.{rank}"))).unwrap().lines() {
            let [_, call, metric, value] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line:?}") };
            *tally.entry((rank, call.into(), metric.into())).or_default() += value.parse::<i64>().unwrap();
        }
    }
    tally.retain(|_, value| *value != 0);
    tally
}

/// The counts of MPI calls, and the visits of three OpenMP constructs.
pub fn measured(profile: &Profile) -> Tally {
    let anchor = &profile.anchor;
    // What the replay counts is a part of other counts, and depends on timing.
    let is_part = |metric: usize| {
        ["mpi_cl", "mpi_sl", "mpi_rma_pairsync_unneeded"]
            .iter()
            .any(|part| anchor.metrics[metric].name.starts_with(part))
    };
    let mut tally = Tally::new();
    for &(metric, cnode) in profile.rows.keys() {
        let (definition, name) = (&anchor.metrics[metric], &*anchor.region_of(cnode).name);
        let call = match name.strip_prefix("!$omp ").and_then(|rest| rest.split(" @").next()) {
            Some(construct @ ("parallel" | "critical" | "task")) if definition.name == "visits" => construct,
            _ if name.starts_with("MPI") => name,
            _ => continue,
        };
        if definition.unit == "sec" || definition.name.starts_with("popmeter_") || is_part(metric) {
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

/// Programs do not state the calls that start and end MPI.
pub fn without_life_cycle(mut tally: Tally) -> Tally {
    tally.retain(|(_, call, _), _| !call.starts_with("MPI_Init") && call != "MPI_Finalize");
    tally
}

pub fn mpi_visits(mut tally: Tally) -> Tally {
    tally.retain(|(_, call, metric), _| call.starts_with("MPI") && metric == "visits");
    tally
}

#[track_caller]
pub fn assert_same(actual: &Tally, expected: &Tally) {
    let keys = expected.keys().chain(actual.keys().filter(|key| !expected.contains_key(key)));
    let differences: Vec<_> = keys
        .filter(|key| actual.get(key) != expected.get(key))
        .map(|key| format!("{key:?}: expected {:?}, got {:?}", expected.get(key), actual.get(key)))
        .collect();
    assert!(!expected.is_empty() && differences.is_empty(), "{differences:#?}");
}
