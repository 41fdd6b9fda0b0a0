//! The report: one model for the terminal and for `summary.json`. Times are in seconds.

use serde::Serialize;

use crate::{
    Additive, Advice, Cause, Counters, CriticalStep, CubeModel, Executable, HotSpot, Io, Machine, Multiplicative,
    Nodes, Period, Phase, RankTimes, Ranks, Replay, Slice, Standard, TimeSplit, WaitState,
};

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
    pub selected_ranks: Option<Ranks>,
    /// The slices that the times and efficiencies cover. `io` and `measurement` stay those of the whole run.
    pub period: Option<Period<f64>>,
    pub whole: bool,
    pub runtime: f64,
    pub time: TimeSplit,
    /// Time in runtimes other than MPI and OpenMP, if another tool has measured any.
    pub other_runtimes: Option<f64>,
    pub gpu: Option<Gpu>,
    pub standard: Standard,
    pub multiplicative: Multiplicative,
    pub additive: Additive,
    pub cube: CubeModel,
    pub rank_times: RankTimes,
    pub nodes: Nodes,
    pub ipc: Option<f64>,
    pub counters: Option<Counters>,
    pub io: Io,
    pub helpers: Helpers,
    /// Those with the most computation, if the run was sampled.
    pub computation: Option<Vec<HotSpot>>,
    /// Those with the most MPI time, on any thread.
    pub mpi_call_paths: Vec<CallPath>,
    /// The outermost parallel regions that lose most.
    pub parallel_regions: Vec<RegionLoss>,
    pub ideal_runtime: IdealRuntime,
    /// Which of those Serialisation and Transfer rest on.
    pub ideal_method: Option<IdealMethod>,
    /// Each list has the largest first.
    pub wait_states: Option<Vec<WaitState>>,
    pub causes: Option<Vec<Cause>>,
    pub critical_path: Option<Vec<CriticalStep>>,
    pub replay: Option<Replay>,
    pub measurement: MeasurementCost,
    pub machine: Option<Machine>,
    pub over_time: Option<Vec<Slice>>,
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

/// The runtime on an ideal network, by each method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct IdealRuntime {
    /// Behind the standard and the multiplicative model.
    pub replay: Option<f64>,
    /// Behind the additive model and Cube's: MPI calls in parallel regions keep their length.
    pub outside_regions: Option<f64>,
    /// For comparing with other tools.
    pub all_eager: Option<f64>,
    pub cube_formula: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IdealMethod {
    Replay,
    CubeFormula,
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
pub struct Helpers {
    pub threads: usize,
    pub mpi: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallPath {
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
        crate::json::pretty(self)
    }
}
