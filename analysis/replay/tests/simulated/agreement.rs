//! The parallel replay against the sequential reference, on random runs.

use popmeter_eventlog::Full;
use popmeter_metrics::IdealNetwork;
use popmeter_replay::{Doubts, Findings, Measure, Tuning};
use proptest::prelude::*;

use crate::harness::{Options, run};
use crate::random::Run;
use crate::reference::{Reference, Values};

fn values(findings: &[Findings]) -> Values {
    let of_rank = |(rank, own): (usize, &Findings)| {
        own.values
            .iter()
            .map(move |value| ((rank, value.measure, value.activity), value.value as f64))
            .collect::<Vec<_>>()
    };
    findings.iter().enumerate().flat_map(of_rank).collect()
}

fn options(seed: u64, stretch: usize) -> Options {
    Options { seed, tuning: Tuning { stretch, ..Tuning::default() }, ..Options::default() }
}

fn assert_agreement(size: usize, actions: usize, stretch: usize, seed: u64) {
    let program = Run::new(size, actions, seed);
    let (reference, findings) = (Reference::new(&program), run(program.ranks(), options(seed, stretch)));
    let (summary, mut found) = (&findings[0].summary, values(&findings));
    assert_eq!((summary.doubts, &summary.cut, &summary.no_path), (Doubts::default(), &None, &None));
    assert_eq!(summary.ideal, [reference.ideal[0], reference.ideal[1], reference.ideal[0]]);
    assert!([summary.most_outside_mpi, summary.ideal[1], summary.ideal[0], summary.span].is_sorted());
    found.retain(|(_, measure, _), _| !matches!(measure, Measure::Work | Measure::Ideal(IdealNetwork::OutsideRegions)));
    for key in found.keys().chain(reference.values.keys()) {
        let [found, expected] = [&found, &reference.values].map(|values| values.get(key).copied().unwrap_or(0.0));
        // Costs are fractions, which the replay rounds.
        assert!((found - expected).abs() < 0.501, "{key:?} is {found}, not {expected}");
    }
    let on_path = found.iter().filter(|((_, measure, _), _)| *measure == Measure::CriticalPath);
    assert_eq!(on_path.map(|(_, nanos)| nanos).sum::<f64>(), summary.span as f64);
}

#[test]
fn meetings_of_a_hundred_ranks_take_their_trees() {
    [5, 4096].into_iter().for_each(|stretch| assert_agreement(100, 60, stretch, 1));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_run_gives_what_the_definitions_give(size in 2..7usize, actions in 0..120usize, stretch in prop_oneof![1..40usize, Just(4096)], seed: u64) {
        assert_agreement(size, actions, stretch, seed);
    }

    #[test]
    fn a_log_that_stops_gives_the_waits_before_that_and_no_others(size in 2..5usize, share in 0.05..0.95, seed: u64) {
        let program = Run::new(size, 80, seed);
        let (mut ranks, cut) = (program.ranks(), (program.ends[0] as f64 * share) as u64);
        ranks[0].log.stopped = Some((cut, Full::Budget));
        let (part, whole) = (run(ranks, options(seed, 20)), Reference::new(&program));
        let summary = &part[0].summary;
        prop_assert_eq!((summary.covered, summary.doubts), (cut - 1, Doubts::default()));
        prop_assert!(summary.cut.as_ref().unwrap().contains("the log of rank 0 stopped"));
        prop_assert!([summary.most_outside_mpi, summary.ideal[1], summary.ideal[0], summary.covered].is_sorted());
        let waits = values(&part).into_iter().filter(|((_, measure, _), _)| *measure == Measure::Waits);
        prop_assert_eq!(waits.map(|(_, count)| count).sum::<f64>(), whole.waits_in_calls_left_before(cut) as f64);
    }
}
