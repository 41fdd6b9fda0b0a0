//! From the sums of any focus to its efficiencies.

use std::ops::Range;

use popmeter_cube::Anchor;
use popmeter_metrics::TimeClass;

use super::location_sums::Quantity;
use crate::convention::{self, attribute};
use crate::input::locations::counts_in_efficiencies;
use crate::numeric::total;

/// A rank's master and workers.
#[derive(Clone)]
pub(crate) struct RankTeam {
    pub rank: u32,
    pub(super) node: usize,
    pub threads: Range<usize>,
}

impl RankTeam {
    pub fn master(&self) -> usize {
        self.threads.start
    }

    pub fn size(&self) -> f64 {
        self.threads.len() as f64
    }
}

/// The threads that count, and what was measured on them.
#[derive(Clone)]
pub(crate) struct RankTeams {
    pub by_rank: Vec<RankTeam>,
    pub helpers: Vec<usize>,
    measured: Vec<Quantity>,
    pub(super) is_own: bool,
    pub is_complete: bool,
    pub(super) has_all_threads: bool,
    pub(super) counts_by_time: bool,
}

impl RankTeams {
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
                    team.threads.end += 1
                }
                _ => {
                    let group = &anchor.groups[thread.group];
                    by_rank.push(RankTeam { rank: group.rank, node: group.node, threads: location..location + 1 });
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

    pub fn only(&self, wanted: impl Fn(u32) -> bool) -> Self {
        let by_rank = self.by_rank.iter().filter(|team| wanted(team.rank)).cloned().collect();
        Self { by_rank, helpers: Vec::new(), ..self.clone() }
    }

    pub(super) fn as_in_slices(&self) -> Self {
        let is_in_slices = |quantity: &Quantity| matches!(quantity, Quantity::Class(class) if TimeClass::recorded_as(class.key()).is_some());
        Self { measured: self.measured.iter().copied().filter(is_in_slices).collect(), ..self.clone() }
    }

    pub fn has(&self, quantity: Quantity) -> bool {
        self.measured.contains(&quantity)
    }

    pub fn threads(&self) -> impl Iterator<Item = usize> + '_ {
        self.by_rank.iter().flat_map(|team| team.threads.clone())
    }

    pub fn size(&self) -> usize {
        self.by_rank.iter().map(|team| team.threads.len()).sum()
    }

    /// Over the threads that count. No values stand for zeros.
    pub fn total(&self, values: &[f64]) -> f64 {
        match values.len() {
            length if length == 0 || length == self.size() => total(values),
            _ => self.threads().fold(0.0, |sum, thread| sum + values[thread]),
        }
    }

    pub fn of_helpers(&self, values: &[f64]) -> f64 {
        self.helpers.iter().filter_map(|&helper| values.get(helper)).fold(0.0, |sum, value| sum + value)
    }
}
