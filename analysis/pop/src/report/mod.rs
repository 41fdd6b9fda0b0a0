//! The report: one model for the terminal and for `summary.json`. Times are in seconds.

pub(crate) mod advice;
pub(crate) mod caveats;
pub(crate) mod issue_patterns;
pub(crate) mod trees;

use serde::Serialize;

use self::advice::Advice;
use crate::focus::request::Period;
use crate::format::json::pretty_json;
use crate::models::efficiencies::{Efficiencies, NodeBalance, RankTimes};
use crate::models::hybrid::{AdditiveModel, CubeModel, MultiplicativeModel};
use crate::models::ideal_runtime::{IdealMethod, IdealRuntime};
use crate::models::standard::StandardModel;
use crate::models::time_split::TimeSplit;
use crate::rank_set::RankSet;
use crate::sections::counters::CounterSummary;
use crate::sections::hot_spots::HotSpot;
use crate::sections::io::IoSummary;
use crate::sections::machine::MachineSummary;
use crate::sections::replay_record::ReplayStatistics;
use crate::sections::slices::SliceEfficiencies;
use crate::sections::waits::{CriticalPathEntry, DelaySource, WaitStateTotal};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub format: u32,
    pub complete: bool,
    /// The tool that has measured the run, if it was not popmeter.
    pub measured_by: Option<String>,
    pub program: String,
    pub ranks: usize,
    /// The threads that the efficiencies and `time` cover.
    pub locations: usize,
    pub focus: Vec<String>,
    pub exclude: Vec<String>,
    /// Whether call paths have been cut out of the profile.
    pub partial: bool,
    pub selected_ranks: Option<RankSet>,
    /// The slices that the times and efficiencies cover. `io` and `measurement` stay those of the whole run.
    pub period: Option<Period<f64>>,
    pub whole: bool,
    pub runtime: f64,
    pub time: TimeSplit,
    /// Time in runtimes other than MPI and OpenMP, if another tool has measured any.
    pub other_runtimes: Option<f64>,
    pub gpu: Option<Gpu>,
    pub standard: StandardModel,
    pub multiplicative: MultiplicativeModel,
    pub additive: AdditiveModel,
    pub cube: CubeModel,
    pub rank_times: RankTimes,
    pub nodes: NodeBalance,
    pub ipc: Option<f64>,
    pub counters: Option<CounterSummary>,
    pub io: IoSummary,
    pub helpers: HelperThreads,
    /// Those with the most computation, if the run was sampled.
    pub computation: Option<Vec<HotSpot>>,
    /// Those with the most MPI time, on any thread.
    pub mpi_call_paths: Vec<MpiCallPath>,
    /// The outermost parallel regions that lose most.
    pub parallel_regions: Vec<RegionLoss>,
    pub ideal_runtime: IdealRuntime,
    /// Which of those Serialisation and Transfer rest on.
    pub ideal_method: Option<IdealMethod>,
    /// Each list has the largest first.
    pub wait_states: Option<Vec<WaitStateTotal>>,
    pub causes: Option<Vec<DelaySource>>,
    pub critical_path: Option<Vec<CriticalPathEntry>>,
    pub replay: Option<ReplayStatistics>,
    pub measurement: MeasurementCost,
    pub machine: Option<MachineSummary>,
    pub over_time: Option<Vec<SliceEfficiencies>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_region: Option<Vec<Phase>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_executable: Option<Vec<Executable>>,
    #[serde(flatten)]
    pub advice: Advice,
    /// What spoils the figures.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// Accelerators, which are left out of the efficiencies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Gpu {
    pub streams: usize,
    /// The time of all kernels.
    pub computation: f64,
}

/// Threads outside the masters' teams, which are left out of the efficiencies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct HelperThreads {
    pub threads: usize,
    pub mpi: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MpiCallPath {
    /// From the outermost function to the MPI call.
    pub path: Vec<String>,
    /// Of the call, if the path has just one place for it.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub time: f64,
    /// The part of that in wait states.
    pub waiting: Option<f64>,
    pub calls: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RegionLoss {
    pub path: Vec<String>,
    /// What all threads spent in it without computing.
    pub lost: f64,
    /// That as a share of all time: its part of the loss in the additive OpenMP Parallel Efficiency.
    pub share: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Phase {
    pub path: Vec<String>,
    #[serde(flatten)]
    pub efficiencies: Efficiencies,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Executable {
    pub name: String,
    pub ranks: RankSet,
    #[serde(flatten)]
    pub efficiencies: Efficiencies,
}

/// What measuring cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct MeasurementCost {
    pub calls: u64,
    pub empty_polls: u64,
    /// Per location.
    pub calls_per_second: Option<f64>,
    /// The calls times what an empty call cost at the start, as a share of all time.
    pub estimated_overhead: Option<f64>,
    pub reduction_seconds: Option<f64>,
    pub samples: Option<u64>,
    /// For the whole run: the CPU time of all threads in the sampler.
    pub sampling_seconds: Option<f64>,
}

impl Report {
    /// Whether some call paths are left out besides start-up.
    pub fn is_focused(&self) -> bool {
        !self.focus.is_empty() || !self.exclude.is_empty() || self.partial
    }

    pub fn json(&self) -> String {
        pretty_json(self)
    }
}
