//! What a report needs to know of each call path: a few quantities, each summed over the locations.

use popmeter_cube::Anchor;
use popmeter_metrics::Metric;

use crate::input::metrics::KnownMetrics;
use crate::models::teams::RankTeams;
use crate::numeric::{ratio, total};

/// Something that is summed for each cnode. [`quantity_of`] gives the metrics behind each.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PathQuantity {
    Time,
    Useful,
    Mpi,
    Visits,
    Bytes,
    EmptyPolls,
    WaitingPolls,
    Samples,
    OpenMp,
    Barriers,
    BarrierWaits,
    LimitedParallelism,
    TaskManagement,
    MpiIo,
    Io,
}

/// The number of variants of [`PathQuantity`], of which `Io` must be the last.
const QUANTITIES: usize = PathQuantity::Io as usize + 1;

/// The quantity that a metric adds to, if any.
fn quantity_of(metric: Metric) -> Option<PathQuantity> {
    Some(match metric {
        Metric::Time => PathQuantity::Time,
        Metric::Computation => PathQuantity::Useful,
        Metric::Mpi => PathQuantity::Mpi,
        Metric::Visits => PathQuantity::Visits,
        Metric::Bytes => PathQuantity::Bytes,
        Metric::EmptyPolls => PathQuantity::EmptyPolls,
        Metric::WaitingPolls => PathQuantity::WaitingPolls,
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

/// How the useful time of one call path is distributed over the ranks. A rank's time is its master's for code outside
/// parallel regions, and the mean of its threads for code inside.
#[derive(Clone, Copy, Default)]
pub(crate) struct RankDistribution {
    /// The mean seconds of the threads that are compared.
    pub mean: f64,
    /// The seconds of the rank that has most.
    pub most: f64,
    /// The index of that rank in [`RankTeams::by_rank`].
    pub busiest: usize,
    /// `mean` divided by the time of the single thread that has most.
    pub balance: Option<f64>,
}

/// The sum of each [`PathQuantity`] for each cnode. Values are exclusive, and zero for cnodes outside the focus.
pub(crate) struct PathSums {
    /// For each metric of the profile, the quantity that it adds to.
    quantities: Vec<Option<PathQuantity>>,
    /// For each cnode, the sums over all locations.
    values: Vec<[f64; QUANTITIES]>,
    /// For each cnode, the part of `values` that is from helper threads.
    of_helpers: Vec<[f64; QUANTITIES]>,
    /// For each cnode, how its useful time is distributed over the ranks.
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

    /// Whether the profile has a metric for this quantity.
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

    /// A cnode's sum over all locations, helper threads included.
    pub fn at(&self, quantity: PathQuantity, cnode: usize) -> f64 {
        self.values[cnode][quantity as usize]
    }

    pub fn without_helpers(&self, quantity: PathQuantity, cnode: usize) -> f64 {
        self.at(quantity, cnode) - self.of_helpers[cnode][quantity as usize]
    }

    /// The sum of each cnode, in the order of the cnodes.
    pub fn all(&self, quantity: PathQuantity) -> impl Iterator<Item = f64> + '_ {
        self.values.iter().map(move |values| values[quantity as usize])
    }

    pub fn total(&self, quantity: PathQuantity) -> f64 {
        self.all(quantity).fold(0.0, |total, value| total + value)
    }

    /// The number of samples that the cnode's time rests on. `None` if there are none, since it is then timed directly.
    pub fn supporting_samples(&self, cnode: usize) -> Option<u64> {
        self.samples(cnode).filter(|&samples| samples > 0)
    }

    /// The number of samples at the cnode, or `None` if the run was not sampled.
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
