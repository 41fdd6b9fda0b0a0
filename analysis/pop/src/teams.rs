//! From the sums of any focus to its efficiencies.

use std::collections::BTreeMap;
use std::ops::Range;

use popmeter_cube::Anchor;
use popmeter_metrics::TimeClass;
use serde::Serialize;

use crate::convention::{self, attribute};
use crate::efficiency::{max, ratio};
use crate::hybrid::{Means, RankSums};
use crate::sums::{Input, Sums, total};
use crate::{Additive, CubeModel, IdealMethod, IdealRuntime, Multiplicative, Standard, TimeSplit};

/// Only masters are replayed on the ideal network, so other threads may hold this share of MPI time at most.
const MOST_MPI_OFF_MASTERS: f64 = 0.05;

/// The figures of one part of a run. Each means what it means in a [`crate::Report`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Efficiencies {
    pub runtime: f64,
    pub time: TimeSplit,
    pub standard: Standard,
    pub multiplicative: Multiplicative,
    pub additive: Additive,
    pub cube: CubeModel,
    pub ideal_runtime: IdealRuntime,
    pub ideal_method: Option<IdealMethod>,
    pub ipc: Option<f64>,
    pub samples: Option<u64>,
    pub rank_times: RankTimes,
    pub nodes: Nodes,
}

/// The time that each rank spends in the focus. If these differ much, its efficiencies mislead.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RankTimes {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
    /// How far the least and the most are from the mean, as shares of that.
    pub below: Option<f64>,
    pub above: Option<f64>,
}

/// MPI's Load Balance as the product of two factors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Nodes {
    pub count: usize,
    pub balance_between: Option<f64>,
    pub balance_within: Option<f64>,
}

/// A rank's master and workers.
#[derive(Clone)]
pub(crate) struct Team {
    pub rank: u32,
    node: usize,
    pub threads: Range<usize>,
}

impl Team {
    pub fn master(&self) -> usize {
        self.threads.start
    }

    pub fn size(&self) -> f64 {
        self.threads.len() as f64
    }
}

/// What is known of a focus besides its sums.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub is_whole_run: bool,
    /// Whether the longest computation in each execution of a region is known.
    pub knows_longest: bool,
}

/// The threads that count, and what was measured on them.
#[derive(Clone)]
pub(crate) struct Teams {
    pub teams: Vec<Team>,
    pub helpers: Vec<usize>,
    measured: Vec<Input>,
    is_own: bool,
    pub is_complete: bool,
    has_all_threads: bool,
    counts_by_time: bool,
}

impl Teams {
    pub fn new(anchor: &Anchor) -> Self {
        let (mut teams, mut helpers) = (Vec::<Team>::new(), Vec::new());
        for (location, thread) in anchor.locations.iter().enumerate() {
            let group = &anchor.groups[thread.group];
            let goes_on = |team: &&mut Team| {
                team.threads.end == location && anchor.locations[team.master()].group == thread.group
            };
            match teams.last_mut().filter(goes_on) {
                _ if thread.name.starts_with(convention::HELPER_THREAD) => helpers.push(location),
                Some(team) => team.threads.end += 1,
                None => teams.push(Team { rank: group.rank, node: group.node, threads: location..location + 1 }),
            }
        }
        let has = |key| anchor.attributes.contains_key(key);
        Self {
            teams,
            helpers,
            measured: anchor.metrics.iter().filter_map(|metric| Input::of(&metric.name)).collect(),
            is_own: convention::is_own(anchor),
            is_complete: !has(attribute::INCOMPLETE),
            has_all_threads: !has(attribute::UNMEASURED_THREADS),
            counts_by_time: has(attribute::COUNTS_BY_TIME),
        }
    }

    pub fn only(&self, wanted: impl Fn(u32) -> bool) -> Self {
        let teams = self.teams.iter().filter(|team| wanted(team.rank)).cloned().collect();
        Self { teams, helpers: Vec::new(), ..self.clone() }
    }

    pub fn has(&self, input: Input) -> bool {
        self.measured.contains(&input)
    }

