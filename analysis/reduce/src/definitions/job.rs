//! The definitions of a set of ranks, and how those of two sets are merged.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use popmeter_metrics::{LocationKind, Paradigm, Requirement};
use popmeter_pop::{LineTable, LineTableBuilder};
use popmeter_recording::{ModuleId, ModuleKind, NodeReadings, Recording, UntimedCalls};
use popmeter_transport::Failure;
use serde::{Deserialize, Serialize};

use super::gpus::JobGpus;
use super::setup;
use crate::attribution::os_usage;
use crate::attribution::profile::{IncompletePaths, RankProfile};
use crate::attribution::thread_places::ThreadPlaces;
use crate::input::{Ending, Grid, ProcessInput, ProcessMeasurement};
use crate::parameters::JobParameters;
use crate::paths::tree::{NamedCallTree, PathId};
use crate::replay::overview::ReplayOverview;

/// What the system tree of the profile needs to know of one rank.
#[derive(Serialize, Deserialize)]
pub struct RankDescription {
    pub rank: u32,
    pub host: String,
    pub program: String,
    /// The number of OpenMP worker threads, without the master.
    pub workers: u32,
    /// The number of threads in its pool, and of all other threads.
    pub pool: u32,
    pub helpers: u32,
    /// For each of its devices, the number that the device has on the host.
    pub devices: Vec<u32>,
    pub grids: Vec<Grid>,
    /// The logical CPUs that its threads may use.
    pub cpus: Vec<RangeInclusive<u32>>,
    /// Only the ranks that have read their node's meters have this, which is usually one on each node.
    pub node: Option<Box<NodeReadings>>,
}

fn allowed_cpus(recording: &Recording) -> Vec<RangeInclusive<u32>> {
    let usages = recording.threads.iter().filter_map(|thread| thread.usage.as_ref());
    let cpus = Vec::from_iter(BTreeSet::from_iter(usages.flat_map(|usage| usage.cores.iter().copied())));
    cpus.chunk_by(|&cpu, &next| cpu + 1 == next).map(|run| run[0]..=run[run.len() - 1]).collect()
}

/// The ranks that have ended early in the same way.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct EndedRanks {
    pub count: u32,
    pub lowest: u32,
}

/// The definitions of one rank and the ranks below it in the tree. On rank 0, they are those of the whole job.
#[derive(Serialize, Deserialize)]
pub struct Definitions {
    pub tree: NamedCallTree,
    pub parameters: JobParameters,
    /// The ranks that have a measurement, in ascending order.
    pub ranks: Vec<RankDescription>,
    /// The other ranks, each with the reason why it has none.
    pub missing: Vec<Failure>,
    /// Each distinct note, with the number of ranks that have made it.
    pub notes: BTreeMap<String, u32>,
    /// Each distinct warning, with the number of ranks that have made it.
    pub warnings: BTreeMap<String, u32>,
    /// The ranks whose measurement stops before the regular end of the run, by the cause.
    pub endings: BTreeMap<Ending, EndedRanks>,
    /// The attributes that say how the run was set up, by their keys.
    pub setup: BTreeMap<String, String>,
    pub last_seen: ThreadPlaces,
    /// Where in the source the samples of these ranks have fallen.
    pub lines: LineTable,
    pub replay: Option<ReplayOverview>,
    pub measured: MeasuredFeatures,
    pub limits: MeasurementLimits,
    pub gpus: JobGpus,
    /// The CPU time that all threads have spent in taking samples.
    pub sampling_nanos: u64,
    /// The time that all threads have spent on reading hardware counters.
    pub counter_nanos: u64,
    /// The samples that have interrupted popmeter's own code, and the time that they stand for.
    pub own_code_samples: u64,
    pub own_code_nanos: u64,
    pub untimed: UntimedCalls,
    /// What measuring one call costs. This is the least of the ranks' figures, since a higher one comes from a
    /// calibration that was interrupted.
    pub nanos_per_call: Option<u64>,
}

