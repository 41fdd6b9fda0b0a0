//! The four models with file I/O as a factor of its own.
//!
//! POP's formulas know no I/O, so in them a rank that writes a file seems to wait: the time lowers Serialisation, or in
//! the multiplicative model the OpenMP level. Here the level of ranks counts file calls as time in which a rank is busy,
//! the level of threads leaves them out, and the factor `io` between the two levels has the loss.

use serde::Serialize;

use super::hybrid::{AdditiveModel, CubeModel, JobMeans, MultiplicativeModel, RankSums};
use super::ideal_runtime::IdealRuntime;
use super::standard::StandardModel;
use crate::numeric::{max, ratio};

/// A model whose Parallel Efficiency has `io` as a further child. Without any I/O, that is 1 and the other factors are
/// those of POP's formulas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct WithIoFactor<M> {
    pub io: Option<f64>,
    #[serde(flatten)]
    pub model: M,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct IoApart {
    /// The seconds in file calls of POSIX and of MPI together, summed over all threads.
    pub time: f64,
    /// The seconds in MPI without its file calls.
    pub communication_time: f64,
    pub standard: WithIoFactor<StandardModel>,
    pub multiplicative: WithIoFactor<MultiplicativeModel>,
    pub additive: WithIoFactor<AdditiveModel>,
    pub cube: WithIoFactor<CubeModel>,
}

impl IoApart {
    /// The factors alone, without the two times.
    pub(super) fn new(ranks: &[RankSums], runtime: f64, ideal: IdealRuntime) -> Self {
        let job = |change: fn(&RankSums) -> RankSums| {
            JobMeans::new(&Vec::from_iter(ranks.iter().map(change)), runtime, ideal)
        };
        let of_ranks = job(|rank| RankSums {
            serial: rank.serial + rank.io.serial,
            outside_mpi: rank.outside_communication(),
            ..*rank
        });
        let of_threads = job(|rank| RankSums {
            in_regions: (rank.in_regions - (rank.lost_to_io() - rank.io.serial)).max(0.0),
            outside_mpi: (rank.outside_communication() - rank.lost_to_io()).max(0.0),
            ..*rank
        });
        let between = |threads: Option<f64>, ranks: Option<f64>| ratio(threads?, ranks?);

        let standard = of_threads.standard();
        let busiest = max(ranks.iter().map(|rank| rank.io.most_with_useful));
        let standard = WithIoFactor {
            io: ratio(max(ranks.iter().map(|rank| rank.most_useful)), busiest),
            model: StandardModel {
                communication: ratio(busiest, runtime),
                serialisation: ideal.replay.and_then(|ideal| ratio(busiest, ideal)),
                ..standard
            },
        };

        let (upper, lower) = (of_ranks.multiplicative(), of_threads.multiplicative());
        let MultiplicativeModel { openmp_parallel, openmp_load_balance, openmp_communication, .. } = lower;
        let communication = standard.model.communication;
        let multiplicative = WithIoFactor {
            io: between(lower.mpi_parallel, upper.mpi_parallel),
            model: MultiplicativeModel {
                communication,
                openmp_parallel,
                openmp_load_balance,
                openmp_communication,
                ..upper
            },
        };

        let (upper, lower) = (of_ranks.additive(), of_threads.additive());
        let AdditiveModel { thread, serial_region, openmp_parallel, openmp_load_balance, openmp_other, .. } = lower;
        let additive = WithIoFactor {
            io: upper.process.zip(lower.process).map(|(with, without)| 1.0 - (with - without)),
            model: AdditiveModel { thread, serial_region, openmp_parallel, openmp_load_balance, openmp_other, ..upper },
        };

        let (upper, lower) = (of_ranks.cube(), of_threads.cube());
        let CubeModel { thread, amdahl, openmp_region, .. } = lower;
        let cube = WithIoFactor {
            io: between(lower.process, upper.process),
            model: CubeModel { thread, amdahl, openmp_region, ..upper },
        };
        Self { standard, multiplicative, additive, cube, ..Self::default() }
    }

    /// Only what the masters' times give, for a run whose OpenMP workers were not measured.
    pub(super) fn mpi_level(self) -> Self {
        let MultiplicativeModel {
            mpi_parallel,
            mpi_load_balance,
            mpi_communication,
            mpi_serialisation,
            mpi_transfer,
            ..
        } = self.multiplicative.model;
        let model = MultiplicativeModel {
            mpi_parallel,
            mpi_load_balance,
            mpi_communication,
            mpi_serialisation,
            mpi_transfer,
            ..MultiplicativeModel::default()
        };
        Self { multiplicative: WithIoFactor { model, ..self.multiplicative }, ..Self::default() }
    }
}
