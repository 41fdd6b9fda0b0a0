//! Jobs as tests write them down, thread by thread.

use super::{Additive, CubeModel, Means, Multiplicative, RankSums};
use crate::{IdealRuntime, Standard};

#[derive(Clone)]
pub(crate) struct Rank {
    /// By thread, the master first.
    pub useful: Vec<f64>,
    pub useful_in_regions: Vec<f64>,
    pub in_regions: f64,
    pub outside_mpi: f64,
    pub longest: Option<f64>,
}

pub(crate) struct Job<'a> {
    pub ranks: &'a [Rank],
    pub runtime: f64,
    pub ideal: IdealRuntime,
}

impl Job<'_> {
    fn means(&self) -> Means {
        let sums = |&Rank { ref useful, ref useful_in_regions, in_regions, outside_mpi, longest }| {
            let threads = useful.iter().copied().zip(useful_in_regions.iter().copied());
            RankSums { in_regions, outside_mpi, longest, ..RankSums::of_threads(threads) }
        };
        Means::new(&Vec::from_iter(self.ranks.iter().map(sums)), self.runtime, self.ideal)
    }

    pub fn standard(&self) -> Standard {
        self.means().standard()
    }

    pub fn multiplicative(&self) -> Multiplicative {
        self.means().multiplicative()
    }

    pub fn additive(&self) -> Additive {
        self.means().additive()
    }

    pub fn cube(&self) -> CubeModel {
        self.means().cube()
    }
}
