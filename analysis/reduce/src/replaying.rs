//! Runs the replay on a rank's log, and adds what it finds to that rank's values.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use popmeter_eventlog::Log;
use popmeter_metrics::{CallClass, LocationKind, Paradigm, WaitState};
use popmeter_pop::convention::IDEAL_METRICS;
use popmeter_recording::{NodeId, Operation, ROOT};
use popmeter_replay::{
    Activity, CallKind, Findings, Input, Instance, Measure, Observer, Summary, Timebase, Tuning, Value, WORST_KEPT,
};
use popmeter_transport::{Mailbox, Outcome, Tree};
use serde::{Deserialize, Serialize};

use crate::blame::{Means, spread};
use crate::calltree::{CallTree, PathId};
use crate::metrics::{self, MetricId};
use crate::paths::Paths;
use crate::placement::{Entry, Placed};
use crate::stream::Cell;
use crate::{Measurement, wait_metrics};

/// In place of a thread: a value that counts towards the mean work in a call path.
pub const WORK: u32 = u32::MAX;
/// In place of a metric, and after all of them: the cells of a rank's pairs.
pub const PAIRS: MetricId = MetricId::MAX;

/// What a process brings to the replay.
pub struct Trace {
    pub log: Log,
    pub timebase: Timebase,
    /// By how many nanoseconds its clock may differ from rank 0's.
    pub clock_uncertainty: u64,
    /// For how many nanoseconds the window had been open when the recorder started.
    pub lead: u64,
    /// The entry into `MPI_Init` and the return from it, in the job's nanoseconds.
    pub opening: [u64; 2],
    /// The last of the master's empty polls since its last logged call, and the ticks of all.
    pub last_polls: (NodeId, u64),
    pub rendezvous: u64,
    pub time_limit: Option<Duration>,
}

/// The part of the findings that goes into the definitions.
#[derive(Clone, Serialize, Deserialize)]
pub struct Replayed {
    pub summary: Summary,
    pub seconds: f64,
    pub clock_uncertainty: u64,
    /// With their ranks. Their activities are paths.
    pub worst: BTreeMap<WaitState, Vec<(u32, Instance)>>,
}

impl Replayed {
    pub fn move_paths(&mut self, places: &[PathId]) {
        let instances = self.worst.values_mut().flatten();
        instances.for_each(|(_, instance)| instance.activity = places[instance.activity as usize].into());
    }

    pub fn merge(&mut self, other: Self) {
        self.clock_uncertainty = self.clock_uncertainty.max(other.clock_uncertainty);
        for (state, instances) in other.worst {
            let worst = self.worst.entry(state).or_default();
            worst.extend(instances);
            worst.sort_by_key(|(_, instance)| std::cmp::Reverse(instance.length));
            worst.truncate(WORST_KEPT);
        }
    }
}

fn kind(operation: &Operation) -> CallKind {
    let is = |starts: &[&str]| starts.iter().any(|start| operation.name.starts_with(start));
    match operation.class {
        CallClass::FileManagement | CallClass::FileIndividual | CallClass::FileCollective => CallKind::File,
        CallClass::RmaTransfer | CallClass::RmaAtomic => CallKind::Transfer,
        class if class.is_container() || class == CallClass::Mark => CallKind::Body,
        CallClass::Parallel | CallClass::Worksharing | CallClass::Ordered => CallKind::Management,
        class if class.paradigm() == Paradigm::OpenMp || class.paradigm() == Paradigm::Io => CallKind::OutsideMpi,
        _ if is(&["MPI_Test", "MPI_Improbe", "MPI_Win_test"]) => CallKind::Test,
        _ if is(&["MPI_Sendrecv"]) => CallKind::Exchange,
        _ => CallKind::Mpi,
    }
}

fn path_of(activity: Activity, paths: &Paths<'_>, tree: &mut CallTree) -> PathId {
    match activity {
        Activity::Call(node) => paths.call(node, tree),
        Activity::Computation { from, to } => paths.computation(from, to, tree),
    }
}

