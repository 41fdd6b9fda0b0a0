//! The text of `popmeter diff`: the efficiencies, time classes, wait states and call paths of two runs, side by side.
//!
//! `compared_run` reads each run, and `efficiencies` and `call_paths` match their trees. This file lays out the tables.

mod call_paths;
mod compared_run;
mod efficiencies;

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use popmeter_cube::algebra::AlgebraPlan;
use popmeter_cube::{Anchor, storable};
use popmeter_metrics::TimeClass;
use popmeter_pop::call_paths::distinct_labels;
use popmeter_pop::units::{count, seconds};
use popmeter_pop::{Report, terminal_width};

use self::call_paths::PathChange;
use self::compared_run::ComparedRun;
use self::efficiencies::efficiency_rows;
use crate::common::error::CommandError;
use crate::common::terminal::signed;

/// The most characters in a line of a warning.
const SENTENCE_WIDTH: usize = 100;
const SHOWN_CALL_PATHS: usize = 8;
const SHOWN_WAIT_STATES: usize = 3;
/// A wait state or call path is listed only if it has changed by more than this share of the longer runtime.
const MIN_CHANGE: f64 = 0.001;
const MISSING: &str = "n/a";

/// The options that choose what is compared, and how it is printed.
#[derive(clap::Args)]
pub struct ComparisonOptions {
    /// Compare only this name, glob or path, with all it calls; may be repeated
    #[arg(short, long, value_name = "NAME")]
    pub focus: Vec<String>,
    /// Print call paths whole, however long they are
    #[arg(long)]
    full_paths: bool,
}

/// Compares the profiles at two paths. `plan` is that of their difference, and matches their call paths.
pub fn text(paths: [&Path; 2], plan: &AlgebraPlan, options: &ComparisonOptions) -> Result<String, CommandError> {
    let read = |operand: usize| ComparedRun::read(paths[operand], plan, operand, &options.focus);
    let runs = match (read(0)?, read(1)?) {
        (Some(before), Some(after)) => [before, after],
        (first, _) => {
            let path = paths[usize::from(first.is_some())];
            return Ok(format!(
                "{path:?} does not hold the times of a run, so there are no efficiencies to compare.\n"
            ));
        }
    };
    for pattern in options.focus.iter().filter(|pattern| !runs.iter().any(|run| run.report.focus.contains(pattern))) {
        if let Err(error) = popmeter_pop::matches(&plan.anchor, pattern) {
            return Err(CommandError::new(1, format!("cannot compare the focus, since neither run has it: {error}.")));
        }
    }
    Ok(RunComparison { runs, union: &plan.anchor, options }.to_string())
}

/// The comparison, which `Display` writes out.
struct RunComparison<'a> {
    /// The run before and the run after.
    runs: [ComparedRun<'a>; 2],
    /// The anchor of the difference, which has the call paths of both runs.
    union: &'a Anchor,
    options: &'a ComparisonOptions,
}

/// The seconds of all threads in a time class, or `None` if the class was not measured. File I/O includes
/// MPI-IO, and MPI does not, so that a program which moves from one interface to the other is compared fairly.
fn class_seconds(report: &Report, class: TimeClass) -> Option<f64> {
    match class {
        // A profile without these metrics has spent no time in them.
        TimeClass::Useful | TimeClass::Overhead => Some(report.time.get(class).unwrap_or(0.0)),
        TimeClass::Mpi => Some(report.io_apart.communication_time),
        TimeClass::Io => report.time.get(class).and(Some(report.io_apart.time)),
        TimeClass::OtherRuntimes => report.other_runtimes,
        _ => report.time.get(class),
    }
}

impl Display for RunComparison<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (ComparedRun { path, report, .. }, name) in self.runs.iter().zip(["Before:", "After: "]) {
            let mut size = count(report.ranks as u64, "rank");
            if report.locations > report.ranks {
                size += &format!(", {}", count(report.locations as u64, "thread"));
            }
            if !report.focus.is_empty() {
                size += &format!(", in {}", storable(&report.focus.join(", ")));
            }
            writeln!(f, "{name} {}, {size}, from {path:?}", storable(&report.program))?;
        }
        heading(f, "")?;
        times(f, "Runtime", self.both(|report| Some(report.runtime)))?;
        self.efficiencies(f)?;
        self.classes(f)?;
        self.wait_states(f)?;
        self.call_paths(f)?;
        self.warnings(f)
    }
}