/// What the ranks have measured. This decides which metrics the profile declares.
#[derive(Serialize, Deserialize)]
pub struct MeasuredFeatures {
    /// The paradigms of which some rank has a value in a metric that requires the paradigm.
    paradigms: BTreeSet<Paradigm>,
    /// Whether any rank has had the measurement of POSIX and stdio calls switched on, and whether any has had it off.
    pub has_rank_with_io: bool,
    pub has_rank_without_io: bool,
    /// Whether any rank was sampled.
    pub has_samples: bool,
    /// Whether all ranks have the operating system's counts.
    pub has_os_usage: bool,
    /// Whether those counts include the time in the kernel on all ranks.
    has_kernel_time: bool,
    /// Whether all ranks have told loops that only poll from computation.
    has_polling_loops: bool,
    /// Whether all ranks have counted their messages by size.
    has_message_sizes: bool,
    /// Whether some rank has not read its counters at samples, so that its functions get their counts by time alone.
    pub has_counts_by_time: bool,
}

/// Where the measurement is less complete or less exact than usual. The profile's notes tell the user of each.
#[derive(Default, Serialize, Deserialize)]
pub struct MeasurementLimits {
    /// Why some rank may have OpenMP threads that were not measured.
    pub unmeasured_threads: Option<String>,
    /// Whether some thread blocks the sampler's signal, or has got no timer.
    pub has_unsampled_threads: bool,
    /// Whether call paths lead through generated code, and whether some rank has no names for that.
    pub has_generated_code: bool,
    pub has_unnamed_generated_code: bool,
    /// Whether the metric for the longest computation in parallel regions is incomplete.
    pub longest_unknown: bool,
    /// The names of the instrumented functions that the recorder stopped measuring, as they were tiny and frequent.
    pub muted_functions: BTreeSet<String>,
    /// How many marked regions did not begin and end in order.
    pub repaired_regions: u64,
    /// How many calls were left by a jump, such as `longjmp`.
    pub abandoned_calls: u64,
    pub incomplete_paths: IncompletePaths,
    /// Whether deep recursion was folded into its last level.
    pub folded_recursion: bool,
    /// How many cached call paths were compared with a fresh unwind, if the user has asked for that check.
    pub checked_paths: Option<u64>,
    /// How many of the checked paths differed.
    pub wrong_paths: u64,
}

impl Definitions {
    /// The definitions of a rank before any measurement is added. Their call tree has only its root.
    pub fn new(process: &ProcessInput, parameters: &JobParameters, notes: &[String]) -> Self {
        Self {
            tree: NamedCallTree::new(&process.program),
            parameters: parameters.clone(),
            ranks: Vec::new(),
            missing: Vec::new(),
            notes: notes.iter().map(|note| (note.clone(), 1)).collect(),
            warnings: BTreeMap::new(),
            endings: BTreeMap::new(),
            setup: BTreeMap::new(),
            last_seen: ThreadPlaces::default(),
            lines: LineTable::default(),
            replay: None,
            measured: MeasuredFeatures::OF_NO_RANK,
            limits: MeasurementLimits::default(),
            gpus: JobGpus::default(),
            sampling_nanos: 0,
            counter_nanos: 0,
            own_code_samples: 0,
            own_code_nanos: 0,
            untimed: UntimedCalls::default(),
            nanos_per_call: None,
        }
    }

    /// Fills in new definitions with their rank's measurement. Returns, for each call path of `profile`, its id here.
    pub fn describe_rank(
        &mut self,
        rank: u32,
        process: &ProcessInput,
        measurement: &ProcessMeasurement,
        profile: &RankProfile,
        replay: Option<&ReplayOverview>,
    ) -> Vec<PathId> {
        let recording = &measurement.recording;
        self.ranks.push(RankDescription {
            rank,
            host: process.host.clone(),
            program: process.program.clone(),
            workers: recording.count(LocationKind::Worker),
            pool: recording.count(LocationKind::Pool),
            helpers: recording.count(LocationKind::Helper),
            devices: profile.devices.clone(),
            grids: measurement.grids.clone(),
            cpus: allowed_cpus(recording),
            node: None,
        });
        self.warnings = os_usage::warnings(recording).into_iter().map(|warning| (warning, 1)).collect();
        if let Some(ending) = measurement.ending {
            self.endings.insert(ending, EndedRanks { count: 1, lowest: rank });
        }
        self.setup = setup::attributes(rank, measurement);
        self.last_seen = profile.last_seen.clone();
        self.measured = MeasuredFeatures::of_rank(measurement, profile);
        self.limits = MeasurementLimits::of_rank(measurement, profile);
        self.gpus = JobGpus::of_rank(&recording.gpu, profile.shared_device_error_nanos, self.parameters.window_nanos);
        self.sampling_nanos = recording.sampling_nanos;
        self.counter_nanos = recording.counter_nanos;
        self.own_code_samples = recording.own_code_samples;
        self.own_code_nanos = recording.own_code_nanos;
        self.untimed = recording.untimed;
        self.nanos_per_call = measurement.nanos_per_call;

        let new_ids = self.tree.merge(&profile.tree);
        self.lines = profile.lines.clone().moved(|path| Some(new_ids[path as usize]));
        self.replay = replay.cloned();
        if let Some(replay) = &mut self.replay {
            replay.renumber_paths(&new_ids);
        }
        new_ids
    }

