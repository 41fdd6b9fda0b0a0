//! Lets tests write down a job thread by thread, and get its efficiencies without a profile.

use super::hybrid::{AdditiveModel, CubeModel, JobMeans, MultiplicativeModel, RankSums};
use super::ideal_runtime::IdealRuntime;
use super::standard::StandardModel;

/// One rank's times in seconds. The fields mean what they do in [`RankSums`], but that the useful times are given for
/// each thread, the master first.
#[derive(Clone)]
pub(crate) struct ExampleRank {
    pub useful: Vec<f64>,
    pub useful_in_regions: Vec<f64>,
    pub in_regions: f64,
    pub outside_mpi: f64,
    pub longest: Option<f64>,
}

pub(crate) struct ExampleJob<'a> {
    pub ranks: &'a [ExampleRank],
    pub runtime: f64,
    pub ideal: IdealRuntime,
}

impl ExampleJob<'_> {
    fn means(&self) -> JobMeans {
        let sums = |&ExampleRank { ref useful, ref useful_in_regions, in_regions, outside_mpi, longest }| {
            let threads = useful.iter().copied().zip(useful_in_regions.iter().copied());
            RankSums { in_regions, outside_mpi, longest, ..RankSums::of_threads(threads) }
        };
        JobMeans::new(&Vec::from_iter(self.ranks.iter().map(sums)), self.runtime, self.ideal)
    }

    pub fn standard(&self) -> StandardModel {
        self.means().standard()
    }

    pub fn multiplicative(&self) -> MultiplicativeModel {
        self.means().multiplicative()
    }

    pub fn additive(&self) -> AdditiveModel {
        self.means().additive()
    }

    pub fn cube(&self) -> CubeModel {
        self.means().cube()
    }
}