fn heading(f: &mut Formatter<'_>, title: &str) -> fmt::Result {
    writeln!(f, "\n  {title:<30}{:>10}{:>10}{:>11}", "before", "after", "change")
}

/// The difference of two times, with its sign.
fn change([before, after]: [f64; 2]) -> String {
    format!("{}{}", if after > before { "+" } else { "" }, signed(after - before, seconds))
}

/// Writes a row with a time before and after, and its change in seconds and in percent.
fn times(f: &mut Formatter<'_>, name: &str, values: [Option<f64>; 2]) -> fmt::Result {
    let [before, after] = values.map(|value| value.map_or(MISSING.into(), |value| signed(value, seconds)));
    write!(f, "  {name:<30}{before:>10}{after:>10}")?;
    if let [Some(before), Some(after)] = values {
        write!(f, "{:>11}", change([before, after]))?;
        if before > 0.0 && after != before {
            write!(f, "{:>+9.1}%", 100.0 * (after / before - 1.0))?;
        }
    }
    writeln!(f)
}

impl RunComparison<'_> {
    /// A figure before and after.
    fn both(&self, figure: impl Fn(&Report) -> Option<f64>) -> [Option<f64>; 2] {
        self.runs.each_ref().map(|run| figure(&run.report))
    }

    /// A sum over threads before and after, each divided by the threads of its run.
    fn per_thread(&self, figure: impl Fn(&Report) -> Option<f64>) -> [Option<f64>; 2] {
        self.both(|report| Some(figure(report)? / report.locations as f64))
    }

    /// The `number` entries whose time has changed most, without those that have changed by less than [`MIN_CHANGE`].
    fn most_changed<T>(&self, entries: impl Iterator<Item = (T, [f64; 2])>, number: usize) -> Vec<(T, [f64; 2])> {
        let least = MIN_CHANGE * self.runs[0].report.runtime.max(self.runs[1].report.runtime);
        let size = |(_, [before, after]): &(T, [f64; 2])| (after - before).abs();
        let mut changed: Vec<_> = entries.filter(|entry| size(entry) > least).collect();
        changed.sort_by(|a, b| size(b).total_cmp(&size(a)));
        changed.truncate(number);
        changed
    }

    fn efficiencies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows = efficiency_rows(self.runs.each_ref().map(|run| &run.report));
        rows.push(("IPC".to_owned(), self.both(|report| report.ipc)));
        for (name, values) in rows {
            let [before, after] = values.map(|value| value.map_or(MISSING.into(), |value| format!("{value:.3}")));
            match values {
                [None, None] => {}
                [Some(old), Some(new)] => {
                    // The change is that of the rounded figures, so that the row adds up. Adding zero drops the sign of
                    // -0.
                    let change = ((new * 1e3).round() - (old * 1e3).round()) / 1e3 + 0.0;
                    writeln!(f, "  {name:<30}{before:>10}{after:>10}{change:>+11.3}")?;
                }
                _ => writeln!(f, "  {name:<30}{before:>10}{after:>10}")?,
            }
        }
        Ok(())
    }

    fn classes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        heading(f, "Time, mean per thread")?;
        for (class, labels) in TimeClass::reported() {
            let values = self.per_thread(|report| class_seconds(report, class));
            let mut rows = vec![(labels.diff, values)];
            // A run whose POSIX calls were not measured has no figure for all file I/O, but still one for MPI-IO.
            if class == TimeClass::Io && values.contains(&None) {
                rows.push((
                    "File I/O through MPI alone",
                    self.per_thread(|report| Some(report.time.mpi() - report.io_apart.communication_time)),
                ));
            }
            for (name, values) in rows {
                if values.iter().flatten().any(|&value| value != 0.0) {
                    times(f, name, values)?;
                }
            }
        }
        Ok(())
    }

    fn wait_states(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [Some(before), Some(after)] = self.runs.each_ref().map(|run| run.report.wait_states.as_ref()) else {
            return Ok(());
        };
        let new = after.iter().filter(|state| before.iter().all(|old| old.metric != state.metric));
        let states = before.iter().chain(new).map(|state| {
            let time = |report: &Report| {
                Some(report.wait_states.as_ref()?.iter().find(|own| own.metric == state.metric)?.time)
            };
            (state, self.per_thread(time).map(|time| time.unwrap_or(0.0)))
        });
        let states = self.most_changed(states, SHOWN_WAIT_STATES);
        if !states.is_empty() {
            heading(f, "MPI waits, mean per thread")?;
        }
        for (state, values) in &states {
            let is_shared = states.iter().filter(|(other, _)| other.title == state.title).count() > 1;
            times(f, &storable(if is_shared { &state.metric } else { &state.title }), values.map(Some))?;
        }
        Ok(())
    }

    fn call_paths(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = PathChange::all(self.union, &self.runs);
        let paths = self.most_changed(all.iter().map(|path| (path, path.times)), SHOWN_CALL_PATHS);
        if paths.is_empty() {
            return writeln!(f, "\n  No call path has changed by more than {}% of the runtime.", 100.0 * MIN_CHANGE);
        }
        let figures =
            |[before, after, change]: [&str; 3], mark: char| format!("  {before:>9}{after:>10}{change:>11} {mark}  ");
        let heading = figures(["before", "after", "change"], ' ');
        let names: Vec<_> = paths.iter().map(|(path, _)| path.names(self.union)).collect();
        let width = (!self.options.full_paths).then(|| terminal_width().saturating_sub(heading.len()));
        let labels = distinct_labels(&Vec::from_iter(names.iter().map(Vec::as_slice)), width);
        writeln!(f, "\n{heading}call path's own time, mean per thread")?;
        for (&(path, values), label) in paths.iter().zip(labels) {
            let [before, after] = values.map(|value| signed(value, seconds));
            let mark = if path.is_noise() { '~' } else { ' ' };
            writeln!(f, "{}{label}", figures([&before, &after, &change(values)], mark))?;
        }
        if paths.iter().any(|(path, _)| path.is_noise()) {
            writeln!(f, "  ~ may be chance, as it is within the error of sampling")?;
        }
        Ok(())
    }

    /// Writes the warnings of both reports, and those on what makes the two runs hard to compare.
    fn warnings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [before, after] = self.runs.each_ref().map(|run| &run.report);
        let of_run = |name: &str, report: &Report| {
            report.warnings.iter().map(|text| format!("{name}: {text}")).collect::<Vec<_>>()
        };
        let mut warnings = [of_run("Before", before), of_run("After", after)].concat();
        if before.partial != after.partial {
            let (cut, whole) = if before.partial { ("Before", "After") } else { ("After", "Before") };
            warnings.insert(
                0,
                format!(
                    "{cut} is a cut and {whole} a whole run, so what was cut away shows as a change. Cut both alike."
                ),
            );
        }
        if self.runs.iter().any(|run| run.is_estimate) {
            warnings.push(
                "The computation in the focus is estimated from samples, so a small change in it may be chance.".into(),
            );
        }
        if before.ideal_method.zip(after.ideal_method).is_some_and(|(before, after)| before != after) {
            warnings.push(
                "Serialisation and Transfer are by a replay in one run and by Cube's formula in the other.".into(),
            );
        }
        let errors = [before, after].map(|report| report.replay.map_or(0.0, |replay| replay.error));
        if errors != [0.0; 2] {
            warnings.push(format!(
                "Wait states, Serialisation and Transfer are estimates from windows. The change in Transfer has an \
                 error of {:.4}.",
                errors[0].hypot(errors[1])
            ));
        }
        let layout = textwrap::Options::new(terminal_width().min(SENTENCE_WIDTH))
            .initial_indent("  ! ")
            .subsequent_indent("  ! ")
            .break_words(false);
        for warning in &warnings {
            writeln!(f, "\n{}", textwrap::fill(&storable(warning), &layout))?;
        }
        Ok(())
    }
}
