//! POP's three ways of splitting Parallel Efficiency between MPI and OpenMP. Means over ranks are weighted by threads.

use serde::Serialize;

use super::ideal_runtime::IdealRuntime;
use super::standard::StandardModel;
use crate::numeric::{max, ratio};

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
pub(crate) struct JobMeans {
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
pub struct MultiplicativeModel {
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
pub struct AdditiveModel {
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

impl JobMeans {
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

    pub fn standard(&self) -> StandardModel {
        StandardModel::new(self.useful, self.most_useful, self.runtime, self.ideal.replay)
    }

    /// The MPI level alone, which needs only the masters.
    pub fn mpi_level(&self) -> MultiplicativeModel {
        let (mean, most) = (self.outside_mpi.min(self.most_outside_mpi), self.most_outside_mpi);
        MultiplicativeModel {
            mpi_parallel: ratio(mean, self.runtime),
            mpi_load_balance: ratio(mean, most),
            mpi_communication: ratio(most, self.runtime),
            mpi_serialisation: self.ideal.replay.and_then(|ideal| ratio(most, ideal)),
            mpi_transfer: self.ideal.replay.and_then(|ideal| ratio(ideal, self.runtime)),
            ..MultiplicativeModel::default()
        }
    }

    pub fn multiplicative(&self) -> MultiplicativeModel {
        let (StandardModel { parallel, load_balance, communication, .. }, mpi) = (self.standard(), self.mpi_level());
        let rest = |hybrid: Option<f64>, mpi: Option<f64>| ratio(hybrid?, mpi?);
        MultiplicativeModel {
            parallel,
            load_balance,
            communication,
            openmp_parallel: rest(parallel, mpi.mpi_parallel),
            openmp_load_balance: rest(load_balance, mpi.mpi_load_balance),
            openmp_communication: rest(communication, mpi.mpi_communication),
            ..mpi
        }
    }

    pub fn additive(&self) -> AdditiveModel {
        let after_losing = |time: f64| ratio(time.max(0.0), self.runtime).map(|loss| 1.0 - loss);
        let Self { busy, busiest, in_regions, useful_in_regions: useful_there, longest, .. } = *self;
        AdditiveModel {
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
