//! Computes all efficiencies of a focus from its [`LocationSums`].

use std::collections::BTreeMap;

use popmeter_metrics::TimeClass;
use serde::Serialize;

use super::hybrid::{AdditiveModel, CubeModel, JobMeans, MultiplicativeModel, RankIo, RankSums};
use super::ideal_runtime::{IdealMethod, IdealRuntime};
use super::io_apart::{IoApart, WithIoFactor};
use super::location_sums::{LocationSums, Quantity};
use super::standard::StandardModel;
use super::teams::{RankTeam, RankTeams};
use super::time_split::TimeSplit;
use crate::numeric::{max, ratio};

/// The figures of one part of a run, such as a phase or an executable. Each field means what it does in a
/// [`crate::Report`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Efficiencies {
    pub runtime: f64,
    pub time: TimeSplit,
    pub standard: StandardModel,
    pub multiplicative: MultiplicativeModel,
    pub additive: AdditiveModel,
    pub cube: CubeModel,
    pub io_apart: IoApart,
    /// Why some factors have no meaning for this focus, if that is so.
    #[serde(skip)]
    pub meaningless: Option<MeaninglessFactors>,
    pub ideal_runtime: IdealRuntime,
    pub ideal_method: Option<IdealMethod>,
    pub ipc: Option<f64>,
    /// The number of samples in this part, or `None` if the run was not sampled.
    pub samples: Option<u64>,
    pub rank_times: RankTimes,
    pub nodes: NodeBalance,
}

/// The least, mean and most seconds that a rank's master spends in the focus. If these differ much, the ranks do not
/// share the focus, and its efficiencies mislead.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RankTimes {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
    /// (mean - min) / mean.
    pub below: Option<f64>,
    /// (max - mean) / mean.
    pub above: Option<f64>,
}

/// MPI's Load Balance, split into two factors by the compute nodes on which the ranks ran.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct NodeBalance {
    /// The number of nodes.
    pub count: usize,
    /// The mean time outside MPI over all ranks, divided by that mean on the busiest node.
    pub balance_between: Option<f64>,
    /// The mean time outside MPI on the busiest node, divided by the time of the job's busiest rank.
    pub balance_within: Option<f64>,
}

/// The reasons for which a focus lacks some factors although all was measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MeaninglessFactors {
    /// The focus has code inside a parallel region without the region, so a master's time in it is not that of its rank.
    /// Only the standard model's Parallel Efficiency, Load Balance and Communication remain.
    InsideRegion,
    /// Serialisation and Transfer are missing for one of these three reasons.
    PartOfRegionExcluded,
    NoComputation,
    WaitingMovesIn,
}

impl MeaninglessFactors {
    /// Words that follow "not available, as".
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::InsideRegion => "the focus lies inside a parallel region",
            Self::PartOfRegionExcluded => "a part of a parallel region is left out",
            Self::NoComputation => "the focus has no computation",
            Self::WaitingMovesIn => "an ideal network moves waiting into the focus",
        }
    }
}

/// If a focus takes over this many times as long on an ideal network, that says nothing of its own communication.
const MAX_TRANSFER: f64 = 1.05;

/// How a focus divides the parallel regions that it touches.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RegionCut {
    #[default]
    None,
    /// It has a region, but not all that is inside.
    PartExcluded,
    /// It has something inside a region, but not the region.
    Inside,
}

/// What the formulas must know of a focus besides its sums.
#[derive(Clone, Copy)]
pub(crate) struct FocusCoverage {
    /// Whether the focus has all time of all ranks, apart from start-up.
    pub is_whole_run: bool,
    /// Whether the longest computation in each execution of a parallel region is known for this focus.
    pub knows_longest: bool,
    pub region_cut: RegionCut,
}

/// A team's time in file calls.
fn rank_io(sums: &LocationSums, team: &RankTeam) -> RankIo {
    let through_mpi = |thread| Quantity::MPI_FILES.iter().map(|&of| sums.at(of, thread)).sum::<f64>();
    let of_thread = |thread| sums.at(Quantity::IO, thread) + through_mpi(thread);
    let in_regions = Quantity::MPI_FILES.iter().chain(&[Quantity::IO]).map(|&of| sums.in_regions(of, team.master()));
    RankIo {
        all: team.threads.clone().map(of_thread).sum(),
        serial: (of_thread(team.master()) - in_regions.sum::<f64>()).max(0.0),
        master_through_mpi: through_mpi(team.master()),
        most_with_useful: max(team.threads.clone().map(|thread| sums.at(Quantity::USEFUL, thread) + of_thread(thread))),
    }
}