    /// Adds the definitions of higher ranks. Returns, for each call path of `other`, its id here.
    pub(super) fn merge(&mut self, other: Self) -> Vec<PathId> {
        self.ranks.extend(other.ranks);
        self.missing.extend(other.missing);
        for (note, ranks) in other.notes {
            *self.notes.entry(note).or_default() += ranks;
        }
        for (warning, ranks) in other.warnings {
            *self.warnings.entry(warning).or_default() += ranks;
        }
        for (ending, ranks) in other.endings {
            self.endings.entry(ending).or_insert(EndedRanks { count: 0, ..ranks }).count += ranks.count;
        }
        self.setup.extend(other.setup);
        self.last_seen.merge(other.last_seen);
        self.measured.merge(other.measured);
        self.limits.merge(other.limits);
        self.gpus.merge(other.gpus);
        self.sampling_nanos += other.sampling_nanos;
        self.counter_nanos += other.counter_nanos;
        self.own_code_samples += other.own_code_samples;
        self.own_code_nanos += other.own_code_nanos;
        self.untimed.add(other.untimed);
        self.nanos_per_call = self.nanos_per_call.into_iter().chain(other.nanos_per_call).min();

        let new_ids = self.tree.merge(&other.tree);
        let tables = [std::mem::take(&mut self.lines), other.lines.moved(|path| Some(new_ids[path as usize]))];
        self.lines = LineTableBuilder::from_iter(tables).finish();
        if let (Some(replay), Some(mut other)) = (&mut self.replay, other.replay) {
            other.renumber_paths(&new_ids);
            replay.merge(other);
        }
        new_ids
    }

    /// The number of ranks, with or without a measurement.
    pub fn size(&self) -> usize {
        self.ranks.len() + self.missing.len()
    }

    /// Whether the job has what a metric requires in order to be declared in the profile.
    pub fn meets(&self, requirement: Requirement) -> bool {
        let replay = self.replay.as_ref().map(|replay| &replay.summary);
        match requirement {
            // File I/O has a setting. If that is on, a run without any file call has measured a true zero.
            Requirement::Paradigm(Paradigm::Io) => self.measured.has_rank_with_io,
            Requirement::Paradigm(paradigm) => self.measured.paradigms.contains(&paradigm),
            Requirement::Samples => self.measured.has_samples,
            Requirement::OsUsage => self.measured.has_os_usage,
            Requirement::KernelTime => self.measured.has_kernel_time,
            Requirement::PollingLoops => self.measured.has_polling_loops,
            Requirement::MessageSizes => self.measured.has_message_sizes,
            Requirement::ThreadPool => self.ranks.iter().any(|rank| rank.pool > 0),
            Requirement::Devices => self.ranks.iter().any(|rank| !rank.devices.is_empty()),
            Requirement::CutShort => !self.endings.is_empty(),
            Requirement::Counters => !self.parameters.events.shared.is_empty(),
            Requirement::Replay => replay.is_some(),
            Requirement::SampledReplay => replay.is_some_and(|replay| replay.sample.is_some()),
            Requirement::BackwardPass => replay.is_some_and(|replay| replay.no_path.is_none()),
            Requirement::OtherTool => false,
        }
    }
}

