//! Tests of the hybrid models, on jobs whose efficiencies can be worked out by hand.

use proptest::prelude::*;

use super::examples::{ExampleJob, ExampleRank};
use super::ideal_runtime::IdealRuntime;
use crate::numeric::max;

/// A rank whose master spends `serial` seconds computing alone and `in_regions` in parallel regions.
fn rank(serial: f64, in_regions: f64, useful_in_regions: &[f64], longest: f64) -> ExampleRank {
    let mut useful = useful_in_regions.to_vec();
    useful[0] += serial;
    ExampleRank {
        useful,
        useful_in_regions: useful_in_regions.into(),
        in_regions,
        outside_mpi: serial + in_regions,
        longest: Some(longest),
    }
}

fn ideal(runtime: f64) -> IdealRuntime {
    IdealRuntime { replay: Some(runtime), outside_regions: Some(runtime), ..IdealRuntime::default() }
}

/// Asserts that the values are equal but for floating-point rounding.
#[track_caller]
fn assert_same<const N: usize>(actual: [Option<f64>; N], expected: [f64; N]) {
    let same = actual.iter().zip(expected).all(|(actual, expected)| (actual.unwrap() - expected).abs() < 1e-12);
    assert!(same, "{actual:?} is not {expected:?}");
}

#[test]
fn two_ranks_of_two_threads() {
    let job = ExampleJob {
        ranks: &[rank(3.0, 14.0, &[8.0, 10.0], 12.0), rank(2.0, 13.0, &[11.0, 8.0], 11.0)],
        runtime: 25.0,
        ideal: ideal(20.0),
    };
    let (m, a, c) = (job.multiplicative(), job.additive(), job.cube());
    assert_same([m.parallel, m.load_balance, m.communication], [0.42, 21.0 / 26.0, 0.52]);
    assert_same([m.mpi_parallel, m.mpi_load_balance, m.mpi_communication], [0.64, 16.0 / 17.0, 0.68]);
    assert_same(
        [m.openmp_parallel, m.openmp_load_balance, m.openmp_communication],
        [21.0 / 32.0, 357.0 / 416.0, 13.0 / 17.0],
    );
    assert_same([a.parallel, a.process, a.process_load_balance, a.process_communication], [0.42, 0.64, 0.96, 0.68]);
    assert_same(
        [a.thread, a.serial_region, a.openmp_parallel, a.openmp_load_balance, a.openmp_other],
        [0.78, 0.95, 0.83, 0.91, 0.92],
    );
    assert_same([c.process, c.load_balance, c.communication], [0.64, 16.0 / 17.0, 0.68]);
    assert_same([m.mpi_serialisation, a.process_serialisation, c.serialisation, c.transfer], [0.85, 0.88, 0.85, 0.8]);
    assert_same([c.thread, c.amdahl, c.openmp_region], [21.0 / 32.0, 42.0 / 47.0, 47.0 / 64.0]);
}

/// The figures are those of NPB BT-MZ on 8 ranks of 6 threads in JSC's beginner's guide to the POP metrics. The test
/// makes up times that give the leaves of the published tree, and checks the values above them.
#[test]
fn a_published_analysis_in_cubes_model() {
    let (runtime, transfer, serialisation, balance, amdahl, region) =
        (14.718, 0.988852, 0.994759, 0.992977, 0.996756, 0.845110);
    let busiest = runtime * transfer * serialisation;
    let of = |busy: f64| {
        let serial = busy * region * (1.0 - amdahl) * 6.0 / 5.0;
        rank(serial, busy - serial, &[busy * region - serial; 6], 0.0)
    };
    let mut ranks = vec![of(busiest * (8.0 * balance - 1.0) / 7.0); 8];
    ranks[0] = of(busiest);
    let c = ExampleJob { ranks: &ranks, runtime, ideal: ideal(runtime * transfer) }.cube();
    let published = [
        (c.parallel, 0.822791),
        (c.process, 0.976760),
        (c.communication, 0.983669),
        (c.thread, 0.842368),
        (c.serialisation, serialisation),
        (c.amdahl, amdahl),
    ];
    assert!(published.iter().all(|(value, expected)| (value.unwrap() - expected).abs() < 2e-6), "{c:?}");
}

#[test]
fn unequal_teams_are_weighted_by_threads() {
    let job = ExampleJob {
        ranks: &[rank(2.0, 6.0, &[6.0; 3], 6.0), rank(0.0, 4.0, &[4.0], 4.0)],
        runtime: 10.0,
        ideal: IdealRuntime::default(),
    };
    let (a, c) = (job.additive(), job.cube());
    assert_same([a.parallel, a.process, a.process_load_balance, a.process_communication], [0.6, 0.7, 0.9, 0.8]);
    assert_same([a.thread, a.serial_region, a.openmp_parallel], [0.9, 0.9, 1.0]);
    assert_same([c.load_balance, c.thread, c.amdahl, c.openmp_region], [7.0 / 8.0, 6.0 / 7.0, 6.0 / 7.0, 1.0]);
}

proptest! {
    #[test]
    fn factors_multiply_or_add_to_their_parent(
        ranks in prop::collection::vec((0.0..9.0, prop::collection::vec(0.1..9.0, 1..6), 0.0..9.0), 1..6),
        waiting in 0.0..9.0,
    ) {
        let build = |(serial, useful, slack): &(f64, Vec<f64>, f64)| {
            rank(*serial, max(useful.clone()) + slack, useful, max(useful.clone()) + slack / 2.0)
        };
        let ranks: Vec<_> = ranks.iter().map(build).collect();
        let busiest = max(ranks.iter().map(|rank| rank.outside_mpi));
        let job = ExampleJob { runtime: busiest + waiting, ranks: &ranks, ideal: ideal(busiest + waiting / 3.0) };
        let (m, a, c) = (job.multiplicative(), job.additive(), job.cube());
        for [parent, first, second] in [
            [m.parallel, m.load_balance, m.communication],
            [m.parallel, m.mpi_parallel, m.openmp_parallel],
            [m.mpi_parallel, m.mpi_load_balance, m.mpi_communication],
            [m.openmp_parallel, m.openmp_load_balance, m.openmp_communication],
            [m.mpi_communication, m.mpi_serialisation, m.mpi_transfer],
            [m.communication, job.standard().serialisation, job.standard().transfer],
            [c.communication, c.serialisation, c.transfer],
            [c.parallel, c.process, c.thread],
            [c.process, c.load_balance, c.communication],
            [c.thread, c.amdahl, c.openmp_region],
        ] {
            assert_same([parent], [first.unwrap() * second.unwrap()]);
        }
        for [parent, first, second] in [
            [a.parallel, a.process, a.thread],
            [a.process, a.process_load_balance, a.process_communication],
            [a.process_communication, a.process_serialisation, a.process_transfer],
            [a.thread, a.serial_region, a.openmp_parallel],
            [a.openmp_parallel, a.openmp_load_balance, a.openmp_other],
        ] {
            assert_same([parent], [first.unwrap() + second.unwrap() - 1.0]);
            prop_assert!((0.0..=1.0 + 1e-12).contains(&first.unwrap()));
        }
    }
}