impl Efficiencies {
    /// The same figures without the hybrid models' factors, which tell ranks from threads. The multiplicative model
    /// needs no parallel regions for that, so it can be kept.
    fn without_levels(self, keeps_multiplicative: bool) -> Self {
        let parallel = self.standard.parallel;
        let StandardModel { load_balance, communication, .. } = self.standard;
        let multiplicative = MultiplicativeModel { parallel, load_balance, communication, ..Default::default() };
        let additive = AdditiveModel { parallel, ..AdditiveModel::default() };
        let cube = CubeModel { parallel, ..CubeModel::default() };
        let mut io_apart = IoApart {
            additive: WithIoFactor { io: None, model: additive },
            cube: WithIoFactor { io: None, model: cube },
            ..self.io_apart
        };
        if keeps_multiplicative {
            return Self { additive, cube, io_apart, ..self };
        }
        io_apart.multiplicative = WithIoFactor { io: None, model: multiplicative };
        Self { multiplicative, additive, cube, io_apart, ..self }
    }
}

impl RankTeams {
    /// The times of each rank, in the order of the teams.
    pub fn rank_sums(&self, sums: &LocationSums, knows_longest: bool) -> Vec<RankSums> {
        let rank = |team: &RankTeam| {
            let of_master = |quantity| sums.at(quantity, team.master());
            let useful =
                team.threads.clone().map(|at| (sums.at(Quantity::USEFUL, at), sums.in_regions(Quantity::USEFUL, at)));
            RankSums {
                in_regions: sums.in_regions(Quantity::Time, team.master()),
                outside_mpi: (of_master(Quantity::Time) - of_master(Quantity::MPI)).max(0.0),
                longest: knows_longest.then(|| of_master(Quantity::LongestComputation)),
                io: rank_io(sums, team),
                ..RankSums::of_threads(useful)
            }
        };
        self.by_rank.iter().map(rank).collect()
    }

    /// The seconds of all masters and workers in each time class that was measured.
    fn time_split(&self, sums: &LocationSums) -> TimeSplit {
        TimeSplit::new(|class| {
            let is_measured = match class {
                // A profile that lacks the metric of one of these classes has spent no time in it.
                TimeClass::Useful | TimeClass::Mpi | TimeClass::Overhead => true,
                TimeClass::OpenMp | TimeClass::Idle => self.has_all_threads,
                _ => self.has(Quantity::Class(class)),
            };
            is_measured.then(|| self.total(sums.of(Quantity::Class(class))))
        })
    }

    fn rank_times(&self, sums: &LocationSums) -> RankTimes {
        let times = || self.by_rank.iter().map(|team| sums.at(Quantity::Time, team.master()));
        let (min, max) = (times().reduce(f64::min).unwrap_or(0.0), max(times()));
        let mean = ratio(times().sum(), self.by_rank.len() as f64).unwrap_or(0.0).max(min).min(max);
        RankTimes { min, mean, max, below: ratio(mean - min, mean), above: ratio(max - mean, mean) }
    }

    /// Splits `balance`, which is MPI's Load Balance. `ranks` is in the order of the teams.
    fn node_balance(&self, ranks: &[RankSums], balance: Option<f64>) -> NodeBalance {
        // For each node: the sum of its ranks' times outside MPI, each weighted by its threads, and the number of
        // threads.
        let mut nodes = BTreeMap::<usize, (f64, f64)>::new();
        let mut ranks = ranks.iter();
        let mut most = 0.0f64;
        for teams in self.by_rank.chunk_by(|a, b| a.node == b.node) {
            let (time, threads) = nodes.entry(teams[0].node).or_default();
            for rank in ranks.by_ref().take(teams.len()) {
                *time += rank.threads * rank.outside_mpi;
                *threads += rank.threads;
                most = most.max(rank.outside_mpi);
            }
        }
        let within = balance.and(ratio(max(nodes.values().map(|(time, threads)| time / threads)).min(most), most));
        let between = balance.zip(within).and_then(|(balance, within)| ratio(balance.min(within), within));
        NodeBalance { count: nodes.len(), balance_between: between, balance_within: within }
    }

