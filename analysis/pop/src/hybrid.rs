//! POP's three ways of splitting Parallel Efficiency between MPI and OpenMP. Means over ranks are weighted by threads.

#[cfg(test)]
mod examples;

use serde::Serialize;

#[cfg(test)]
pub(crate) use self::examples::{Job, Rank};
use crate::efficiency::{max, ratio};
use crate::{IdealRuntime, Standard};

/// One rank's times in the focus.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RankSums {
    pub threads: f64,
    /// Over its threads: the sum and the largest.
    pub useful: f64,
    pub most_useful: f64,
    pub useful_in_regions: f64,
    pub most_useful_in_regions: f64,
    /// The master's useful time outside parallel regions, its time in outermost ones, and its time outside MPI.
    pub serial: f64,
    pub in_regions: f64,
    pub outside_mpi: f64,
    /// The sum over executions of regions of the most that a thread computed in each.
    pub longest: Option<f64>,
}

impl RankSums {
    /// From each thread's useful time and the part of that in regions, the master first.
    pub fn of_threads(threads: impl Iterator<Item = (f64, f64)>) -> Self {
        threads.fold(Self::default(), |rank, (useful, in_regions)| Self {
            threads: rank.threads + 1.0,
            useful: rank.useful + useful,
            most_useful: rank.most_useful.max(useful),
            useful_in_regions: rank.useful_in_regions + in_regions,
            most_useful_in_regions: rank.most_useful_in_regions.max(in_regions),
            serial: if rank.threads == 0.0 { useful - in_regions } else { rank.serial },
            ..rank
        })
    }

    /// What counts as useful for the process as a whole.
    fn busy(&self) -> f64 {
        self.serial + self.in_regions
    }
}

/// Means over all threads, and maxima.
pub(crate) struct Means {
    runtime: f64,
    ideal: IdealRuntime,
    useful: f64,
    most_useful: f64,
    useful_in_regions: f64,
    serial: f64,
    /// What workers spend idle for that.
    idle_for_serial: f64,
    in_regions: f64,
    busy: f64,
    busiest: f64,
    outside_mpi: f64,
    most_outside_mpi: f64,
    longest: Option<f64>,
}

/// Each level is Load Balance times Communication, and the hybrid level is MPI times OpenMP. OpenMP's can exceed 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Multiplicative {
    pub parallel: Option<f64>,
    pub load_balance: Option<f64>,
    pub communication: Option<f64>,
    pub mpi_parallel: Option<f64>,
    pub mpi_load_balance: Option<f64>,
    pub mpi_communication: Option<f64>,
    pub mpi_serialisation: Option<f64>,
    pub mpi_transfer: Option<f64>,
    pub openmp_parallel: Option<f64>,
    pub openmp_load_balance: Option<f64>,
    pub openmp_communication: Option<f64>,
}

/// The losses of children add up to their parent's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Additive {
    pub parallel: Option<f64>,
    pub process: Option<f64>,
    pub process_load_balance: Option<f64>,
    pub process_communication: Option<f64>,
    pub process_serialisation: Option<f64>,
    pub process_transfer: Option<f64>,
    pub thread: Option<f64>,
    pub serial_region: Option<f64>,
    pub openmp_parallel: Option<f64>,
    pub openmp_load_balance: Option<f64>,
    pub openmp_other: Option<f64>,
}

/// The additive model's tree with factors that multiply, as in Cube's advisor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct CubeModel {
    pub parallel: Option<f64>,
    pub process: Option<f64>,
    pub load_balance: Option<f64>,
    pub communication: Option<f64>,
    pub serialisation: Option<f64>,
    pub transfer: Option<f64>,
    pub thread: Option<f64>,
    pub amdahl: Option<f64>,
    pub openmp_region: Option<f64>,
}

impl Means {
    pub fn new(ranks: &[RankSums], runtime: f64, ideal: IdealRuntime) -> Self {
        let threads = ranks.iter().map(|rank| rank.threads).sum();
        let per_thread = |of: fn(&RankSums) -> f64| ratio(ranks.iter().map(of).sum(), threads).unwrap_or(0.0);
        let most = |of: fn(&RankSums) -> f64| max(ranks.iter().map(of));
        let knows_longest = ranks.iter().all(|rank| rank.longest.is_some());
        Self {
            runtime,
            ideal,
            useful: per_thread(|rank| rank.useful),
            most_useful: most(|rank| rank.most_useful),
            useful_in_regions: per_thread(|rank| rank.useful_in_regions),
            serial: per_thread(|rank| rank.threads * rank.serial),
            idle_for_serial: per_thread(|rank| (rank.threads - 1.0) * rank.serial),
            in_regions: per_thread(|rank| rank.threads * rank.in_regions),
            busy: per_thread(|rank| rank.threads * rank.busy()),
            busiest: most(RankSums::busy),
            outside_mpi: per_thread(|rank| rank.threads * rank.outside_mpi),
            most_outside_mpi: most(|rank| rank.outside_mpi),
            longest: knows_longest.then(|| per_thread(|rank| rank.threads * rank.longest.unwrap_or(0.0))),
        }
    }

