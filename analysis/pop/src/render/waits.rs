//! The parts of the text that come from the replay: wait states, the delays that cause them, and the critical path.

use std::fmt::{self, Formatter};

use popmeter_cube::storable;

use super::report_text::ReportText;
use crate::format::call_paths::PathToLabel;
use crate::format::units::{count, grouped, seconds};
use crate::sections::mpi::replay_record::RecordedWait;
use crate::sections::mpi::waits::{DelaySource, WaitStateTotal};

/// A rank is named beside the costliest rank if its delays cost at least this share as much.
const NAMED_FROM: f64 = 0.25;

/// The ranks on which a call path's delays cost most. The list ends in ".." if those ranks leave much of the cost
/// unexplained.
fn ranks(cause: &DelaySource) -> String {
    let most = cause.ranks.first().map_or(0.0, |rank| rank.cost);
    let named: Vec<_> = cause.ranks.iter().filter(|rank| rank.cost >= NAMED_FROM * most).collect();
    let has_more = named.iter().map(|rank| rank.cost).sum::<f64>() < (1.0 - NAMED_FROM) * cause.cost;
    named.iter().map(|rank| rank.rank.to_string()).chain(has_more.then(|| "..".into())).collect::<Vec<_>>().join(",")
}

/// The heading and the cells of the column of samples. All are empty if no entry rests on samples.
fn samples_column(samples: impl Iterator<Item = Option<u64>> + Clone) -> (&'static str, Vec<String>) {
    let is_shown = samples.clone().any(|samples| samples.is_some());
    let cell = |samples: Option<u64>| {
        if is_shown { format!("  {:>7}", samples.map_or("-".into(), grouped)) } else { String::new() }
    };
    (if is_shown { "  samples" } else { "" }, samples.map(cell).collect())
}

/// The heading and the cells of the column of errors. All are empty if the entries are no estimates.
fn error_column(errors: impl Iterator<Item = Option<f64>> + Clone) -> (&'static str, Vec<String>) {
    let cells = errors.clone().map(|error| error.map(|error| format!("  {:>9}", seconds(error))).unwrap_or_default());
    (if errors.flatten().next().is_some() { "  max error" } else { "" }, cells.collect())
}

/// A wait state's time, with its error if it is an estimate.
fn time_of(state: &WaitStateTotal) -> String {
    seconds(state.time) + &state.error.map(|error| format!(" +/-{}", seconds(error))).unwrap_or_default()
}

impl ReportText<'_> {
    /// Prints the largest wait states, as many as fit into one line.
    pub fn waiting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut line = String::new();
        for state in self.report.wait_states.iter().flatten() {
            let heading = if state.error.is_some() { "  Waiting in MPI, estimated: " } else { "  Waiting in MPI: " };
            let start = if line.is_empty() { heading } else { ", " };
            let part = format!("{start}{} {} ({})", storable(&state.title), time_of(state), self.share(state.time));
            if !line.is_empty() && line.len() + part.len() > self.layout.width {
                break;
            }
            line += &part;
        }
        if line.is_empty() { Ok(()) } else { writeln!(f, "{line}") }
    }

    /// Prints each wait state, with the call path that has most of it and with its longest instances.
    pub fn wait_states(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for state in self.report.wait_states.iter().flatten() {
            let about = if state.error.is_some() { "about " } else { "" };
            let instances = state.instances.map(|instances| format!(" in {about}{}", count(instances, "wait")));
            let instances = instances.unwrap_or_default();
            let title = storable(&state.title);
            let (time, share) = (time_of(state), self.share(state.time));
            self.heading(f, &format!("{title}{}: {time} ({share}){instances}", self.summed()))?;
            self.row(f, "  most in", &state.path)?;
            for wait in &state.worst {
                let thread = if wait.thread > 0 { format!(".{}", wait.thread) } else { String::new() };
                let (length, start) = (seconds(wait.length), seconds(wait.start));
                let RecordedWait { rank, partner, .. } = wait;
                self.row(f, &format!("{length:>9} at {start:>7}, rank {rank}{thread} for {partner}"), &wait.path)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    /// Prints the call paths whose delays cost most, but no more than `shown`.
    pub fn causes(&self, f: &mut Formatter<'_>, shown: usize) -> fmt::Result {
        let causes: Vec<_> =
            self.report.causes.iter().flatten().take(shown).map(|cause| (cause, ranks(cause))).collect();
        let Some(width) = causes.iter().map(|(_, ranks)| ranks.len().max("ranks".len())).max() else { return Ok(()) };
        let (heading, samples) = samples_column(causes.iter().map(|(cause, _)| cause.samples));
        let (error_heading, errors) = error_column(causes.iter().map(|(cause, _)| cause.error));
        self.heading(
            f,
            &format!(
                "    cost{error_heading}    share  {:>width$}{heading}  what made others wait{}",
                "ranks",
                self.summed()
            ),
        )?;
        let rows = causes.into_iter().zip(samples).zip(errors).map(|(((cause, ranks), samples), error)| {
            let figures =
                format!("{:>8}{error}  {:>7}  {ranks:>width$}{samples}", seconds(cause.cost), self.share(cause.cost));
            (figures, PathToLabel { keep: Some(&cause.function), ..PathToLabel::of(&cause.path) })
        });
        self.rows(f, rows)?;
        writeln!(f)
    }

    pub fn critical_path(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(steps) = self.report.critical_path.as_ref().filter(|steps| !steps.is_empty()) else { return Ok(()) };
        let (heading, samples) = samples_column(steps.iter().map(|step| step.samples));
        let (error_heading, errors) = error_column(steps.iter().map(|step| step.error));
        self.heading(f, &format!("    time{error_heading}  imbalance{heading}  on the critical path"))?;
        let rows = steps.iter().zip(samples).zip(errors).map(|((step, samples), error)| {
            let figures = format!("{:>8}{error}  {:>9}{samples}", seconds(step.time), seconds(step.imbalance));
            (figures, PathToLabel { keep: Some(&step.function), ..PathToLabel::of(&step.path) })
        });
        self.rows(f, rows)?;
        writeln!(f)
    }
}
