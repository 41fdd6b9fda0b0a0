//! The three models that split Parallel Efficiency between MPI and OpenMP: POP's multiplicative and additive ones, and
//! that of Cube's advisor.
//!
//! The formulas in this file use these times:
//!
//! - T is the runtime, and T_ideal the runtime on an ideal network.
//! - U is a thread's useful time, and V the part of U inside OpenMP parallel regions.
//! - S is a master's useful time outside parallel regions, and R all its time inside them.
//! - X = S + R is what counts as useful for the process as a whole.
//! - Y is a master's time outside MPI.
//!
//! avg() is the mean over all threads, so a rank's value is weighted by its number of threads. max() is the largest
//! value of any thread or rank.

use serde::Serialize;

use super::ideal_runtime::IdealRuntime;
use super::standard::StandardModel;
use crate::numeric::{max, ratio};

/// One rank's times in the focus, in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RankSums {
    /// The number of its threads: the master and the workers.
    pub threads: f64,
    /// The sum of U over its threads.
    pub useful: f64,
    /// The largest U of its threads.
    pub most_useful: f64,
    /// The sum of V over its threads.
    pub useful_in_regions: f64,
    /// The largest V of its threads.
    pub most_useful_in_regions: f64,
    /// S: the master's useful time outside parallel regions.
    pub serial: f64,
    /// R: the master's time in outermost parallel regions, from fork to join.
    pub in_regions: f64,
    /// Y: the master's time outside MPI.
    pub outside_mpi: f64,
    /// The longest computation of any thread in one execution of a parallel region, summed over all executions. `None`
    /// if the profile or the focus does not give that.
    pub longest: Option<f64>,
    pub io: RankIo,
}

/// One rank's time in file calls, through POSIX and through MPI together.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RankIo {
    /// The sum over its threads.
    pub all: f64,
    /// The master's time outside parallel regions, for which its workers are idle.
    pub serial: f64,
    /// The master's time in MPI's file calls.
    pub master_through_mpi: f64,
    /// The most time that any of its threads spends computing or in file calls.
    pub most_with_useful: f64,
}

impl RankSums {
    /// The mean time that its threads lose in file calls, or idle while their master is in one.
    pub fn lost_to_io(&self) -> f64 {
        self.io.serial + (self.io.all - self.io.serial) / self.threads
    }

    /// Y with MPI's file calls: the time in which the master does not communicate.
    pub fn outside_communication(&self) -> f64 {
        self.outside_mpi + self.io.master_through_mpi
    }

    /// Fills in the useful times from each thread's U and V. The master must come first.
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

    /// X: the time that counts as useful for the process as a whole.
    fn busy(&self) -> f64 {
        self.serial + self.in_regions
    }
}

/// The means and maxima over a whole job from which all models are computed.
pub(crate) struct JobMeans {
    runtime: f64,
    ideal: IdealRuntime,
    /// avg(U).
    useful: f64,
    /// max(U).
    most_useful: f64,
    /// avg(V).
    useful_in_regions: f64,
    /// avg(S).
    serial: f64,
    /// The time for which workers are idle while their master computes alone, as a mean over all threads.
    idle_for_serial: f64,
    /// avg(R).
    in_regions: f64,
    /// avg(X).
    busy: f64,
    /// max(X).
    busiest: f64,
    /// avg(Y).
    outside_mpi: f64,
    /// max(Y).
    most_outside_mpi: f64,
    /// avg([`RankSums::longest`]), if that is known for all ranks.
    longest: Option<f64>,
}

/// POP's multiplicative hybrid model, with three levels: hybrid, MPI and OpenMP.
///
/// At each level, Parallel Efficiency is Load Balance times Communication. The hybrid level, whose fields have no
/// prefix, is the standard model. Each OpenMP figure is the hybrid one divided by MPI's, and so can exceed 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct MultiplicativeModel {
    pub parallel: Option<f64>,
    pub load_balance: Option<f64>,
    pub communication: Option<f64>,
    /// avg(Y) / T.
    pub mpi_parallel: Option<f64>,
    /// avg(Y) / max(Y).
    pub mpi_load_balance: Option<f64>,
    /// max(Y) / T.
    pub mpi_communication: Option<f64>,
    /// max(Y) / T_ideal.
    pub mpi_serialisation: Option<f64>,
    /// T_ideal / T.
    pub mpi_transfer: Option<f64>,
    pub openmp_parallel: Option<f64>,
    pub openmp_load_balance: Option<f64>,
    pub openmp_communication: Option<f64>,
}

/// POP's additive hybrid model. Each efficiency is 1 minus a mean loss of time as a share of T, so the losses of two
/// children add up to that of their parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct AdditiveModel {
    pub parallel: Option<f64>,
    /// avg(X) / T.
    pub process: Option<f64>,
    /// The loss is max(X) - avg(X).
    pub process_load_balance: Option<f64>,
    /// max(X) / T.
    pub process_communication: Option<f64>,
    /// The loss is T_ideal - max(X).
    pub process_serialisation: Option<f64>,
    /// T_ideal / T.
    pub process_transfer: Option<f64>,
    /// The loss is avg(X) - avg(U).
    pub thread: Option<f64>,
    /// The loss is the workers' idle time while their master computes alone.
    pub serial_region: Option<f64>,
    /// The loss is avg(R) - avg(V).
    pub openmp_parallel: Option<f64>,
    /// The loss is what threads compute less than the longest, in each execution of a parallel region.
    pub openmp_load_balance: Option<f64>,
    /// The loss is the rest of the time in parallel regions: forks, synchronisation and MPI calls.
    pub openmp_other: Option<f64>,
}

/// The model of Cube's advisor. It has the additive model's tree, but two children multiply to their parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct CubeModel {
    pub parallel: Option<f64>,
    /// avg(X) / T.
    pub process: Option<f64>,
    /// avg(X) / max(X).
    pub load_balance: Option<f64>,
    /// max(X) / T.
    pub communication: Option<f64>,
    /// max(X) / T_ideal.
    pub serialisation: Option<f64>,
    /// T_ideal / T.
    pub transfer: Option<f64>,
    /// avg(U) / avg(X).
    pub thread: Option<f64>,
    /// avg(U) / (avg(V) + avg(S)).
    pub amdahl: Option<f64>,
    /// (avg(V) + avg(S)) / avg(X).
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

    /// Only the MPI level of the multiplicative model. It needs only the masters' times, so it is available even if the
    /// OpenMP workers were not measured.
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
