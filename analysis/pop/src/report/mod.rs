//! The [`Report`]: one data structure behind both the text on the terminal and `summary.json`.
//!
//! The names and the order of its fields are the keys of that JSON, so they must not change. Times are in seconds, and
//! a `path` is the names of the regions from the outermost function inwards. This folder has only the data and what
//! follows from it directly: `advice` has the types of the findings, `budget` those of the losses, `issue_patterns` their wording, `trees` and `tree_lines` the
//! efficiency trees as they are shown, and `caveats` the notes on the figures. A [`crate::Fold`] fills a report in.

pub(crate) mod advice;
pub(crate) mod budget;
pub(crate) mod caveats;
pub(crate) mod issue_patterns;
pub(crate) mod tree_lines;
pub(crate) mod trees;

use serde::Serialize;

use self::advice::Advice;
use self::trees::EfficiencyTrees;
use crate::focus::request::{Peaks, Period};
use crate::format::json::pretty_json;
use crate::models::efficiencies::{Efficiencies, MeaninglessFactors, NodeBalance, RankTimes};
use crate::models::hybrid::{AdditiveModel, CubeModel, MultiplicativeModel};
use crate::models::ideal_runtime::{IdealMethod, IdealRuntime};
use crate::models::io_apart::IoApart;
use crate::models::standard::StandardModel;
use crate::models::time_split::TimeSplit;
use crate::rank_set::RankSet;
use crate::sections::computation::counters::CounterSummary;
use crate::sections::computation::hot_functions::HotFunction;
use crate::sections::computation::hot_spots::HotSpot;
use crate::sections::computation::library_times::LibraryTime;
use crate::sections::computation::source_lines::{HotLine, HotLoop};
use crate::sections::devices::Gpu;
use crate::sections::io::IoSummary;
use crate::sections::machine::MachineSummary;
use crate::sections::mpi::mpi_functions::MpiFunction;
use crate::sections::mpi::replay_record::ReplayStatistics;
use crate::sections::mpi::waits::{CriticalPathEntry, DelaySource, WaitStateTotal};
use crate::sections::node_record::{Energy, MemoryTraffic};
use crate::sections::setup::Setup;
use crate::sections::slices::SliceEfficiencies;

/// All that popmeter says of one run, for one focus of analysis. Each list of call paths has the largest first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// The version of this layout.
    pub format: u32,
    /// Whether the profile has all of the job's processes. If not, there are no efficiencies.
    pub complete: bool,
    /// The tool that has measured the run, if it was not popmeter.
    pub measured_by: Option<String>,
    pub program: String,
    pub setup: Setup,
    /// The number of ranks that the report covers.
    pub ranks: usize,
    /// The number of threads that the efficiencies and `time` cover: all masters, OpenMP workers and threads of pools.
    pub locations: usize,
    /// How many of those are threads of pools. If there are any, the efficiencies rest on samples.
    pub pool_threads: usize,
    /// The patterns of `--focus`.
    pub focus: Vec<String>,
    /// The patterns of `--exclude`.
    pub exclude: Vec<String>,
    /// Whether the profile is a cut, from which `popmeter cut` has taken call paths out.
    pub partial: bool,
    /// The ranks of `--ranks`, if that was given.
    pub selected_ranks: Option<RankSet>,
    /// The time slices that the times and efficiencies cover, if a period was asked for. `io` and `measurement` stay
    /// those of the whole run.
    pub period: Option<Period<f64>>,
    /// Whether start-up and the time with the measurement stopped are included.
    pub whole: bool,
    /// The longest time that any thread spends in the focus, without idle time.
    pub runtime: f64,
    pub time: TimeSplit,
    /// The time in runtimes other than MPI and OpenMP, such as CUDA, if another tool has measured any. It includes
    /// the class for GPU runtimes in `time`.
    pub other_runtimes: Option<f64>,
    /// `None` if the run has not used a GPU.
    pub gpu: Option<Gpu>,
    pub standard: StandardModel,
    pub multiplicative: MultiplicativeModel,
    pub additive: AdditiveModel,
    pub cube: CubeModel,
    /// The same four models with file I/O as a factor of its own.
    pub io_apart: IoApart,
    #[serde(skip)]
    pub meaningless: Option<MeaninglessFactors>,
    /// The lines of `io_apart` that this run has, as they are shown.
    pub tree: EfficiencyTrees,
    pub rank_times: RankTimes,
    pub nodes: NodeBalance,
    /// Instructions per cycle in useful time.
    pub ipc: Option<f64>,
    pub counters: Option<CounterSummary>,
    pub io: IoSummary,
    pub helpers: HelperThreads,
    /// The call paths with the most useful time. `None` if popmeter has measured the run without sampling.
    pub computation: Option<Vec<HotSpot>>,
    /// The same time by function of the program, and by the libraries that each calls.
    pub hot_functions: Option<Vec<HotFunction>>,
    /// The source lines and the loops with the most useful time. `None` if the profile has no table of lines.
    pub hot_lines: Option<Vec<HotLine>>,
    pub hot_loops: Option<Vec<HotLoop>>,
    /// All lines with samples, of which `hot_lines` has the first.
    #[serde(skip)]
    pub all_lines: Vec<HotLine>,
    /// The share of the useful time that has a source line.
    pub line_coverage: Option<f64>,
    /// The useful time by library. `None` if the profile does not tell.
    pub libraries: Option<Vec<LibraryTime>>,
    /// What the nodes' own meters have counted. These are known only for the whole run.
    pub energy: Option<Energy>,
    pub memory_traffic: Option<MemoryTraffic>,
    /// What the advice has compared the rates with.
    pub peaks: Peaks,
    /// The call paths with the most MPI time, on any thread.
    pub mpi_call_paths: Vec<MpiCallPath>,
    pub mpi_functions: Vec<MpiFunction>,
    /// The outermost parallel regions that lose most time.
    pub parallel_regions: Vec<RegionLoss>,
    pub ideal_runtime: IdealRuntime,
    /// Which of the figures in `ideal_runtime` Serialisation and Transfer rest on.
    pub ideal_method: Option<IdealMethod>,
    /// `None` unless the run was replayed or analysed by Scalasca. The same holds for the next two lists.
    pub wait_states: Option<Vec<WaitStateTotal>>,
    pub causes: Option<Vec<DelaySource>>,
    pub critical_path: Option<Vec<CriticalPathEntry>>,
    pub replay: Option<ReplayStatistics>,
    pub measurement: MeasurementCost,
    pub machine: Option<MachineSummary>,
    /// The figures of each time slice, if the profile has slices.
    pub over_time: Option<Vec<SliceEfficiencies>>,
    /// Present only with `--by-region`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_region: Option<Vec<Phase>>,
    /// Present only with `--by-executable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_executable: Option<Vec<Executable>>,
    #[serde(flatten)]
    pub advice: Advice,
    /// Sentences on what may make the figures mislead. The text shows them first.
    pub warnings: Vec<String>,
    /// Sentences on what the figures leave out, or how they came about. The text shows them last.
    pub notes: Vec<String>,
}