/// Returns this rank's pairs. All ranks must have a trace and a placed measurement.
pub async fn replay(
    link: &impl Mailbox,
    trace: Trace,
    (measurement, paths, placed): (&Measurement, &Paths<'_>, &mut Placed),
    observer: &mut dyn Observer,
) -> Outcome<Vec<Cell>> {
    let Trace { log, timebase, clock_uncertainty, lead, opening, last_polls, rendezvous, time_limit } = trace;
    let (recording, tree) = (&measurement.recording, Tree::new(link));
    let [last_in, first_out] =
        tree.agree(opening, |all, other| *all = [all[0].max(other[0]), all[1].min(other[1])]).await?;

    // The replay also asks about activities that turn out to take no time, and those get no path in the profile.
    let (mut scratch, mut activities) = (placed.tree.clone(), HashMap::new());
    let mut identify = |activity| {
        let path = path_of(activity, paths, &mut scratch);
        let identity = scratch.identity(path);
        activities.entry(identity).or_insert(activity);
        identity
    };
    let [start, end] = recording.window.map(|ticks| timebase.time(ticks));
    let workers = recording.count(LocationKind::Worker);
    let input = Input {
        log,
        timebase,
        start: start.saturating_sub(lead),
        end,
        last_node: measurement.closing_call.unwrap_or(ROOT),
        last_polls: (last_polls.0, timebase.length(last_polls.1)),
        kinds: (0..recording.nodes.len() as NodeId)
            .map(|node| paths.operation(node).map_or(CallKind::Body, kind))
            .collect(),
        identify: &mut identify,
        slots: recording.threads.iter().map(|thread| thread.location_id).collect(),
        workers,
        rendezvous,
        time_limit,
        tuning: Tuning::default(),
    };
    let Findings { values, pairs, worst, summary } = popmeter_replay::replay(link, input, observer).await?;

    let (rank, means) = (tree.rank(), Means::agree(&tree, placed).await?);
    // All ranks keep what they have found, or none does.
    let mut extended = placed.clone();
    let pairs = tree.step(Ok(()), |()| {
        let placed = &mut extended;
        let mut known = HashMap::new();
        let mut path = |identity, tree: &mut CallTree| {
            *known.entry(identity).or_insert_with(|| path_of(activities[&identity], paths, tree))
        };
        let is_whole = summary.cut.is_none();
        if is_whole {
            add_kept_time(placed);
        }
        let mut carver = Carver::new(placed);
        if let Some(init) = placed.opening_call {
            let completion = opening[1].saturating_sub(last_in.max(first_out));
            carver.carve(placed, metrics::named("mpi_init_completion"), init, 0, completion);
            let waited = last_in.min(opening[1]).saturating_sub(opening[0]);
            IDEAL_METRICS
                .iter()
                .filter(|_| is_whole)
                .for_each(|name| placed.add(metrics::named(name), init, 0, waited));
        }
        for Value { measure, activity, location, value } in
            values.into_iter().filter(|value| (value.location as usize) < recording.threads.len())
        {
            let (metric, path) = (wait_metrics::of(measure), path(activity, &mut placed.tree));
            match measure {
                Measure::Ideal(_) if !is_whole => {}
                Measure::Work if location > workers || summary.no_path.is_some() => {}
                Measure::Work => spread(placed, location, path, value)
                    .into_iter()
                    .for_each(|(path, part)| placed.add(metric, path, WORK, part)),
                Measure::CriticalPath => spread(placed, location, path, value)
                    .into_iter()
                    .for_each(|(path, part)| placed.add(metric, path, location, part)),
                Measure::ShortTermCost(_) | Measure::LongTermCost(_) => {
                    let parts = means.spread_cost(placed, location, path, value, recording.sample_period.unwrap_or(0));
                    parts.into_iter().for_each(|(path, part)| placed.add(metric, path, location, part));
                }
                Measure::Wait(_)
                | Measure::LateSenders { .. }
                | Measure::LateReceivers { .. }
                | Measure::UnneededSynchronisations => {
                    carver.carve(placed, metric, path, location, value);
                }
                _ => placed.add(metric, path, location, value),
            }
        }
        let mut locate = |instance: Instance| {
            (rank, Instance { activity: path(instance.activity, &mut placed.tree).into(), ..instance })
        };
        let worst =
            worst.into_iter().map(|(state, worst)| (state, worst.into_iter().map(&mut locate).collect())).collect();
        placed.replayed =
            Some(Replayed { summary, seconds: observer.elapsed().as_secs_f64(), clock_uncertainty, worst });
        let cells = |(partner, pair): (u32, popmeter_replay::Pair)| {
            let fields = [pair.messages_sent, pair.bytes_sent, pair.waited_for].into_iter().zip(0..);
            fields.map(move |(value, thread)| Cell { row: (PAIRS, rank), rank: partner, thread, value })
        };
        pairs.into_iter().flat_map(cells).collect()
    });
    let failure = tree.agree(pairs.as_ref().err().cloned(), |all, other| *all = all.take().or(other)).await?;
    failure.map_or(pairs, Err).inspect(|_| *placed = extended)
}

/// Adds the master's time that an ideal network leaves as it is.
fn add_kept_time(placed: &mut Placed) {
    let regions = placed.tree.outermost_regions();
    for index in 0..placed.entries.len() {
        let Entry { metric, path, thread, value } = placed.entries[index];
        let is = |name| metrics::fed_by(metric).contains(&metrics::named(name));
        if thread == 0 && is("time") {
            let is_kept = !is("mpi") || is("mpi_io") || is("mpi_mgmt_file");
            let kept = [is_kept, is_kept, is_kept || regions[path as usize].is_some()];
            for (name, _) in IDEAL_METRICS.iter().zip(kept).filter(|&(_, is_kept)| is_kept) {
                placed.add(metrics::named(name), path, 0, value);
            }
        }
    }
}

/// Moves parts of what the recorder has measured to the metrics below. The two clocks differ by a little, and a part
/// must not exceed the whole.
struct Carver(HashMap<(MetricId, PathId, u32), Vec<usize>>);

impl Carver {
    fn new(placed: &Placed) -> Self {
        let mut wholes = HashMap::<_, Vec<_>>::new();
        for (index, entry) in placed.entries.iter().enumerate() {
            wholes.entry((entry.metric, entry.path, entry.thread)).or_default().push(index);
        }
        Self(wholes)
    }

    fn carve(&mut self, placed: &mut Placed, metric: MetricId, path: PathId, thread: u32, value: u64) {
        let mut rest = value;
        for &index in metrics::fed_by(metric).iter().filter_map(|&whole| self.0.get(&(whole, path, thread))).flatten() {
            let whole = &mut placed.entries[index].value;
            let taken = rest.min(*whole);
            (*whole, rest) = (*whole - taken, rest - taken);
        }
        placed.add(metric, path, thread, value - rest);
    }
}
