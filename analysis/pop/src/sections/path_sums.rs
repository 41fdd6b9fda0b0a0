//! What a report needs to know of each call path: a few sums over its locations.

use popmeter_cube::Anchor;
use popmeter_metrics::Metric;

use crate::input::metrics::KnownMetrics;
use crate::models::teams::RankTeams;
use crate::numeric::{ratio, total};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PathQuantity {
    Time,
    Useful,
    Mpi,
    Visits,
    Bytes,
    EmptyPolls,
    Samples,
    OpenMp,
    Barriers,
    BarrierWaits,
    LimitedParallelism,
    TaskManagement,
    MpiIo,
    Io,
}

const QUANTITIES: usize = PathQuantity::Io as usize + 1;

fn quantity_of(metric: Metric) -> Option<PathQuantity> {
    Some(match metric {
        Metric::Time => PathQuantity::Time,
        Metric::Computation => PathQuantity::Useful,
        Metric::Mpi => PathQuantity::Mpi,
        Metric::Visits => PathQuantity::Visits,
        Metric::Bytes => PathQuantity::Bytes,
        Metric::EmptyPolls => PathQuantity::EmptyPolls,
        Metric::Samples => PathQuantity::Samples,
        Metric::Omp => PathQuantity::OpenMp,
        Metric::OmpBarrier => PathQuantity::Barriers,
        Metric::OmpExplicitBarrierWait | Metric::OmpImplicitBarrierWait => PathQuantity::BarrierWaits,
        Metric::OmpLimitedParallelism => PathQuantity::LimitedParallelism,
        Metric::OmpTaskManagement => PathQuantity::TaskManagement,
        Metric::MpiIo => PathQuantity::MpiIo,
        Metric::Io => PathQuantity::Io,
        _ => return None,
    })
}

/// How a call path's computation is shared among ranks: the master's outside parallel regions, the team's mean inside.
#[derive(Clone, Copy, Default)]
pub(crate) struct RankDistribution {
    pub mean: f64,
    pub most: f64,
    /// The place of the team with most.
    pub busiest: usize,
    /// Mean against largest: over masters outside parallel regions, over all teams' threads inside.
    pub balance: Option<f64>,
}

pub(crate) struct PathSums {
    /// By metric.
    quantities: Vec<Option<PathQuantity>>,
    /// By cnode: over all locations, and over helpers.
    values: Vec<[f64; QUANTITIES]>,
    of_helpers: Vec<[f64; QUANTITIES]>,
    pub distribution: Vec<RankDistribution>,
}

impl PathSums {
    pub fn new(anchor: &Anchor, metrics: &KnownMetrics) -> Self {
        Self {
            quantities: metrics.classify(quantity_of),
            values: vec![[0.0; QUANTITIES]; anchor.cnodes.len()],
            of_helpers: vec![[0.0; QUANTITIES]; anchor.cnodes.len()],
            distribution: vec![RankDistribution::default(); anchor.cnodes.len()],
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.quantities[metric].is_some()
    }

    pub fn has(&self, quantity: PathQuantity) -> bool {
        self.quantities.contains(&Some(quantity))
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64], is_in_region: bool, teams: &RankTeams) {
        let Some(quantity) = self.quantities[metric] else { return };
        self.values[cnode][quantity as usize] += total(values);
        self.of_helpers[cnode][quantity as usize] += teams.of_helpers(values);
        if quantity == PathQuantity::Useful {
            self.distribution[cnode] = distribution(values, is_in_region, teams);
        }
    }

    pub fn at(&self, quantity: PathQuantity, cnode: usize) -> f64 {
        self.values[cnode][quantity as usize]
    }

    pub fn without_helpers(&self, quantity: PathQuantity, cnode: usize) -> f64 {
        self.at(quantity, cnode) - self.of_helpers[cnode][quantity as usize]
    }

    /// By cnode.
    pub fn all(&self, quantity: PathQuantity) -> impl Iterator<Item = f64> + '_ {
        self.values.iter().map(move |values| values[quantity as usize])
    }

    pub fn total(&self, quantity: PathQuantity) -> f64 {
        self.all(quantity).fold(0.0, |total, value| total + value)
    }

    /// The samples that the cnode's time rests on. `None` if it is timed directly.
    pub fn supporting_samples(&self, cnode: usize) -> Option<u64> {
        self.samples(cnode).filter(|&samples| samples > 0)
    }

    /// `None` if the run was not sampled.
    pub fn samples(&self, cnode: usize) -> Option<u64> {
        self.has(PathQuantity::Samples).then(|| self.at(PathQuantity::Samples, cnode) as u64)
    }
}

fn distribution(values: &[f64], is_in_region: bool, teams: &RankTeams) -> RankDistribution {
    let mut distribution = RankDistribution::default();
    let mut all = 0.0;
    let mut peers = 0;
    let mut most_of_a_peer = 0.0;
    for (index, team) in teams.by_rank.iter().enumerate() {
        let own = &values[if is_in_region { team.threads.clone() } else { team.master()..team.master() + 1 }];
        let mut sum = 0.0;
        for &value in own {
            sum += value;
            most_of_a_peer = if value > most_of_a_peer { value } else { most_of_a_peer };
        }
        all += sum;
        peers += own.len();
        if sum > distribution.most * own.len() as f64 {
            distribution.most = sum / own.len() as f64;
            distribution.busiest = index;
        }
    }
    let mean = all / peers as f64;
    RankDistribution { mean, balance: ratio(mean, most_of_a_peer).map(|balance| balance.min(1.0)), ..distribution }
}
