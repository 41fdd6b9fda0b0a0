//! Turns the replay's findings on one rank into values of that rank's profile.

use std::collections::{BTreeMap, HashMap};

use popmeter_metrics::{IdealNetwork, LocationKind, Metric};
use popmeter_recording::Recording;
use popmeter_replay::{
    Activity, Findings, Measure, PartnerTotals, ProgressObserver, ReplaySummary, Severity, WaitInstance,
};
use popmeter_transport::{BinomialTree, Outcome};

use super::delays::{JobComputation, divide_by_time};
use super::ideal_time::add_unchanged_time;
use super::measures::metric_of;
use super::overview::{LongWait, ReplayOverview};
use super::sub_metrics::SubMetricSplitter;
use crate::attribution::profile::{MASTER, RankProfile};
use crate::paths::resolver::PathResolver;
use crate::paths::tree::{NamedCallTree, PathId};
use crate::stream::cell::{CellPosition, PairField, ProfileCell};

/// What the replay gives one rank besides the values that it adds to the rank's profile.
pub struct RankReplay {
    pub overview: ReplayOverview,
    /// The rank's lines of the table of pairs: what it has sent to each other rank, and how long it has waited for it.
    pub pair_cells: Vec<ProfileCell>,
}

/// Maps the replay's activities to the hashes of their call paths, and those hashes back to call paths.
pub struct ActivityPaths<'a> {
    resolver: &'a PathResolver<'a>,
    /// For each hash, the first activity that has had it.
    activities: HashMap<u64, Activity>,
    /// For each hash, its path in the profile's tree, once that has been asked for.
    paths: HashMap<u64, PathId>,
}

impl<'a> ActivityPaths<'a> {
    pub fn new(resolver: &'a PathResolver<'a>) -> Self {
        Self { resolver, activities: HashMap::new(), paths: HashMap::new() }
    }

    /// The hash by which the replay is to know `activity`. This adds the activity's path to `scratch_tree`.
    pub fn identify(&mut self, activity: Activity, scratch_tree: &mut NamedCallTree) -> u64 {
        let path = resolve(activity, self.resolver, scratch_tree);
        let hash = scratch_tree.path_hash(path);
        self.activities.entry(hash).or_insert(activity);
        hash
    }

    /// The path in `tree` for a hash that [`Self::identify`] has returned. The tree must be the same in all calls.
    fn path(&mut self, hash: u64, tree: &mut NamedCallTree) -> PathId {
        *self.paths.entry(hash).or_insert_with(|| resolve(self.activities[&hash], self.resolver, tree))
    }
}

fn resolve(activity: Activity, resolver: &PathResolver<'_>, tree: &mut NamedCallTree) -> PathId {
    match activity {
        Activity::Call(node) => resolver.call(node, tree),
        Activity::Computation { from, to } => resolver.computation(from, to, tree),
    }
}

/// The waiting in `MPI_Init`. That call precedes the event log, so its times come from comparing the ranks' entries
/// and exits directly.
pub struct InitTimes {
    /// The nanoseconds from this rank's entry until the last rank's. An ideal network leaves only these of the call.
    wait_for_last_rank: u64,
    /// The nanoseconds for which this rank stayed in the call after all had entered and the first had left.
    completion: u64,
}

impl InitTimes {
    /// Takes this rank's entry into `MPI_Init` and its exit, in nanoseconds on the job's common clock.
    pub async fn agree(tree: &BinomialTree<'_>, [entry, exit]: [u64; 2]) -> Outcome<Self> {
        let [last_entry, first_exit] =
            tree.allreduce([entry, exit], |all, other| *all = [all[0].max(other[0]), all[1].min(other[1])]).await?;
        Ok(Self {
            wait_for_last_rank: last_entry.min(exit).saturating_sub(entry),
            completion: exit.saturating_sub(last_entry.max(first_exit)),
        })
    }
}

