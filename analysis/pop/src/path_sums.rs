//! What a report needs to know of each call path: a few sums over its locations.

use popmeter_cube::Anchor;

use crate::convention;
use crate::sums::total;
use crate::teams::Teams;

const LISTED_RANKS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sum {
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

const SUMS: usize = Sum::Io as usize + 1;

fn sum_of(metric: &str) -> Option<Sum> {
    Some(match metric {
        "time" => Sum::Time,
        "comp" => Sum::Useful,
        "mpi" => Sum::Mpi,
        "visits" => Sum::Visits,
        "bytes" => Sum::Bytes,
        convention::EMPTY_POLLS_METRIC => Sum::EmptyPolls,
        convention::SAMPLES_METRIC => Sum::Samples,
        "omp_time" => Sum::OpenMp,
        "omp_barrier" => Sum::Barriers,
        "omp_ebarrier_wait" | "omp_ibarrier_wait" => Sum::BarrierWaits,
        "omp_limited_parallelism" => Sum::LimitedParallelism,
        convention::TASK_MANAGEMENT_METRIC => Sum::TaskManagement,
        "mpi_io" => Sum::MpiIo,
        convention::io::TIME => Sum::Io,
        _ => return None,
    })
}

/// How a call path's computation is shared among ranks: the master's outside parallel regions, the team's mean inside.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sharing {
    pub mean: f64,
    pub most: f64,
    /// The place of the team with most.
    pub busiest: usize,
    /// Mean against largest: over masters outside parallel regions, over all teams' threads inside.
    pub balance: Option<f64>,
}

pub(crate) struct PathSums {
    /// By metric.
    sums: Vec<Option<Sum>>,
    /// By cnode: over all locations, and over helpers.
    values: Vec<[f64; SUMS]>,
    of_helpers: Vec<[f64; SUMS]>,
    pub sharing: Vec<Sharing>,
}

impl PathSums {
    pub fn new(anchor: &Anchor) -> Self {
        Self {
            sums: anchor.metrics.iter().map(|metric| sum_of(&metric.name)).collect(),
            values: vec![[0.0; SUMS]; anchor.cnodes.len()],
            of_helpers: vec![[0.0; SUMS]; anchor.cnodes.len()],
            sharing: vec![Sharing::default(); anchor.cnodes.len()],
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.sums[metric].is_some()
    }

    pub fn has(&self, sum: Sum) -> bool {
        self.sums.contains(&Some(sum))
    }

    pub fn add(&mut self, metric: usize, cnode: usize, values: &[f64], is_in_region: bool, teams: &Teams) {
        let Some(sum) = self.sums[metric] else { return };
        self.values[cnode][sum as usize] += total(values);
        self.of_helpers[cnode][sum as usize] += teams.of_helpers(values);
        if sum == Sum::Useful {
            self.sharing[cnode] = sharing(values, is_in_region, teams);
        }
    }

    pub fn at(&self, sum: Sum, cnode: usize) -> f64 {
        self.values[cnode][sum as usize]
    }

    pub fn without_helpers(&self, sum: Sum, cnode: usize) -> f64 {
        self.at(sum, cnode) - self.of_helpers[cnode][sum as usize]
    }

    /// By cnode.
    pub fn all(&self, sum: Sum) -> impl Iterator<Item = f64> + '_ {
        self.values.iter().map(move |values| values[sum as usize])
    }

    pub fn total(&self, sum: Sum) -> f64 {
        self.all(sum).fold(0.0, |total, value| total + value)
    }

    /// The samples that the cnode's time rests on. `None` if it is timed directly.
    pub fn placed_by(&self, cnode: usize) -> Option<u64> {
        self.samples(cnode).filter(|&samples| samples > 0)
    }

    /// `None` if the run was not sampled.
    pub fn samples(&self, cnode: usize) -> Option<u64> {
        self.has(Sum::Samples).then(|| self.at(Sum::Samples, cnode) as u64)
    }
}

fn sharing(values: &[f64], is_in_region: bool, teams: &Teams) -> Sharing {
    let (mut sharing, mut all, mut peers, mut most_of_a_peer) = (Sharing::default(), 0.0, 0, 0.0);
    for (place, team) in teams.teams.iter().enumerate() {
        let own = &values[if is_in_region { team.threads.clone() } else { team.master()..team.master() + 1 }];
        let mut sum = 0.0;
        for &value in own {
            sum += value;
            most_of_a_peer = if value > most_of_a_peer { value } else { most_of_a_peer };
        }
        (all, peers) = (all + sum, peers + own.len());
        if sum > sharing.most * own.len() as f64 {
            (sharing.most, sharing.busiest) = (sum / own.len() as f64, place);
        }
    }
    let mean = all / peers as f64;
    Sharing { mean, balance: crate::efficiency::ratio(mean, most_of_a_peer).map(|balance| balance.min(1.0)), ..sharing }
}

/// The places and values of the few largest, the largest first.
pub(crate) fn few_largest(values: impl Iterator<Item = f64>) -> Vec<(usize, f64)> {
    let (mut largest, mut least) = (Vec::<(usize, f64)>::new(), 0.0);
    for (place, value) in values.enumerate() {
        if value > least {
            largest.insert(largest.partition_point(|&(_, other)| other >= value), (place, value));
            largest.truncate(LISTED_RANKS);
            least = largest.get(LISTED_RANKS - 1).map_or(0.0, |&(_, value)| value);
        }
    }
    largest
}