impl MeasuredFeatures {
    /// The value that changes nothing when it is merged with another.
    const OF_NO_RANK: Self = Self {
        paradigms: BTreeSet::new(),
        has_rank_with_io: false,
        has_rank_without_io: false,
        has_samples: false,
        has_os_usage: true,
        has_kernel_time: true,
        has_polling_loops: true,
        has_message_sizes: true,
        has_counts_by_time: false,
    };

    fn of_rank(measurement: &ProcessMeasurement, profile: &RankProfile) -> Self {
        let mut paradigms = BTreeSet::new();
        for metric in profile.values.iter().filter_map(|value| value.metric.fixed()) {
            for requirement in metric.requirements() {
                if let Requirement::Paradigm(paradigm) = requirement {
                    paradigms.insert(paradigm);
                }
            }
        }
        let recording = &measurement.recording;
        Self {
            paradigms,
            has_rank_with_io: measurement.has_io,
            has_rank_without_io: !measurement.has_io,
            has_samples: recording.sample_period.is_some(),
            has_os_usage: os_usage::is_complete(recording),
            has_kernel_time: os_usage::has_kernel_time(recording),
            has_polling_loops: recording.has_polling_loops,
            has_message_sizes: recording.has_message_sizes,
            has_counts_by_time: !recording.has_counts_at_samples,
        }
    }

    fn merge(&mut self, other: Self) {
        self.paradigms.extend(other.paradigms);
        self.has_rank_with_io |= other.has_rank_with_io;
        self.has_rank_without_io |= other.has_rank_without_io;
        self.has_samples |= other.has_samples;
        self.has_os_usage &= other.has_os_usage;
        self.has_kernel_time &= other.has_kernel_time;
        self.has_polling_loops &= other.has_polling_loops;
        self.has_message_sizes &= other.has_message_sizes;
        self.has_counts_by_time |= other.has_counts_by_time;
    }
}

impl MeasurementLimits {
    fn of_rank(measurement: &ProcessMeasurement, profile: &RankProfile) -> Self {
        let Recording { quality, modules, nodes, known_functions, .. } = &measurement.recording;
        let is_generated =
            |module: ModuleId| modules.get(module as usize).is_some_and(|it| it.kind == ModuleKind::Generated);
        let has_generated_code =
            nodes.iter().any(|node| node.frame.address().is_some_and(|at| is_generated(at.module)));
        Self {
            has_generated_code,
            has_unnamed_generated_code: has_generated_code && !known_functions.iter().any(|it| is_generated(it.module)),
            unmeasured_threads: measurement.unmeasured_threads.clone(),
            has_unsampled_threads: quality.has_unsampled_threads,
            longest_unknown: quality.longest_unknown,
            muted_functions: profile.muted_functions.clone(),
            repaired_regions: quality.repaired_regions,
            abandoned_calls: quality.abandoned_calls,
            incomplete_paths: profile.incomplete_paths,
            folded_recursion: quality.folded_recursion,
            checked_paths: quality.checked_paths,
            wrong_paths: quality.wrong_paths,
        }
    }

    fn merge(&mut self, other: Self) {
        self.unmeasured_threads = self.unmeasured_threads.take().or(other.unmeasured_threads);
        self.has_unsampled_threads |= other.has_unsampled_threads;
        self.has_generated_code |= other.has_generated_code;
        self.has_unnamed_generated_code |= other.has_unnamed_generated_code;
        self.longest_unknown |= other.longest_unknown;
        self.muted_functions.extend(other.muted_functions);
        self.repaired_regions += other.repaired_regions;
        self.abandoned_calls += other.abandoned_calls;
        self.incomplete_paths.unknown_callers += other.incomplete_paths.unknown_callers;
        self.incomplete_paths.omitted_frames += other.incomplete_paths.omitted_frames;
        self.incomplete_paths.pooled += other.incomplete_paths.pooled;
        self.folded_recursion |= other.folded_recursion;
        if let Some(checked) = other.checked_paths {
            *self.checked_paths.get_or_insert(0) += checked;
        }
        self.wrong_paths += other.wrong_paths;
    }
}