/// The threads that have made measured calls but are in no master's OpenMP team. They are left out of the efficiencies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct HelperThreads {
    pub threads: usize,
    /// Their time in MPI.
    pub mpi: f64,
}

/// One MPI call path, with its figures summed over all threads.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MpiCallPath {
    /// The regions from the outermost function to the MPI call.
    pub path: Vec<String>,
    /// The innermost name in `path` that is the program's own, and not a library's.
    pub function: String,
    /// The source file of the call, if the path has only one call site. `line` belongs to it.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub time: f64,
    /// The part of `time` that is in wait states, if those are known.
    pub waiting: Option<f64>,
    pub calls: u64,
    /// The bytes sent plus the bytes received.
    pub bytes: u64,
}

/// The time that one outermost OpenMP parallel region loses.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RegionLoss {
    pub path: Vec<String>,
    /// The time that all threads have spent in the region without computing.
    pub lost: f64,
    /// `lost` as a share of all threads' time. It is this region's part of the loss in the additive model's OpenMP
    /// Parallel Efficiency.
    pub share: Option<f64>,
}

/// The efficiencies of one phase of the program: a marked region, function or parallel region with all that it calls.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Phase {
    pub path: Vec<String>,
    #[serde(flatten)]
    pub efficiencies: Efficiencies,
}

/// The efficiencies of the ranks that run one executable, in a job that may have several.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Executable {
    pub name: String,
    pub ranks: RankSet,
    #[serde(flatten)]
    pub efficiencies: Efficiencies,
}

/// The calls and tasks that were counted but not timed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct UntimedCallSummary {
    pub calls: u64,
    /// The seconds that they have got from samples, and one standard deviation of that.
    pub time: f64,
    pub error: f64,
}

/// What measuring has cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct MeasurementCost {
    /// The measured calls and regions of all threads.
    pub calls: u64,
    /// The MPI tests and probes that found nothing.
    pub empty_polls: u64,
    /// Those of them that were made in loops that only wait. They do not count in `estimated_overhead`.
    pub waiting_polls: Option<u64>,
    /// The calls per second of one thread.
    pub calls_per_second: Option<f64>,
    /// The calls of the whole run that were too frequent to time, if there were any.
    pub untimed: Option<UntimedCallSummary>,
    /// The cost of the calls, of the samples and of the time class `overhead`, as a share of all time. Each timed call is
    /// taken to cost what an empty one did at the start of the run, unless samples have found more in popmeter's code.
    /// That cost also counts for the threads that are idle meanwhile.
    pub estimated_overhead: Option<f64>,
    /// How long it has taken to merge the ranks' recordings into the profile.
    pub reduction_seconds: Option<f64>,
    pub samples: Option<u64>,
    /// The CPU time that all threads have spent taking samples, over the whole run.
    pub sampling_seconds: Option<f64>,
}

impl Report {
    /// Whether call paths other than start-up are left out, by a focus, an exclusion or a cut.
    pub fn is_focused(&self) -> bool {
        !self.focus.is_empty() || !self.exclude.is_empty() || self.partial
    }

    /// The report as `summary.json` holds it.
    pub fn json(&self) -> String {
        pretty_json(self)
    }

    /// The longest instances of all wait states, the longest first, each with the title of its state.
    pub fn longest_waits(&self) -> Vec<(&str, &crate::RecordedWait<Vec<String>>)> {
        let states = self.wait_states.iter().flatten();
        let mut waits = Vec::from_iter(states.flat_map(|state| state.worst.iter().map(|wait| (&*state.title, wait))));
        waits.sort_by(|a, b| b.1.length.total_cmp(&a.1.length));
        waits
    }
}
