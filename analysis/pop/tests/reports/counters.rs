//! The figures from hardware counters, on generated counts.

use popmeter_metrics::{LocationKind, Metric};
use popmeter_pop::convention::counter;

use crate::assert_same;
use crate::generated::GeneratedProfile;

/// Adds the counts of events at a call path, and marks their metrics as events as popmeter does.
pub fn with_events(mut run: GeneratedProfile, path: &str, events: &[(&str, &[f64])]) -> GeneratedProfile {
    for &(name, counts) in events {
        let metric = run.metric(name);
        run.anchor.metrics[metric].description = format!("{}{name}", counter::DESCRIPTION);
        run = run.add(path, name, counts);
    }
    run
}

fn two_ranks() -> GeneratedProfile {
    let events: [(_, &[_]); 2] = [(counter::INSTRUCTIONS, &[9e9, 3e9]), (counter::CYCLES, &[6e9, 2e9])];
    with_events(GeneratedProfile::own(&[1, 1]).computing("main", &[3.0, 1.0]), "main", &events)
}

#[test]
fn rates_and_shares_are_ratios_of_sums() {
    let [scalar, by_2, by_4, by_8, by_16] = counter::ARITHMETIC.map(|(name, _)| name);
    let events: [(_, &[_]); 8] = [
        (counter::STALLS, &[3e9, 1e9]),
        (counter::MEMORY_STALLS, &[2e9, 0.0]),
        (counter::CACHE_MISSES, &[1e6, 0.0]),
        (scalar, &[1e9, 0.0]),
        (by_2, &[0.0, 0.0]),
        (by_4, &[1e9, 1e9]),
        (by_8, &[1e9, 0.0]),
        (by_16, &[0.0, 0.0]),
    ];
    let report = with_events(two_ranks(), "main", &events).report();
    let c = report.counters.unwrap();
    assert_same([report.ipc, c.frequency, c.stall_share, c.memory_stall_share], [1.5, 2e9, 0.5, 0.25]);
    assert_same([c.flops_per_second, c.memory_bytes_per_second], [17e9 / 4.0, 16e6]);
    assert_same([c.instruction_balance, c.vector_share, c.arithmetic_share], [2.0 / 3.0, 0.75, 1.0 / 3.0]);
}

#[test]
fn what_was_not_counted_is_missing() {
    let c = two_ranks().report().counters.unwrap();
    assert_eq!([c.stall_share, c.flops_per_second, c.vector_share, c.memory_bytes_per_second, c.estimated], [None; 5]);
    let report = GeneratedProfile::own(&[1]).computing("main", &[1.0]).report();
    assert_eq!((report.counters, report.ipc), (None, None));
}

#[test]
fn partial_counts_give_rates_for_their_own_time_and_no_balance() {
    let run = two_ranks().add("main", Metric::CountedTime.name(), &[1.0, 1.0]).add(
        "main",
        Metric::EstimatedTime.name(),
        &[1.0, 0.0],
    );
    let report = run.report();
    let c = report.counters.unwrap();
    assert_same([c.coverage, c.estimated, c.frequency], [0.5, 0.25, 4e9]);
    assert_eq!(c.instruction_balance, None);
    assert!(report.notes.iter().any(|note| note.starts_with("Counts cover only 50.0% of the useful time.")));
}

#[test]
fn helpers_do_not_count() {
    let mut run = two_ranks();
    run.anchor.locations[1].name = LocationKind::Helper.location_name(1);
    assert_eq!(run.report().counters.unwrap().events[counter::INSTRUCTIONS], 9_000_000_000);
}
