//! The text of `popmeter diff`: the efficiencies, time classes, wait states and call paths of two runs, side by side.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use popmeter_cube::algebra::{AlgebraPlan, is_difference};
use popmeter_cube::{Anchor, Location, storable};
use popmeter_metrics::{LocationKind, Metric, TimeClass};
use popmeter_pop::units::{count, seconds};
use popmeter_pop::{Error, Report, Selection, location_kind};

use crate::common::error::CommandError;
use crate::common::input::profile::{self, error_for};
use crate::common::terminal::signed;

/// The width of the text, in characters.
const WIDTH: usize = 100;
const SHOWN_CALL_PATHS: usize = 8;
const SHOWN_WAIT_STATES: usize = 3;
/// A wait state or call path is listed only if it has changed by more than this share of the longer runtime.
const MIN_CHANGE: f64 = 0.001;
const MISSING: &str = "n/a";

/// One of the two runs.
struct ComparedRun<'a> {
    path: &'a Path,
    report: Report,
    /// For each cnode of the difference, its exclusive time in seconds, as a mean over the threads.
    times: Vec<f64>,
    /// For each cnode of the difference, the samples of all threads.
    samples: Vec<f64>,
}

impl<'a> ComparedRun<'a> {
    /// Reads the run that is this `operand` of `plan`. Gives `None` if the profile holds no run, as a difference does
    /// not.
    fn read(path: &'a Path, plan: &AlgebraPlan, operand: usize) -> Result<Option<Self>, CommandError> {
        let profile = profile::open(path)?;
        let anchor = profile.anchor();
        let report = match profile.report(&Selection::default()) {
            _ if is_difference(anchor) => return Ok(None),
            Err(Error::NoTime | Error::NoThreads) => return Ok(None),
            report => report.map_err(error_for(path))?,
        };
        let is_counted =
            |location: &Location| location_kind(anchor, location).is_some_and(LocationKind::counts_in_efficiencies);
        let counted: Vec<_> = anchor.locations.iter().map(is_counted).collect();
        let outside = popmeter_pop::outside_window(anchor);
        let sums = |metric: Metric, divisor: usize| {
            let mut sums = vec![0.0; plan.anchor.cnodes.len()];
            let Some(metric) = anchor.metric(metric.name()) else { return Ok(sums) };
            let read = profile.rows(metric, |cnode, row| {
                if let Some(in_difference) = plan.cnodes_of(operand)[cnode].filter(|_| !outside[cnode]) {
                    let values = row.reals().zip(&counted).filter(|(_, is_counted)| **is_counted);
                    sums[in_difference] += values.map(|(value, _)| value).sum::<f64>() / divisor as f64;
                }
            });
            read.map(|()| sums).map_err(error_for(path))
        };
        Ok(Some(Self {
            path,
            times: sums(Metric::Time, report.locations)?,
            samples: sums(Metric::Samples, 1)?,
            report,
        }))
    }
}

/// Compares the profiles at two paths. `plan` is that of their difference, and matches their call paths.
pub fn text([before, after]: [&Path; 2], plan: &AlgebraPlan) -> Result<String, CommandError> {
    Ok(match (ComparedRun::read(before, plan, 0)?, ComparedRun::read(after, plan, 1)?) {
        (Some(before), Some(after)) => RunComparison { runs: [before, after], union: &plan.anchor }.to_string(),
        (first, _) => {
            let path = if first.is_none() { before } else { after };
            format!("{path:?} does not hold the times of a run, so there are no efficiencies to compare.\n")
        }
    })
}

/// The comparison, which `Display` writes out.
struct RunComparison<'a> {
    /// The run before and the run after.
    runs: [ComparedRun<'a>; 2],
    /// The anchor of the difference, which has the call paths of both runs.
    union: &'a Anchor,
}

/// Picks one figure from a report. It gives `None` if that was not measured.
type ReportFigure = fn(&Report) -> Option<f64>;

/// The rows for runs without threads: POP's standard model.
const EFFICIENCIES: [(&str, ReportFigure); 5] = [
    ("Parallel Efficiency", |report| report.standard.parallel),
    ("|- Load Balance", |report| report.standard.load_balance),
    ("`- Communication Efficiency", |report| report.standard.communication),
    ("   |- Serialisation", |report| report.standard.serialisation),
    ("   `- Transfer", |report| report.standard.transfer),
];

