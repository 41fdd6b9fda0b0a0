//! Groups a profile's threads by rank, and records what was measured on them.

use std::ops::Range;

use popmeter_cube::Anchor;
use popmeter_metrics::{LocationKind, TimeClass};

use super::location_sums::Quantity;
use crate::convention::{self, attribute};
use crate::input::locations::{counts_in_efficiencies, location_kind};
use crate::numeric::total;

/// The threads of one rank that count in the efficiencies: its master, its OpenMP workers, and the threads
/// of its pool.
#[derive(Clone)]
pub(crate) struct RankTeam {
    pub rank: u32,
    /// The index of the rank's compute node in the profile's system tree.
    pub(super) node: usize,
    /// The locations of the threads, the master first.
    pub threads: Range<usize>,
    /// How many of the last of those are threads of a pool.
    pub pool: usize,
}

impl RankTeam {
    /// The location of the master thread.
    pub fn master(&self) -> usize {
        self.threads.start
    }

    /// The number of threads.
    pub fn size(&self) -> f64 {
        self.threads.len() as f64
    }

    /// The locations of the threads of the pool.
    pub fn pool_threads(&self) -> Range<usize> {
        self.threads.end - self.pool..self.threads.end
    }

    /// Given a call path's seconds for each location, how much of this rank's runtime it takes: the master's seconds
    /// outside parallel regions, and the threads' mean inside those and in a pool.
    pub fn share_of_runtime(&self, values: &[f64], is_in_region: bool) -> f64 {
        let mean = |threads: Range<usize>| total(&values[threads]) / self.size();
        if is_in_region { mean(self.threads.clone()) } else { values[self.master()].max(mean(self.pool_threads())) }
    }
}

/// The teams of all ranks that a report covers, and what was measured on them. `efficiencies.rs` and `ideal_runtime.rs`
/// have the methods that compute figures from their sums.
#[derive(Clone)]
pub(crate) struct RankTeams {
    pub by_rank: Vec<RankTeam>,
    /// The locations of helper threads, which are in no master's team and do not count in the efficiencies.
    pub helpers: Vec<usize>,
    /// The quantities for which the profile has a metric.
    measured: Vec<Quantity>,
    /// Whether popmeter has measured the profile.
    pub(super) is_own: bool,
    /// Whether the profile has all of the job's processes.
    pub is_complete: bool,
    /// Whether the profile is known to have all of the program's OpenMP threads.
    pub(super) has_all_threads: bool,
    /// Whether hardware counts were spread over functions by their time, so that only the whole run has a true IPC.
    pub(super) counts_by_time: bool,
}

impl RankTeams {
    /// The locations of `anchor` must be CPU threads, process by process and with each master first. `quantities` is
    /// from [`Quantity::of_metrics`].
    pub fn new(anchor: &Anchor, quantities: &[Option<Quantity>]) -> Self {
        let mut by_rank = Vec::<RankTeam>::new();
        let mut helpers = Vec::new();
        for (location, thread) in anchor.locations.iter().enumerate() {
            if !counts_in_efficiencies(anchor, thread) {
                helpers.push(location);
                continue;
            }
            match by_rank.last_mut() {
                Some(team) if team.threads.end == location && anchor.locations[team.master()].group == thread.group => {
                    team.threads.end += 1;
                    team.pool += usize::from(location_kind(anchor, thread) == Some(LocationKind::Pool));
                }
                _ => {
                    let group = &anchor.groups[thread.group];
                    by_rank.push(RankTeam {
                        rank: group.rank,
                        node: group.node,
                        threads: location..location + 1,
                        pool: 0,
                    });
                }
            }
        }
        let has = |key| anchor.attributes.contains_key(key);
        Self {
            by_rank,
            helpers,
            measured: quantities.iter().flatten().copied().collect(),
            is_own: convention::is_own(anchor),
            is_complete: !has(attribute::INCOMPLETE),
            has_all_threads: !has(attribute::UNMEASURED_THREADS),
            counts_by_time: has(attribute::COUNTS_BY_TIME),
        }
    }

    /// The teams of the `wanted` ranks alone, without any helper threads.
    pub fn only(&self, wanted: impl Fn(u32) -> bool) -> Self {
        let by_rank = self.by_rank.iter().filter(|team| wanted(team.rank)).cloned().collect();
        Self { by_rank, helpers: Vec::new(), ..self.clone() }
    }

    /// The same teams, with only what time slices hold as measured: the time classes that the recorder records.
    pub(super) fn as_in_slices(&self) -> Self {
        let is_in_slices = |quantity: &Quantity| match quantity {
            Quantity::Class(class) => TimeClass::recorded_as(class.key()).is_some(),
            _ => false,
        };
        Self { measured: self.measured.iter().copied().filter(is_in_slices).collect(), ..self.clone() }
    }

    /// Whether the profile has a metric for this quantity.
    pub fn has(&self, quantity: Quantity) -> bool {
        self.measured.contains(&quantity)
    }

    /// The locations of all masters and workers.
    pub fn threads(&self) -> impl Iterator<Item = usize> + '_ {
        self.by_rank.iter().flat_map(|team| team.threads.clone())
    }

    /// The number of all threads in pools.
    pub fn pool_size(&self) -> usize {
        self.by_rank.iter().map(|team| team.pool).sum()
    }

    /// The number of all masters and workers.
    pub fn size(&self) -> usize {
        self.by_rank.iter().map(|team| team.threads.len()).sum()
    }

    /// Given a value for each location, the sum over masters and workers. An empty slice stands for zeros.
    pub fn total(&self, values: &[f64]) -> f64 {
        match values.len() {
            length if length == 0 || length == self.size() => total(values),
            _ => self.threads().fold(0.0, |sum, thread| sum + values[thread]),
        }
    }

    /// Given a value for each location, the sum over helper threads.
    pub fn of_helpers(&self, values: &[f64]) -> f64 {
        self.helpers.iter().filter_map(|&helper| values.get(helper)).fold(0.0, |sum, value| sum + value)
    }
}
