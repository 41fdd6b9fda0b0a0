//! The traits of a run, or of a change to it, that can make a prediction wrong by far more than its error.

use popmeter_pop::convention::UNSAMPLED;
use popmeter_pop::units::percent;
use popmeter_pop::{inside_regions, subtrees};
use popmeter_trace::ThreadKind;

use super::change::Change;
use super::scenario::Scenario;
use crate::graph::TracedRun;
use crate::graph::activities::{Activity, PathKind};
use crate::graph::window::{entry, exit};

/// Time that the model cannot follow gets a warning from this share of the runtime on.
const NOTABLE_SHARE: f64 = 0.05;
/// A run that becomes this many times as long, or as short, is far from the one that was measured.
const FAR_FACTOR: f64 = 4.0;
/// The endings of the names of MPI-IO's collective calls, and of the calls that complete whichever request is first.
const COLLECTIVE_FILE_CALLS: [&str; 10] = [
    "_open",
    "_close",
    "_sync",
    "_set_view",
    "_set_size",
    "_preallocate",
    "_all",
    "_ordered",
    "_all_begin",
    "_all_end",
];
const FIRST_COME_CALLS: [&str; 4] = ["Waitany", "Waitsome", "Testany", "Testsome"];

/// Nanoseconds on the thread that has most, and the words that follow "5% of the run".
type Trait = (f64, &'static str);

fn most(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

/// `predicted` is in nanoseconds.
pub fn of(run: &TracedRun<'_>, changes: &[Change], scenario: &Scenario, predicted: f64) -> Vec<String> {
    if changes.is_empty() {
        return Vec::new();
    }
    let runtime = run.description.runtime as f64;
    let traits = of_run(run, scenario).into_iter().chain(of_changes(run, changes, scenario));
    let notable = traits.filter(|&(nanos, _)| nanos > NOTABLE_SHARE * runtime);
    let mut all = Vec::from_iter(
        notable.map(|(nanos, what)| format!("{} of the run {what}.", percent((nanos / runtime).min(1.0)))),
    );

    let mut warn_if = |condition: bool, text: &str| all.extend(condition.then(|| text.to_owned()));
    let asks = |is_wanted: fn(&Change) -> bool| changes.iter().any(is_wanted);
    warn_if(
        changes.iter().all(|change| matches!(change, Change::Balance(..))) && scenario.changed_nanos(run) == 0.0,
        "There is nothing to balance. MPI calls are not balanced, and code outside parallel regions only over ranks. To share \
         serial code among threads, make it faster by the share that they would take off it.",
    );
    warn_if(
        scenario.has_guessed_places,
        "Some threads get work that others do after calls which they do not make, so its place in their run is a guess.",
    );
    warn_if(
        run.network.latency.is_none()
            && asks(|change| matches!(change, Change::SetLatency(_) | Change::AddLatency(..0.0))),
        "The present latency is not known, as no small message was waited for. It is taken to be 0.",
    );
    warn_if(
        run.network.bandwidth.is_none() && asks(|change| matches!(change, Change::SetBandwidth(_))),
        "The present bandwidth is not known, as no large message was waited for. It is taken to be unlimited.",
    );
    warn_if(
        !(1.0 / FAR_FACTOR..FAR_FACTOR).contains(&(predicted / runtime)),
        "The predicted run is far from the measured one, so costs that are now too small to see may rule it.",
    );
    all
}

/// What the model cannot follow, whatever the change.
fn of_run(run: &TracedRun<'_>, scenario: &Scenario) -> [Trait; 8] {
    let (activities, ranks) = (&run.activities, run.ranks.len());
    let in_paths = |is_counted: &dyn Fn(usize) -> bool| most(activities.time_by_thread(is_counted));
    let of_kind = |kind| in_paths(&|cnode| activities.kinds[cnode] == kind);
    let in_calls = |is_counted: &dyn Fn(usize) -> bool| {
        let nanos = |it: &Activity| if it.is_inside && is_counted(it.call.0 as usize) { it.traced_nanos } else { 0.0 };
        scenario.most_of_any_thread(run, |activity, _| nanos(activity))
    };
    let is_mpi_call = |cnode: usize, prefix: &str, endings: &[&str]| {
        let name = run.anchor.region_of(cnode).name.trim_end_matches("_c");
        name.starts_with(prefix) && endings.iter().any(|ending| name.ends_with(ending))
    };
    // These calls count with their waiting time, which is not part of their activities.
    let takes_first = Vec::from_iter((0..activities.kinds.len()).map(|it| is_mpi_call(it, "MPI_", &FIRST_COME_CALLS)));
    let (mut in_first_come, mut without_partner) = (vec![0.0; activities.threads.len()], 0.0);
    for window in &run.windows {
        let weight = window.description.role.weight();
        without_partner += weight * window.nanos_without_partner / ranks as f64;
        for (call, id) in window.calls.iter().zip(0..) {
            if takes_first[call.cnode as usize] || window.wildcard_calls.binary_search(&id).is_ok() {
                in_first_come[call.thread as usize] += weight * (window.time(exit(id)) - window.time(entry(id)));
            }
        }
    }
    let outside_teams = activities.threads.iter().zip(scenario.useful_nanos(run));
    let outside_teams =
        outside_teams.filter(|(thread, _)| matches!(thread.kind, ThreadKind::Pool | ThreadKind::Helper));
    let in_task = subtrees(run.anchor, |cnode| activities.kinds[cnode] == PathKind::Task);
    [
        (
            if ranks > 2 { most(in_first_come) } else { 0.0 },
            "is spent waiting for whichever message comes first. Here the messages keep their order, so a rank that hands out \
             work does not adapt",
        ),
        (
            if ranks > 1 { in_calls(&|cnode| is_mpi_call(cnode, "MPI_File_", &COLLECTIVE_FILE_CALLS)) } else { 0.0 },
            "is spent in collective calls of MPI-IO. Any waiting for other ranks in those keeps its length",
        ),
        (
            of_kind(PathKind::Mpi),
            "is spent in tests and probes between which the program works. A faster partner would end such polling sooner, but \
             here it keeps its length",
        ),
        (
            without_partner,
            "is spent in one-sided or other MPI calls whose partners the trace does not have. Those calls keep their length",
        ),
        (
            of_kind(PathKind::Gpu),
            "is spent in calls of a GPU runtime. The devices are not replayed, so a wait for one keeps its length",
        ),
        (
            of_kind(PathKind::ThreadLock).max(in_calls(&|cnode| activities.kinds[cnode] == PathKind::ThreadLock)),
            "is spent at OpenMP's locks, critical sections and taskwaits, which keep their length",
        ),
        (
            in_paths(&|cnode| in_task[cnode]),
            "is spent in OpenMP tasks. Each stays on its thread here, while the runtime would place them anew",
        ),
        (
            most(outside_teams.map(|(_, nanos)| nanos)),
            "has work on threads outside OpenMP. The trace does not tell who waits for those",
        ),
    ]
}

/// What makes it uncertain where in the run a change to the code has its effect.
fn of_changes(run: &TracedRun<'_>, changes: &[Change], scenario: &Scenario) -> Vec<Trait> {
    if !changes.iter().any(Change::is_of_code) {
        return Vec::new();
    }
    let (activities, in_region) = (&run.activities, inside_regions(run.anchor));
    let is_balanced =
        |cnode: usize| changes.iter().any(|it| matches!(it, Change::Balance(paths, _) if paths.inside[cnode]));
    let varying = |activity: &Activity| {
        let parts = &activities.parts[activity.parts.clone()];
        let nanos = |only_balanced: bool| {
            let counted = parts.iter().filter(|part| !only_balanced || is_balanced(part.cnode as usize));
            counted.map(|part| part.nanos as f64).sum::<f64>()
        };
        activity.nanos_above_mean * nanos(true) / nanos(false).max(1.0)
    };
    let gained_in_regions = scenario.sum_by_thread(run, |activity, effect| {
        let is_parallel = activities.parts[activity.parts.clone()].iter().any(|part| in_region[part.cnode as usize]);
        if is_parallel { (1.0 - effect.factor) * activity.traced_nanos } else { 0.0 }
    });
    let spread_in_team = |threads: &std::ops::Range<usize>| {
        let team = threads
            .clone()
            .filter(|&it| matches!(activities.threads[it].kind, ThreadKind::Master | ThreadKind::Worker));
        let gains = team.map(|thread| gained_in_regions[thread]);
        gains.clone().fold(f64::MIN, f64::max) - gains.fold(f64::MAX, f64::min)
    };
    let balances = changes.iter().any(|change| matches!(change, Change::Balance(..)));
    vec![
        (
            most(activities.time_by_thread(|cnode| run.anchor.region_of(cnode).name == UNSAMPLED)),
            "is computation that no sample has placed in a function, so that the change may miss it",
        ),
        (
            scenario.misplaced_nanos(run),
            "is changed by the profile's totals, but not alike in the trace, which lacks the calls around it or has too many of them",
        ),
        (
            scenario.unexplained_nanos(run),
            "is changed in a few long iterations, of which the samples do not tell what makes them long. Mark that as a region",
        ),
        (
            scenario.most_of_any_thread(run, |activity, _| varying(activity)),
            "is time by which the balanced work varies from one iteration to the next. That stays here, so balancing each \
             iteration may gain more",
        ),
        (
            if balances { 0.0 } else { most(activities.threads_of_rank.iter().map(spread_in_team)) },
            "is gained by some threads of a team and not by others. Each keeps its work here, while a dynamic schedule would \
             share it out anew",
        ),
    ]
}
