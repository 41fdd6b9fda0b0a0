//! Compares the parallel replay with the sequential reference, on random runs and with chunks of many sizes.

use popmeter_metrics::IdealNetwork;
use popmeter_replay::{Findings, Measure, QualityCounts, ReplaySummary, Tuning};
use proptest::prelude::*;

use crate::harness::{ReplayOptions, run};
use crate::random::RandomRun;
use crate::reference::{Reference, ValueTable};

fn values(findings: &[Findings]) -> ValueTable {
    let of_rank = |(rank, own): (usize, &Findings)| {
        own.values
            .iter()
            .map(move |value| ((rank, value.measure, value.activity), value.value as f64))
            .collect::<Vec<_>>()
    };
    findings.iter().enumerate().flat_map(of_rank).collect()
}

/// The values of [`Tuning::hosted_ranks`] for the two ways of doing message-driven work: on each rank, and on a host.
pub const BOTH_WAYS: [u32; 2] = [0, u32::MAX];

/// An ideal network cannot shorten computation, and rendezvous sends and the real network can only add time.
fn runtimes_are_in_order(summary: &ReplaySummary, real: u64) -> bool {
    [summary.most_outside_mpi, summary.ideal[IdealNetwork::Eager], summary.ideal[IdealNetwork::Rendezvous], real]
        .is_sorted()
}

fn assert_agreement(size: usize, actions: usize, chunk_steps: usize, seed: u64) {
    let program = RandomRun::new(size, actions, seed);
    let reference = Reference::new(&program);
    for hosted_ranks in BOTH_WAYS {
        let tuning = Tuning { chunk_steps, hosted_ranks, ..Tuning::default() };
        assert_same(&run(program.ranks(), ReplayOptions { seed, tuning, ..ReplayOptions::default() }), &reference);
    }
}

fn assert_same(findings: &[Findings], reference: &Reference) {
    let summary = &findings[0].summary;
    let mut found = values(findings);
    assert_eq!((summary.quality, &summary.sample, &summary.no_path), (QualityCounts::default(), &None, &None));
    assert_eq!(summary.ideal, reference.ideal);
    assert!(runtimes_are_in_order(summary, summary.span));
    // The reference does not compute work.
    found.retain(|(_, measure, _), _| *measure != Measure::Work);
    for key in found.keys().chain(reference.values.keys()) {
        let [found, expected] = [&found, &reference.values].map(|values| values.get(key).copied().unwrap_or(0.0));
        // Costs are fractions, which the replay rounds.
        assert!((found - expected).abs() < 0.501, "{key:?} is {found}, not {expected}");
    }
    let on_path = found.iter().filter(|((_, measure, _), _)| *measure == Measure::CriticalPath);
    assert_eq!(on_path.map(|(_, nanos)| nanos).sum::<f64>(), summary.span as f64);
}

#[test]
fn collectives_of_a_hundred_ranks_pass_ideal_times_through_trees() {
    for chunk_steps in [5, 4096] {
        assert_agreement(100, 60, chunk_steps, 1);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_run_gives_what_the_definitions_give(
        size in 2..7usize,
        actions in 0..120usize,
        chunk_steps in prop_oneof![1..40usize, Just(4096)],
        seed: u64,
    ) {
        assert_agreement(size, actions, chunk_steps, seed);
    }
}
