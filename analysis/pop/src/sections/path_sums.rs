//! What a report needs to know of each call path: a few quantities, each summed over the locations.

use popmeter_cube::Anchor;
use popmeter_metrics::Metric;

use super::subtrees::SubtreeFold;
use crate::input::metrics::KnownMetrics;
use crate::models::teams::RankTeams;
use crate::numeric::{max, ratio, total};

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
    /// The idle time of workers and of pools, and the waiting of masters for their pools.
    Idle,
    /// The longest computation of any thread in each execution of a parallel region, times the threads of the rank.
    LongestComputation,
    /// The time in all of MPI's file calls.
    MpiIo,
    /// The calls and bytes of file I/O of both kinds.
    FileOperations,
    FileBytes,
    /// The host's time in calls that launch kernels.
    Launches,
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
        Metric::OmpIdleThreads | Metric::ThreadWait => PathQuantity::Idle,
        Metric::OmpTaskManagement => PathQuantity::TaskManagement,
        Metric::OmpLongestComputation => PathQuantity::LongestComputation,
        Metric::MpiIo | Metric::MpiFileManagement => PathQuantity::MpiIo,
        Metric::IoOperations | Metric::MpiFileOperations => PathQuantity::FileOperations,
        Metric::IoBytesRead | Metric::IoBytesWritten | Metric::MpiFileBytes => PathQuantity::FileBytes,
        Metric::CudaLaunches | Metric::OpenClLaunches => PathQuantity::Launches,
        Metric::Io => PathQuantity::Io,
        _ => return None,
    })
}

/// The sum of each [`PathQuantity`] for each cnode. Values are exclusive, and zero for cnodes outside the focus.
pub(crate) struct PathSums {
    /// For each metric of the profile, the quantity that it adds to.
    quantities: Vec<Option<PathQuantity>>,
    /// For each cnode, the sums over all locations.
    values: Vec<[f64; QUANTITIES]>,
    /// For each cnode, the part of `values` that is from helper threads.
    of_helpers: Vec<[f64; QUANTITIES]>,
    /// For each cnode, the [`balance`] of its exclusive useful time.
    pub balance: Vec<Option<f64>>,
    pub subtrees: SubtreeFold,
}

impl PathSums {
    pub fn new(anchor: &Anchor, metrics: &KnownMetrics) -> Self {
        Self {
            quantities: metrics.classify(quantity_of),
            values: vec![[0.0; QUANTITIES]; anchor.cnodes.len()],
            of_helpers: vec![[0.0; QUANTITIES]; anchor.cnodes.len()],
            balance: vec![None; anchor.cnodes.len()],
            subtrees: SubtreeFold::new(anchor),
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
        if quantity == PathQuantity::LongestComputation {
            let of_teams = teams.by_rank.iter().map(|team| values[team.master()] * team.size());
            return self.values[cnode][quantity as usize] += of_teams.sum::<f64>();
        }
        self.values[cnode][quantity as usize] += total(values);
        self.of_helpers[cnode][quantity as usize] += teams.of_helpers(values);
        if quantity == PathQuantity::Useful {
            self.balance[cnode] = balance(values, is_in_region, teams);
            self.subtrees.add(cnode, values, is_in_region, teams);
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

/// The mean useful time divided by the largest. It compares all threads for code inside parallel regions. Outside
/// those it compares the masters, or the threads of pools at a call path that only they have.
fn balance(values: &[f64], is_in_region: bool, teams: &RankTeams) -> Option<f64> {
    let (mut all, mut peers, mut most) = (0.0, 0, 0.0);
    let is_of_pools = teams.by_rank.iter().flat_map(|team| team.pool_threads()).any(|thread| values[thread] > 0.0);
    for team in &teams.by_rank {
        let outside = if is_of_pools { team.pool_threads() } else { team.master()..team.master() + 1 };
        let own = &values[if is_in_region { team.threads.clone() } else { outside }];
        all += own.iter().fold(0.0, |sum, value| sum + value);
        peers += own.len();
        most = max(own.iter().copied().chain([most]));
    }
    ratio(all / peers as f64, most).map(|balance| balance.min(1.0))
}
