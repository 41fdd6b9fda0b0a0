//! Compares the profile with the tally of programs that make every kind of MPI call. Unlike the other tests in this
//! folder, these also compare the function from which each call is made.

use std::collections::BTreeMap;

use popmeter_tests::{Case, CheckedProfile, MpiFamily};

use super::tally;

/// Counts by rank and by the text "function call metric".
type CallerTally = BTreeMap<(usize, String), i64>;

/// Reads the tally that the program's three ranks have written.
fn expected(case: &Case) -> CallerTally {
    let mut counts = CallerTally::new();
    for rank in 0..3 {
        for line in std::fs::read_to_string(case.path(&format!("expected.{rank}"))).unwrap().lines() {
            let (key, value) = line.rsplit_once(' ').unwrap();
            *counts.entry((rank, key.to_owned())).or_default() += value.parse::<i64>().unwrap();
        }
    }
    counts.retain(|_, value| *value != 0);
    counts
}

/// Returns the same counts as the profile has them.
fn measured(profile: &CheckedProfile) -> CallerTally {
    let mut counts = CallerTally::new();
    for &(metric, cnode) in profile.rows.keys() {
        let (definition, path) = (&profile.anchor.metrics[metric], &profile.paths[cnode]);
        let is_stated =
            tally::is_stated(&definition.name) && !path.contains("MPI_Init") && !path.contains("MPI_Finalize");
        let is_part = |metric| tally::is_counted_by_replay(profile, metric);
        if definition.unit != "sec" && is_stated && !is_part(metric) {
            let names: Vec<_> = path.rsplit('/').collect();
            for (rank, value) in profile
                .without(metric, cnode, |child| !is_part(child))
                .into_iter()
                .enumerate()
                .filter(|&(_, value)| value != 0.0)
            {
                *counts.entry((rank, format!("{} {} {}", names[1], names[0], definition.name))).or_default() +=
                    value as i64;
            }
        }
    }
    counts
}

/// Runs a program on both MPI families, with and without `MPI_THREAD_MULTIPLE`, and on MPICH also with the large-count
/// calls.
fn check(source: &str) {
    let variants: [(MpiFamily, &[&str], &[&str]); 4] = [
        (MpiFamily::OpenMpi, &[], &[]),
        (MpiFamily::OpenMpi, &[], &["multiple"]),
        (MpiFamily::Mpich, &[], &[]),
        (MpiFamily::Mpich, &["-DLARGE"], &["multiple"]),
    ];
    for (mpi, flags, arguments) in variants {
        let case = Case::new(mpi);
        let profile = case
            .build(source, flags)
            .measured(3, &["--check-paths", "on", "--io", "off", "./app"])
            .args(arguments)
            .profile();
        let (expected, measured) = (expected(&case), measured(&profile));
        let differs = |key: &&(usize, String)| expected.get(key) != measured.get(key);
        let show = |key| format!("{key:?}: expected {:?}, measured {:?}", expected.get(key), measured.get(key));
        let differences: Vec<_> = expected.keys().chain(measured.keys()).filter(differs).map(show).collect();
        assert!(expected.len() > 100 && differences.is_empty(), "{differences:#?}");
        assert!(profile.has_note(": 0 differed"));
        profile.assert_all_matched();
    }
}

#[test]
fn point_to_point() {
    check("mpi/point_to_point.c");
}

#[test]
fn messages_at_the_bounds_of_each_class_of_sizes() {
    check("mpi/sizes.c");
}

#[test]
fn collectives() {
    check("mpi/collectives.c");
}

#[test]
fn windows_and_files() {
    check("mpi/windows_and_files.c");
}

/// In a polling loop popmeter's own cost matters most, so the report gives the rate of calls and an estimate of the
/// overhead.
#[test]
fn a_million_polls_are_counted_and_their_rate_is_reported() {
    let case = Case::new(MpiFamily::OpenMpi);
    let profile = case.build("robustness/transparency.c", &["-lm"]).measured(1, &["./app", "polls"]).profile();
    assert_eq!(profile.at("popmeter_empty_polls", "main/polls/MPI_Iprobe"), [1e6]);
    assert!(profile.has_note("1,000,000 polls found nothing"));
    let rate = profile.number("/measurement/calls") / profile.number("/runtime");
    assert_eq!(profile.number("/measurement/calls_per_second").round(), rate.round());
    assert!(profile.number("/measurement/estimated_overhead") > 0.0);
}