    /// All figures of the focus that has these sums.
    pub fn efficiencies(&self, sums: &LocationSums, coverage: FocusCoverage) -> Efficiencies {
        // Idle time is derived, and in other tools' profiles can lift a worker's time above its master's. So it is left
        // out.
        let runtime =
            max(self.threads().map(|thread| sums.at(Quantity::Time, thread) - sums.at(Quantity::IDLE, thread)));
        // For the whole run, an ideal network can seem slower than the real one only because the ranks start at
        // slightly different times, so the ideal runtime is capped. For a part of it, waiting can really move into the
        // focus.
        let ideal_runtime = self.ideal_runtime(sums, if coverage.is_whole_run { runtime } else { f64::INFINITY });
        let time = self.time_split(sums);
        let is_slower = |ideal: Option<f64>| ideal > Some(MAX_TRANSFER * runtime);
        let meaningless = match coverage.region_cut {
            RegionCut::Inside => Some(MeaninglessFactors::InsideRegion),
            _ if time.mpi() == 0.0 => None,
            RegionCut::PartExcluded => Some(MeaninglessFactors::PartOfRegionExcluded),
            _ if time.useful() == 0.0 => Some(MeaninglessFactors::NoComputation),
            _ if is_slower(ideal_runtime.replay) => Some(MeaninglessFactors::WaitingMovesIn),
            _ => None,
        };
        let (ideal_method, ideal) = match ideal_runtime {
            _ if meaningless.is_some() => (None, IdealRuntime::default()),
            IdealRuntime { replay: Some(_), .. } => (Some(IdealMethod::Replay), ideal_runtime),
            IdealRuntime { cube_formula: formula, .. } => (
                formula.map(|_| IdealMethod::CubeFormula),
                IdealRuntime { replay: formula, outside_regions: formula, ..ideal_runtime },
            ),
        };
        let ranks = self.rank_sums(sums, coverage.knows_longest);
        // Without all ranks there are no efficiencies, and without all threads there is only the MPI level.
        let job = self.is_complete.then(|| JobMeans::new(&ranks, runtime, ideal));
        let hybrid = job.as_ref().filter(|_| self.has_all_threads);
        let multiplicative =
            hybrid.map(JobMeans::multiplicative).or(job.as_ref().map(JobMeans::mpi_level)).unwrap_or_default();
        let sum = |quantity| self.total(sums.of(quantity));
        let has_ipc = self.has(Quantity::Instructions) && (coverage.is_whole_run || !self.counts_by_time);
        let factors = match (&job, hybrid) {
            (None, _) => IoApart::default(),
            (_, None) => IoApart::new(&ranks, runtime, ideal).mpi_level(),
            _ => IoApart::new(&ranks, runtime, ideal),
        };
        let mpi_files: f64 = Quantity::MPI_FILES.into_iter().map(sum).sum();
        let all = Efficiencies {
            runtime,
            time,
            io_apart: IoApart {
                time: sum(Quantity::IO) + mpi_files,
                communication_time: (time.mpi() - mpi_files).max(0.0),
                ..factors
            },
            meaningless,
            standard: hybrid.map(JobMeans::standard).unwrap_or_default(),
            multiplicative,
            additive: hybrid.map(JobMeans::additive).unwrap_or_default(),
            cube: hybrid.map(JobMeans::cube).unwrap_or_default(),
            ideal_runtime,
            ideal_method,
            ipc: ratio(sum(Quantity::Instructions), sum(Quantity::Cycles)).filter(|_| has_ipc),
            samples: self.has(Quantity::Samples).then(|| sum(Quantity::Samples) as u64),
            rank_times: self.rank_times(sums),
            nodes: self.node_balance(&ranks, multiplicative.mpi_load_balance),
        };
        match coverage.region_cut {
            RegionCut::Inside => all.without_levels(false),
            // The additive model and Cube's rest on parallel regions, which a pool does not have.
            _ if self.pool_size() > 0 => all.without_levels(true),
            _ => all,
        }
    }

    /// The figures of sums that come from time slices, which hold only the time classes.
    ///
    /// Slices do not tell the time inside parallel regions from that outside. So if the program `has_regions`, the
    /// additive model and Cube's have only their Parallel Efficiency.
    pub fn efficiencies_of_slices(&self, sums: &LocationSums, has_regions: bool) -> Efficiencies {
        let coverage = FocusCoverage { is_whole_run: false, knows_longest: true, region_cut: RegionCut::None };
        let all = self.as_in_slices().efficiencies(sums, coverage);
        if has_regions { all.without_levels(true) } else { all }
    }
}