    pub fn threads(&self) -> impl Iterator<Item = usize> + '_ {
        self.teams.iter().flat_map(|team| team.threads.clone())
    }

    pub fn size(&self) -> usize {
        self.teams.iter().map(|team| team.threads.len()).sum()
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

    pub fn ranks(&self, sums: &Sums, knows_longest: bool) -> Vec<RankSums> {
        let rank = |team: &Team| {
            let of_master = |input| sums.at(input, team.master());
            let useful =
                team.threads.clone().map(|at| (sums.at(Input::Useful, at), sums.in_regions(Input::Useful, at)));
            RankSums {
                in_regions: sums.in_regions(Input::Time, team.master()),
                outside_mpi: (of_master(Input::Time) - of_master(Input::Mpi)).max(0.0),
                longest: knows_longest.then(|| of_master(Input::Longest)),
                ..RankSums::of_threads(useful)
            }
        };
        self.teams.iter().map(rank).collect()
    }

    /// The share of MPI time off the masters, if that is too much for the replay to speak for the run.
    pub fn mpi_off_masters(&self, sums: &Sums) -> Option<f64> {
        if !self.is_own || !self.has(Input::CubeWaits) {
            return None;
        }
        let all = self.total(sums.of(Input::Mpi)) + self.of_helpers(sums.of(Input::Mpi));
        let of_masters: f64 = self.teams.iter().map(|team| sums.at(Input::Mpi, team.master())).sum();
        ratio(all - of_masters, all).filter(|&share| share > MOST_MPI_OFF_MASTERS)
    }

    fn ideal_runtime(&self, sums: &Sums, limit: f64) -> IdealRuntime {
        let kept = [Input::Useful, Input::OpenMp, Input::Io, Input::MpiIo, Input::OtherRuntimes, Input::CubeWaits];
        let by_formula = |thread| kept.iter().map(|&input| sums.at(input, thread)).sum();
        let cube_formula = || self.has(Input::CubeWaits).then(|| max(self.threads().map(by_formula)));
        if !self.is_own {
            return IdealRuntime { cube_formula: cube_formula(), ..IdealRuntime::default() };
        }
        if !self.has(Input::Ideal) || self.mpi_off_masters(sums).is_some() {
            return IdealRuntime::default();
        }
        let of = |input| Some(max(self.teams.iter().map(|team| sums.at(input, team.master()))).min(limit));
        IdealRuntime {
            replay: of(Input::Ideal),
            outside_regions: of(Input::IdealOutsideRegions),
            all_eager: of(Input::IdealEager),
            cube_formula: cube_formula(),
        }
    }

    fn rank_times(&self, sums: &Sums) -> RankTimes {
        let times = || self.teams.iter().map(|team| sums.at(Input::Time, team.master()));
        let (min, max) = (times().reduce(f64::min).unwrap_or(0.0), max(times()));
        let mean = ratio(times().sum(), self.teams.len() as f64).unwrap_or(0.0).max(min).min(max);
        RankTimes { min, mean, max, below: ratio(mean - min, mean), above: ratio(max - mean, mean) }
    }

    fn nodes(&self, ranks: &[RankSums], balance: Option<f64>) -> Nodes {
        let mut nodes = BTreeMap::<usize, (f64, f64)>::new();
        let mut ranks = ranks.iter();
        let mut most = 0.0f64;
        for teams in self.teams.chunk_by(|a, b| a.node == b.node) {
            let (time, threads) = nodes.entry(teams[0].node).or_default();
            for rank in ranks.by_ref().take(teams.len()) {
                (*time, *threads) = (*time + rank.threads * rank.outside_mpi, *threads + rank.threads);
                most = most.max(rank.outside_mpi);
            }
        }
        let within = balance.and(ratio(max(nodes.values().map(|(time, threads)| time / threads)).min(most), most));
        let between = balance.zip(within).and_then(|(balance, within)| ratio(balance.min(within), within));
        Nodes { count: nodes.len(), balance_between: between, balance_within: within }
    }

    pub fn efficiencies(&self, sums: &Sums, extent: Extent) -> Efficiencies {
        // Idleness is derived, and in other tools' profiles can lift a worker's time above its master's.
        let runtime = max(self.threads().map(|thread| sums.at(Input::Time, thread) - sums.at(Input::Idle, thread)));
        // In the whole run, only the skew at the start can make an ideal network seem slower.
        let ideal_runtime = self.ideal_runtime(sums, if extent.is_whole_run { runtime } else { f64::INFINITY });
        let (ideal_method, ideal) = match ideal_runtime {
            IdealRuntime { replay: Some(_), .. } => (Some(IdealMethod::Replay), ideal_runtime),
            IdealRuntime { cube_formula: formula, .. } => (
                formula.map(|_| IdealMethod::CubeFormula),
                IdealRuntime { replay: formula, outside_regions: formula, ..ideal_runtime },
            ),
        };
        let ranks = self.ranks(sums, extent.knows_longest);
        let job = self.is_complete.then(|| Means::new(&ranks, runtime, ideal));
        let hybrid = job.as_ref().filter(|_| self.has_all_threads);
        let multiplicative =
            hybrid.map(Means::multiplicative).or(job.as_ref().map(Means::mpi_level)).unwrap_or_default();
        let sum = |input| self.total(sums.of(input));
        let has_ipc = self.has(Input::Instructions) && (extent.is_whole_run || !self.counts_by_time);
        Efficiencies {
            runtime,
            time: TimeSplit::new(|class| {
                let input = Input::of(class.metrics().first()?.name())?;
                let is_measured = match class {
                    TimeClass::Useful | TimeClass::Mpi | TimeClass::Overhead => true,
                    TimeClass::OpenMp | TimeClass::Idle => self.has_all_threads,
                    _ => self.has(input),
                };
                is_measured.then(|| sum(input))
            }),
            standard: hybrid.map(Means::standard).unwrap_or_default(),
            multiplicative,
            additive: hybrid.map(Means::additive).unwrap_or_default(),
            cube: hybrid.map(Means::cube).unwrap_or_default(),
            ideal_runtime,
            ideal_method,
            ipc: ratio(sum(Input::Instructions), sum(Input::Cycles)).filter(|_| has_ipc),
            samples: self.has(Input::Samples).then(|| sum(Input::Samples) as u64),
            rank_times: self.rank_times(sums),
            nodes: self.nodes(&ranks, multiplicative.mpi_load_balance),
        }
    }

    /// The same from sums that have only the classes of time, as slices do.
    pub fn efficiencies_of_classes(&self, sums: &Sums, has_regions: bool) -> Efficiencies {
        let measured = self.measured.iter().copied().filter(|&input| input == Input::Io).collect();
        let extent = Extent { is_whole_run: false, knows_longest: true };
        let all = Self { measured, ..self.clone() }.efficiencies(sums, extent);
        let parallel = all.standard.parallel;
        match has_regions {
            false => all,
            true => Efficiencies {
                additive: Additive { parallel, ..Additive::default() },
                cube: CubeModel { parallel, ..CubeModel::default() },
                ..all
            },
        }
    }
}
