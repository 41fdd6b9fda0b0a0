//! What a prediction assumes, and the traits of a run that can make it wrong by far more than its error.

use popmeter_pop::convention::{MEASUREMENT_OFF, UNSAMPLED};
use popmeter_pop::subtrees;
use popmeter_pop::units::{count, percent, scaled, seconds};
use popmeter_trace::{ThreadKind, WindowRole};

use super::change::Change;
use super::scenario::Scenario;
use crate::graph::TracedRun;
use crate::graph::activities::PathKind;

/// Time that the model cannot follow gets a warning from this share of the runtime on.
const NOTABLE_SHARE: f64 = 0.05;
/// A run that becomes this many times as long, or as short, is far from the one that was measured.
const FAR_FACTOR: f64 = 4.0;

pub fn assumptions(run: &TracedRun<'_>, changes: &[Change]) -> Vec<String> {
    let mut all = Vec::new();
    if run.is_sampled() {
        let counted = run.windows.iter().map(|window| &window.description).filter(|it| it.role != WindowRole::LongWait);
        let covered = counted.clone().map(|window| (window.counted.end - window.counted.start) as f64).sum::<f64>();
        all.push(format!(
            "The trace has {} of the run in {}. The error includes how those differ.",
            percent(covered / run.description.runtime as f64),
            count(counted.count() as u64, "window")
        ));
    }
    if changes.iter().any(|change| matches!(change, Change::Faster(..) | Change::Remove(_) | Change::Balance(..))) {
        all.push(
            "A function has the same share of the time between two calls in each iteration, and all other code keeps its \
             speed. Ranks that share a memory system or a core may not."
                .into(),
        );
    }
    if changes.iter().any(|change| matches!(change, Change::Balance(..))) {
        all.push("Balancing evens out the totals of the run. An imbalance that moves from one rank or thread to another stays.".into());
    }
    if changes.iter().any(|change| matches!(change, Change::FasterFiles(_))) {
        all.push("All time in file calls gets shorter, including any waiting inside collective MPI-IO.".into());
    }
    if changes.iter().any(Change::is_of_network) {
        let network = &run.network;
        all.push(format!(
            "The change concerns all messages between {}. By those that were waited for, the latency is now {} and the \
             bandwidth {}. Messages do not compete for the network.",
            if network.between_hosts { "hosts" } else { "ranks" },
            network.latency.map_or("unknown".into(), seconds),
            network.bandwidth.map_or("unknown".into(), |bandwidth| scaled(bandwidth, "B/s")),
        ));
    }
    if run.anchor.regions.iter().any(|region| region.name == MEASUREMENT_OFF) {
        all.push("The times include those in which the program had the measurement stopped.".into());
    }
    all
}

/// `predicted` and `misplaced` are nanoseconds.
pub fn warnings(
    run: &TracedRun<'_>,
    changes: &[Change],
    scenario: &Scenario,
    predicted: f64,
    misplaced: f64,
) -> Vec<String> {
    if changes.is_empty() {
        return Vec::new();
    }
    let (activities, runtime) = (&run.activities, run.description.runtime as f64);
    let most_in =
        |is_counted: &dyn Fn(usize) -> bool| activities.time_by_thread(is_counted).into_iter().fold(0.0, f64::max);
    let of_kind = |kind| most_in(&|cnode| activities.kinds[cnode] == kind);
    let has_work = |kind| {
        let times = activities.threads.iter().zip(scenario.useful_nanos(run));
        times.filter(|(thread, _)| thread.kind == kind).map(|(_, nanos)| nanos).fold(0.0, f64::max)
    };
    let in_calls = |is_counted: &dyn Fn(PathKind) -> bool| {
        let calls = activities.all.iter().filter(|it| it.is_inside && is_counted(activities.kinds[it.call.0 as usize]));
        calls.map(|activity| activity.traced_nanos).sum::<f64>() / run.ranks.len() as f64
    };
    let without_partner =
        run.windows.iter().map(|window| window.description.role.weight() * window.nanos_without_partner);
    let in_task = subtrees(run.anchor, |cnode| activities.kinds[cnode] == PathKind::Task);
    let unsampled = most_in(&|cnode| run.anchor.region_of(cnode).name == UNSAMPLED);
    let is_of_code =
        changes.iter().any(|change| matches!(change, Change::Faster(..) | Change::Remove(_) | Change::Balance(..)));
    let shares = [
        (
            of_kind(PathKind::Mpi),
            "is spent in tests and probes between which the program works. A faster partner would end such polling sooner, but here it keeps its length",
        ),
        (
            without_partner.sum::<f64>() / run.ranks.len() as f64,
            "is spent in one-sided or other MPI calls whose partners the trace does not have. Those calls keep their length",
        ),
        (
            of_kind(PathKind::Gpu),
            "is spent in calls of a GPU runtime. The devices are not replayed, so a wait for one keeps its length",
        ),
        (
            of_kind(PathKind::ThreadLock).max(in_calls(&|kind| kind == PathKind::ThreadLock)),
            "is spent at OpenMP's locks, critical sections and taskwaits, which keep their length",
        ),
        (
            most_in(&|cnode| in_task[cnode]),
            "is spent in OpenMP tasks. Each stays on its thread here, while the runtime would place them anew",
        ),
        (
            has_work(ThreadKind::Pool).max(has_work(ThreadKind::Helper)),
            "has work on threads outside OpenMP. The trace does not tell who waits for those",
        ),
        (
            if is_of_code { unsampled } else { 0.0 },
            "is computation that no sample has placed in a function, so that the change may miss it",
        ),
        (
            misplaced,
            "is changed by the profile's totals, but not alike in the trace, which lacks the calls around it or has too many of them",
        ),
    ];
    let notable = shares.into_iter().filter(|&(nanos, _)| nanos > NOTABLE_SHARE * runtime);
    let mut all = Vec::from_iter(
        notable.map(|(nanos, what)| format!("{} of the run {what}.", percent((nanos / runtime).min(1.0)))),
    );

    let mut warn_if = |condition: bool, text: &str| all.extend(condition.then(|| text.to_owned()));
    let asks = |is_wanted: fn(&Change) -> bool| changes.iter().any(is_wanted);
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
