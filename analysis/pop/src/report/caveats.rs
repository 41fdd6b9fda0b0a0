//! The warnings and notes that follow from the figures of a finished report.

use popmeter_metrics::TimeClass;

use super::{MeasurementCost, Report, UntimedCallSummary};
use crate::format::units::{count, percent, seconds};
use crate::models::ideal_runtime::IdealMethod;
use crate::sections::computation::counters::CounterSummary;
use crate::sections::mpi::replay_record::ReplayStatistics;

/// If a rank's time in the focus differs from the mean by more than this share, a note says that the ranks do not share
/// the focus.
const MAX_SPREAD: f64 = 0.1;

/// The largest share of all time that measuring may take without a warning. More would show in the second digit of the
/// efficiencies, and can tip one over a threshold.
const MAX_OVERHEAD: f64 = 0.05;

/// The warning for a run in which measuring has cost enough to distort the efficiencies.
pub(crate) fn overhead_warning(cost: &MeasurementCost) -> Option<String> {
    let overhead = percent(cost.estimated_overhead.filter(|&overhead| overhead > MAX_OVERHEAD)?);
    Some(format!(
        "Calls are so dense that measuring took about {overhead} of the time, which distorts the efficiencies. Give \
         each thread more work between calls, or filter instrumented functions."
    ))
}

/// The notes on what the figures of this report leave out or only estimate.
pub(crate) fn caveats(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let MeasurementCost { calls, empty_polls, waiting_polls, .. } = report.measurement;
    if report.pool_threads > 0 {
        notes.push(format!(
            "The efficiencies include {} outside OpenMP, and so rest on samples. Such a thread and its master are useful \
             only while they compute, and not while they block or spin.",
            count(report.pool_threads as u64, "thread"),
        ));
    }
    if report.gpu.as_ref().is_some_and(|gpu| gpu.model.parallel.is_some()) && report.measured_by.is_some() {
        notes.push("Each context of a GPU counts as a device, even if ranks share one.".into());
    }
    if report.gpu.as_ref().is_some_and(|gpu| gpu.is_driven_by_helpers) {
        notes.push(
            "Most kernels are launched by helper threads, so there is no Offload Efficiency. The host code that is named \
             for an idle device is the master thread's, which need not be the cause."
                .into(),
        );
    }
    if report.helpers.threads > 0 {
        notes.push(format!(
            "The efficiencies leave out {} that spent {} in MPI: a thread outside any team may share its core.",
            count(report.helpers.threads as u64, "helper thread"),
            seconds(report.helpers.mpi),
        ));
    }
    if empty_polls >= 10_000 && 2 * empty_polls > calls {
        // Profiles of release 0.1.0 have no count of the polls in loops that only wait.
        let rule = match waiting_polls {
            Some(_) => "Loops that only poll count as MPI time, and so does work of under 0.5 us between two polls.",
            None => "The time between polls counts as useful, even in a loop that only waits.",
        };
        notes.push(format!("{} found nothing. {rule}", count(empty_polls, "poll")));
    }
    if let Some(UntimedCallSummary { calls, time, error }) = report.measurement.untimed {
        let estimate = format!(", and their time of {} ± {} is from samples", seconds(time), seconds(error));
        notes.push(format!(
            "In the whole run, {} of locks, tasks or buffered I/O went untimed, as they were too frequent. They are \
             counted, but their call paths are estimates{}. POPMETER_OVERHEAD=off times all.",
            count(calls, "call"),
            if time > 0.0 { &estimate } else { "" },
        ));
    }
    if let Some(tool) = &report.measured_by {
        let window =
            if report.whole { "" } else { " MPI_Init and MPI_Finalize are left out; report --whole includes them." };
        notes.push(format!("Measured by {tool}.{}", if report.time.mpi() > 0.0 { window } else { "" }));
    }
    if report.ideal_method == Some(IdealMethod::CubeFormula) {
        notes.push(
            "Serialisation and Transfer are by Cube's formula, not by a replay: all MPI time that is neither waiting \
             nor file I/O counts as transfer."
                .to_owned(),
        );
    }
    if report.is_focused() && [report.rank_times.below, report.rank_times.above].iter().any(|&it| it > Some(MAX_SPREAD))
    {
        notes.push(
            "The ranks spend unequal times in the focus, so its efficiencies show only part of the picture. Add the \
             calls in which they wait for each other."
                .to_owned(),
        );
    }
    if report.period.is_some() {
        notes.push(
            "A period is made of whole time slices, which have neither call paths, waits nor counters.".to_owned(),
        );
    }
    if (!report.focus.is_empty() || report.partial) && report.measured_by.is_none() {
        notes.push(match report.measurement.samples {
            Some(samples) => format!(
                "The focus holds {}. Computation that no sample has hit counts only if it lies between two measured \
                 calls of the focus.",
                count(samples, "sample")
            ),
            None => "Without samples, computation counts only if it lies between two measured calls of the focus."
                .to_owned(),
        });
    }
    if let Some(CounterSummary { coverage: Some(coverage), estimated: Some(estimated), .. }) = report.counters {
        if estimated >= 0.01 {
            notes.push(format!(
                "Counts are estimates for {} of the useful time: calls were too dense to read the counters at each, or \
                 events had to take turns.",
                percent(estimated)
            ));
        }
        if report.measurement.untimed.is_some() {
            notes.push("Counts are too high by the instructions of the untimed calls, popmeter's included.".to_owned());
        }
        if coverage < 0.99 {
            notes.push(format!(
                "Counts cover only {} of the useful time. A thread has none before its first measured call, or on an \
                 efficiency core.",
                percent(coverage)
            ));
        }
    }
    let mut missing = Vec::new();
    match report.replay {
        None if report.wait_states.is_none() && report.period.is_none() => {
            missing.push("wait states, Serialisation, Transfer")
        }
        Some(replay @ ReplayStatistics { serialisation: Some(serialisation), transfer: Some(transfer), .. })
            if replay.covers_only_start() && !report.is_focused() =>
        {
            notes.push(format!(
                "In the part that was replayed, MPI's Serialisation is {serialisation:.3} and its \
                 Transfer {transfer:.3}."
            ));
        }
        _ => {}
    }
    if report.time.get(TimeClass::Io).is_none() {
        missing.push("file I/O outside MPI, which counts as useful");
    }
    if !missing.is_empty() {
        notes.push(format!("Not measured: {}.", missing.join(", and ")));
    }
    notes
}