    pub fn standard(&self) -> Standard {
        Standard::new(self.useful, self.most_useful, self.runtime, self.ideal.replay)
    }

    /// The MPI level alone, which needs only the masters.
    pub fn mpi_level(&self) -> Multiplicative {
        let (mean, most) = (self.outside_mpi.min(self.most_outside_mpi), self.most_outside_mpi);
        Multiplicative {
            mpi_parallel: ratio(mean, self.runtime),
            mpi_load_balance: ratio(mean, most),
            mpi_communication: ratio(most, self.runtime),
            mpi_serialisation: self.ideal.replay.and_then(|ideal| ratio(most, ideal)),
            mpi_transfer: self.ideal.replay.and_then(|ideal| ratio(ideal, self.runtime)),
            ..Multiplicative::default()
        }
    }

    pub fn multiplicative(&self) -> Multiplicative {
        let (Standard { parallel, load_balance, communication, .. }, mpi) = (self.standard(), self.mpi_level());
        let rest = |hybrid: Option<f64>, mpi: Option<f64>| ratio(hybrid?, mpi?);
        Multiplicative {
            parallel,
            load_balance,
            communication,
            openmp_parallel: rest(parallel, mpi.mpi_parallel),
            openmp_load_balance: rest(load_balance, mpi.mpi_load_balance),
            openmp_communication: rest(communication, mpi.mpi_communication),
            ..mpi
        }
    }

    pub fn additive(&self) -> Additive {
        let after_losing = |time: f64| ratio(time.max(0.0), self.runtime).map(|loss| 1.0 - loss);
        let Self { busy, busiest, in_regions, useful_in_regions: useful_there, longest, .. } = *self;
        Additive {
            parallel: self.standard().parallel,
            process: ratio(busy, self.runtime),
            process_load_balance: after_losing(busiest - busy),
            process_communication: ratio(busiest, self.runtime),
            process_serialisation: self.ideal.outside_regions.and_then(|ideal| after_losing(ideal - busiest)),
            process_transfer: self.ideal.outside_regions.and_then(|ideal| ratio(ideal, self.runtime)),
            thread: after_losing(busy - self.useful),
            serial_region: after_losing(self.idle_for_serial),
            openmp_parallel: after_losing(in_regions - useful_there),
            openmp_load_balance: longest.and_then(|longest| after_losing(longest - useful_there)),
            openmp_other: longest.and_then(|longest| after_losing(in_regions - longest)),
        }
    }

    pub fn cube(&self) -> CubeModel {
        let Self { busy, busiest, useful, .. } = *self;
        let without_region_losses = self.useful_in_regions + self.serial;
        CubeModel {
            parallel: self.standard().parallel,
            process: ratio(busy, self.runtime),
            load_balance: ratio(busy.min(busiest), busiest),
            communication: ratio(busiest, self.runtime),
            serialisation: self.ideal.outside_regions.and_then(|ideal| ratio(busiest, ideal)),
            transfer: self.ideal.outside_regions.and_then(|ideal| ratio(ideal, self.runtime)),
            thread: ratio(useful, busy),
            amdahl: ratio(useful, without_region_losses),
            openmp_region: ratio(without_region_losses, busy),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rank(serial: f64, in_regions: f64, useful_in_regions: &[f64], longest: f64) -> Rank {
        let mut useful = useful_in_regions.to_vec();
        useful[0] += serial;
        Rank {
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

    /// Equal but for the last bits of floating point.
    #[track_caller]
    fn assert_same<const N: usize>(actual: [Option<f64>; N], expected: [f64; N]) {
        let same = actual.iter().zip(expected).all(|(actual, expected)| (actual.unwrap() - expected).abs() < 1e-12);
        assert!(same, "{actual:?} is not {expected:?}");
    }

    #[test]
    fn two_ranks_of_two_threads() {
        let job = Job {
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
        assert_same(
            [m.mpi_serialisation, a.process_serialisation, c.serialisation, c.transfer],
            [0.85, 0.88, 0.85, 0.8],
        );
        assert_same([c.thread, c.amdahl, c.openmp_region], [21.0 / 32.0, 42.0 / 47.0, 47.0 / 64.0]);
    }

    /// NPB BT-MZ on 8 ranks of 6 threads, from the POP guide: times that give its leaves must give its inner values.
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
        let c = Job { ranks: &ranks, runtime, ideal: ideal(runtime * transfer) }.cube();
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
        let job = Job {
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
            let job = Job { runtime: busiest + waiting, ranks: &ranks, ideal: ideal(busiest + waiting / 3.0) };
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
}