/// All that is needed to interpret one rank's findings.
pub struct FindingsContext<'a> {
    pub rank: u32,
    pub recording: &'a Recording,
    pub activities: ActivityPaths<'a>,
    pub init: InitTimes,
    pub job_computation: JobComputation,
    /// By how many nanoseconds this rank's clock may differ from rank 0's.
    pub clock_uncertainty: u64,
}

impl FindingsContext<'_> {
    /// Adds the values among `findings` to `profile`, and returns the rest. `observer` tells the replay's duration.
    pub fn add_findings(
        mut self,
        findings: Findings,
        profile: &mut RankProfile,
        observer: &dyn ProgressObserver,
    ) -> RankReplay {
        let Findings { values, pairs, worst, summary } = findings;
        self.add_values(values, &summary, profile);
        let mut longest_waits = BTreeMap::new();
        for (state, instances) in worst {
            let locate = |WaitInstance { length, start, location, partner, activity }| {
                let path = self.activities.path(activity, &mut profile.tree);
                LongWait { nanos: length, start, rank: self.rank, thread: location, partner, path }
            };
            longest_waits.insert(state, instances.into_iter().map(locate).collect());
        }
        let seconds = observer.elapsed().as_secs_f64();
        RankReplay {
            overview: ReplayOverview { summary, seconds, clock_uncertainty: self.clock_uncertainty, longest_waits },
            pair_cells: pairs.into_iter().flat_map(|(partner, pair)| pair_cells(self.rank, partner, pair)).collect(),
        }
    }

    fn add_values(&mut self, values: Vec<Severity>, summary: &ReplaySummary, profile: &mut RankProfile) {
        let has_critical_path = summary.no_path.is_none();
        let workers = self.recording.count(LocationKind::Worker);
        let sample_period = self.recording.sample_period.unwrap_or(0);

        add_unchanged_time(profile);
        let splitter = SubMetricSplitter::new(profile);
        if let Some(path) = profile.init_call {
            splitter.split_off(profile, Metric::InitCompletion, path, MASTER, self.init.completion);
            for network in IdealNetwork::ALL {
                profile.add(network.metric(), path, MASTER, self.init.wait_for_last_rank);
            }
        }

        for Severity { measure, activity, location: thread, value } in values {
            // The log may hold events of a thread that has no location in the recording.
            if thread as usize >= self.recording.threads.len() {
                continue;
            }
            let (metric, path) = (metric_of(measure), self.activities.path(activity, &mut profile.tree));
            match measure {
                // These are parts of times and counts that the recorder has measured.
                Measure::Wait(_)
                | Measure::LateSenders { .. }
                | Measure::LateReceivers { .. }
                | Measure::UnneededSynchronisations => splitter.split_off(profile, metric, path, thread, value),
                Measure::Waits | Measure::Ideal(_) | Measure::WaitError | Measure::IdealError => {
                    profile.add(metric, path, thread, value)
                }
                Measure::CriticalPath => {
                    for (part, nanos) in divide_by_time(profile, thread, path, value) {
                        profile.add(metric, part, thread, nanos);
                    }
                }
                // The other threads, which follow the workers, do not count in the mean work.
                Measure::Work if has_critical_path && thread <= workers => {
                    for (part, nanos) in divide_by_time(profile, thread, path, value) {
                        profile.add_work(part, nanos);
                    }
                }
                Measure::ShortTermCost(_) | Measure::LongTermCost(_) => {
                    for (part, nanos) in self.job_computation.divide_cost(profile, thread, path, value, sample_period) {
                        profile.add(metric, part, thread, nanos);
                    }
                }
                Measure::Work => {}
            }
        }
    }
}

fn pair_cells(rank: u32, partner: u32, pair: PartnerTotals) -> [ProfileCell; 3] {
    let cell = |field, value| ProfileCell { position: CellPosition::Pair { rank, partner, field }, value };
    [
        cell(PairField::MessagesSent, pair.messages_sent),
        cell(PairField::BytesSent, pair.bytes_sent),
        cell(PairField::NanosWaited, pair.waited_for),
    ]
}
