//! Notes that follow from the figures of a report.

use crate::units::{count, percent, seconds};
use crate::{MeasurementCost, Replay, Report};

/// What the figures of this particular report leave out or bend.
pub fn caveats(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let MeasurementCost { calls, empty_polls, estimated_overhead, .. } = report.measurement;
    if report.helpers.threads > 0 {
        notes.push(format!(
            "The efficiencies leave out {} that spent {} in MPI: a thread outside any team may share its core.",
            count(report.helpers.threads as u64, "helper thread"),
            seconds(report.helpers.mpi),
        ));
    }
    if let Some(overhead) = estimated_overhead.filter(|&overhead| overhead > 0.05) {
        notes.push(format!(
            "Calls are so dense that measuring took about {} of the time, which lowers the efficiencies.",
            percent(overhead)
        ));
    }
    if empty_polls >= 10_000 && 2 * empty_polls > calls {
        notes.push(format!(
            "{} found nothing. The time between polls counts as useful, even in a loop that only waits.",
            count(empty_polls, "poll")
        ));
    }
    if !report.focus.is_empty() {
        notes.push(match report.measurement.samples {
            Some(samples) => format!(
                "The focus holds {}. Other computation is in it only if the calls before and after that are.",
                count(samples, "sample")
            ),
            None => "Computation is in the focus only if the measured calls before and after it both are.".to_owned(),
        });
    }
    let mut missing = "";
    match report.replay {
        None => missing = "wait states, Serialisation, Transfer, ",
        Some(Replay { coverage, serialisation: Some(serialisation), transfer: Some(transfer), .. })
            if coverage < 1.0 =>
        {
            notes.push(format!("In the part that was replayed, MPI's Serialisation is {serialisation:.3} and its Transfer {transfer:.3}."));
        }
        Some(_) => {}
    }
    notes.push(format!("Not measured: {missing}IPC, and file I/O outside MPI, which counts as useful."));
    notes
}