/// The rows if either run has threads: POP's additive model.
const EFFICIENCIES_WITH_THREADS: [(&str, ReportFigure); 9] = [
    ("Parallel Efficiency", |report| report.additive.parallel),
    ("|- Process Efficiency", |report| report.additive.process),
    ("|  |- Load Balance", |report| report.additive.process_load_balance),
    ("|  `- Communication", |report| report.additive.process_communication),
    ("|     |- Serialisation", |report| report.additive.process_serialisation),
    ("|     `- Transfer", |report| report.additive.process_transfer),
    ("`- Thread Efficiency", |report| report.additive.thread),
    ("   |- Serial Region", |report| report.additive.serial_region),
    ("   `- OpenMP Parallel", |report| report.additive.openmp_parallel),
];

/// The seconds of all threads in a time class, or `None` if the class was not measured.
fn class_seconds(report: &Report, class: TimeClass) -> Option<f64> {
    match class {
        // A profile without these metrics has spent no time in them.
        TimeClass::Useful | TimeClass::Mpi | TimeClass::Overhead => Some(report.time.get(class).unwrap_or(0.0)),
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

/// The call path of `cnode` in at most `width` characters. If it is too long, the outermost callers are dropped.
fn path_text(anchor: &Anchor, cnode: usize, width: usize) -> String {
    let path = anchor.path(cnode);
    let start = usize::from(path.len() > 1 && anchor.region_of(path[0]).role == "artificial");
    let names: Vec<_> = path[start..].iter().map(|&cnode| &*anchor.region_of(cnode).name).collect();
    let text = storable(&names.join(" > "));
    match text.chars().count().checked_sub(width + 1) {
        None => text,
        Some(excess) => {
            let end: String = text.chars().skip(excess + "... ".len() + 1).collect();
            format!("... {}", end.split_once(" > ").map_or(&*end, |(_, whole_names)| whole_names))
        }
    }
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
        let has_threads = self.runs.iter().any(|run| run.report.locations > run.report.ranks);
        let efficiencies = if has_threads { &EFFICIENCIES_WITH_THREADS[..] } else { &EFFICIENCIES };
        let ipc: (_, ReportFigure) = ("IPC", |report| report.ipc);
        for (name, figure) in efficiencies.iter().chain([&ipc]) {
            let values = self.both(figure);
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
        heading(f, "Time per thread")?;
        for (class, labels) in TimeClass::reported() {
            let values = self.per_thread(|report| class_seconds(report, class));
            if values.iter().flatten().any(|&value| value != 0.0) {
                times(f, labels.diff, values)?;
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
            (&state.title, self.per_thread(time).map(|time| time.unwrap_or(0.0)))
        });
        let states = self.most_changed(states, SHOWN_WAIT_STATES);
        if !states.is_empty() {
            heading(f, "Waiting in MPI, per thread")?;
        }
        for (title, values) in states {
            times(f, &storable(title), values.map(Some))?;
        }
        Ok(())
    }

    /// Whether a call path's change is within two standard deviations of what sampling alone would cause. A time that
    /// rests on n samples has a relative error of 1/√n.
    fn is_noise(&self, cnode: usize) -> bool {
        let [before, after] = &self.runs;
        let samples = before.samples[cnode] + after.samples[cnode];
        let error = (before.times[cnode] + after.times[cnode]) / samples.sqrt();
        samples > 0.0 && (after.times[cnode] - before.times[cnode]).abs() <= 2.0 * error
    }

    fn call_paths(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let paths = (0..self.union.cnodes.len()).map(|cnode| (cnode, self.runs.each_ref().map(|run| run.times[cnode])));
        let paths = self.most_changed(paths, SHOWN_CALL_PATHS);
        if paths.is_empty() {
            return writeln!(f, "\n  No call path has changed by more than {}% of the runtime.", 100.0 * MIN_CHANGE);
        }
        writeln!(f, "\n  {:>9}{:>10}{:>11}    own time per thread in the call path", "before", "after", "change")?;
        for &(cnode, values) in &paths {
            let [before, after] = values.map(|value| signed(value, seconds));
            let mark = if self.is_noise(cnode) { '~' } else { ' ' };
            let figures = format!("  {before:>9}{after:>10}{:>11} {mark}  ", change(values));
            writeln!(f, "{figures}{}", path_text(self.union, cnode, WIDTH.saturating_sub(figures.len())))?;
        }
        if paths.iter().any(|&(cnode, _)| self.is_noise(cnode)) {
            writeln!(f, "  ~ within the error of the samples that place computation")?;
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
        let layout = textwrap::Options::new(WIDTH).initial_indent("  ! ").subsequent_indent("  ! ").break_words(false);
        for warning in &warnings {
            writeln!(f, "\n{}", textwrap::fill(&storable(warning), &layout))?;
        }
        Ok(())
    }
}
