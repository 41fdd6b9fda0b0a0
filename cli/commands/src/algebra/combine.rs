//! Writes the result of an operation on profiles, with remarks on where the inputs did not fit each other.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use popmeter_cube::algebra::{self, AlgebraOperation, AlgebraPlan, Differences, MetricCoupling};
use popmeter_cube::{Anchor, Storage, Writer};
use popmeter_metrics::Metric;
use popmeter_pop::convention::attribute;
use popmeter_pop::units::count;

use super::inputs::InputProfiles;
use super::output::unwritable;
use super::{attributes, members};
use crate::common::atomic_file::{self, DEFAULT_MODE, Overwrite};
use crate::common::error::CommandError;
use crate::common::input::profile::unreadable;
use crate::common::terminal::{print, say};

/// A remark on metrics that were left out names at most this many.
const NAMED_METRICS: usize = 3;
/// How the unique names of OpenMP's metrics start. Prefixes are used because Scalasca has more than [`Metric`] lists.
const OPENMP_PREFIXES: [&str; 3] = ["omp_", "popmeter_omp_", "delay_omp"];
/// How the unique names of popmeter's own metrics start, and those of file I/O, of which Score-P has more.
const OWN_AND_IO_PREFIXES: [&str; 2] = ["popmeter_", "io_"];

/// What to tell the user about a profile that has been written.
pub struct WrittenProfile {
    /// One sentence that names the file and says what it is.
    pub summary: String,
    /// Sentences on where the inputs did not fit each other, and what follows from that.
    pub remarks: Vec<String>,
}

impl WrittenProfile {
    /// Prints the remarks and the summary.
    pub(super) fn announce(&self) -> Result<(), CommandError> {
        for remark in &self.remarks {
            say(remark);
        }
        print(&format!("{}\n", self.summary))
    }
}

/// Writes the mean of the profiles at `paths` to `file`.
pub fn mean(paths: &[PathBuf], file: &Path, overwrite: Overwrite<'_>) -> Result<WrittenProfile, CommandError> {
    let inputs = InputProfiles::in_one_form(paths)?;
    let anchors = inputs.anchors();
    let plan = AlgebraPlan::mean(&anchors, coupling(&anchors));
    let what = format!("the mean of {}", count(paths.len() as u64, "profile"));
    write(inputs, plan, &what, file, overwrite)
}

/// Writes the metrics of all the profiles at `paths` to `file`. All times are taken from one of them: that with the
/// most metrics of time, such as a replayed run.
pub fn merge(paths: &[PathBuf], file: &Path, overwrite: Overwrite<'_>) -> Result<WrittenProfile, CommandError> {
    let mut inputs = InputProfiles::in_one_form(paths)?;
    let lead = algebra::richest_in_times(&inputs.anchors(), coupling(&[]));
    inputs.lead_with(lead);
    let anchors = inputs.anchors();
    let plan = AlgebraPlan::merge(&anchors, coupling(&anchors));
    let what = match paths {
        [only] => format!("the profile of {only:?}"),
        _ => format!("the merger of {}, with the times of {:?}", count(paths.len() as u64, "profile"), paths[lead]),
    };
    write(inputs, plan, &what, file, overwrite)
}

/// Says for each metric whether it must come from the same runs as the times, which decides what an operation does if
/// only some of the profiles in `anchors` have it.
pub(super) fn coupling<'a>(anchors: &'a [&Anchor]) -> impl Fn(&popmeter_cube::MetricDefinition) -> MetricCoupling + 'a {
    let had_no_openmp = |anchor: &Anchor| {
        anchor.metric(Metric::Omp.name()).is_none() && !anchor.attributes.contains_key(attribute::UNMEASURED_THREADS)
    };
    move |metric| {
        let name = &*metric.name;
        let is_openmp = OPENMP_PREFIXES.iter().any(|start| name.starts_with(start));
        if is_openmp && anchors.iter().all(|anchor| anchor.metric(name).is_some() || had_no_openmp(anchor)) {
            // A run without OpenMP has not failed to measure this metric: its value is zero.
            MetricCoupling::TimeOrZero
        } else if Metric::from_name(name).is_some_and(|known| known.is_within(Metric::CountedTime)) {
            // These are times, but they describe the hardware counters and so go with those.
            MetricCoupling::Free
        } else if OWN_AND_IO_PREFIXES.iter().any(|start| name.starts_with(start)) {
            // Samples, waits and file operations are counts, but each explains a time.
            MetricCoupling::Time
        } else {
            MetricCoupling::by_unit(metric)
        }
    }
}

/// Carries out `plan` and writes the result to `file`. `what` says what the result is, as in "the mean of 3 profiles".
pub(super) fn write(
    mut inputs: InputProfiles,
    plan: Result<AlgebraPlan, algebra::AlgebraError>,
    what: &str,
    file: &Path,
    overwrite: Overwrite<'_>,
) -> Result<WrittenProfile, CommandError> {
    let paths = inputs.paths.clone();
    let explain = |error| match error {
        algebra::AlgebraError::Read { operand, error } => unreadable(&paths[operand], &error),
        algebra::AlgebraError::Write(error) => unwritable(file, &error),
        error => CommandError::new(1, format!("cannot make {what}: {error}.")),
    };
    let mut plan = plan.map_err(explain)?;
    // `diff` has already printed this warning beside its figures.
    let mixed = cut_beside_whole(&inputs).filter(|_| plan.operation() != AlgebraOperation::Diff);
    let remarks: Vec<_> = mismatches(&inputs).into_iter().chain(mixed).chain(left_out(&inputs, &plan)).collect();
    let members = members::carried(&mut inputs, &plan)?;
    let attributes = attributes::carried(&inputs, &plan, what, &remarks, &members);
    plan.anchor.attributes.extend(attributes);

    let stream = |output: &mut File| {
        let mut writer = Writer::new(BufWriter::with_capacity(1 << 20, output));
        plan.write_rows(&mut inputs.operands, &mut writer)?;
        for (name, text) in &members {
            writer.text(name, text.len() as u64, text)?;
        }
        writer.finish(&plan.anchor)?;
        Ok(())
    };
    // The directory is checked first, so that its error does not name the temporary file.
    atomic_file::directory_of(file).metadata().map_err(|error| unwritable(file, &error))?;
    atomic_file::write(file, DEFAULT_MODE, overwrite, algebra::AlgebraError::Write, stream).map_err(explain)?;
    Ok(WrittenProfile { summary: format!("Wrote {file:?}: {what}."), remarks })
}

/// A sentence for each input that differs from the first in its program, its ranks or its threads.
fn mismatches(inputs: &InputProfiles) -> Vec<String> {
    let anchors = inputs.anchors();
    let compare = |(anchor, path): (&&Anchor, &PathBuf)| {
        let differences = Differences {
            cnodes: Default::default(),
            metrics: Default::default(),
            ..Differences::between(anchors[0], anchor)
        };
        let has_other_locations = differences.locations.iter().any(|only| !only.is_empty());
        let consequence = if has_other_locations { " What a profile lacks counts as zero." } else { "" };
        let how = differences.describe(anchors[0], anchor).join("; ");
        (!differences.is_match()).then(|| format!("{:?} and {path:?} differ: {how}.{consequence}", inputs.paths[0]))
    };
    anchors.iter().zip(&inputs.paths).skip(1).filter_map(compare).collect()
}

/// A warning if some inputs are cuts and others are whole runs.
fn cut_beside_whole(inputs: &InputProfiles) -> Option<String> {
    let anchors = inputs.anchors();
    let with =
        |partial| anchors.iter().position(|anchor| anchor.attributes.contains_key(attribute::PARTIAL) == partial);
    let (cut, whole) = (&inputs.paths[with(true)?], &inputs.paths[with(false)?]);
    Some(format!("{cut:?} is a cut and {whole:?} a whole run, so the result mixes different code. Cut all alike."))
}

/// A sentence for each reason why metrics are missing from the result.
fn left_out(inputs: &InputProfiles, plan: &AlgebraPlan) -> Vec<String> {
    let why = match plan.operation() {
        AlgebraOperation::Cut => "that only the whole run has values for",
        AlgebraOperation::Merge => "that the run which gives the times lacks",
        AlgebraOperation::Diff | AlgebraOperation::Mean => "that not every profile has",
    };
    let metrics = inputs.anchors().into_iter().flat_map(|anchor| &anchor.metrics);
    let stored: HashSet<_> =
        metrics.filter(|metric| metric.storage != Storage::Absent).map(|metric| &metric.name).collect();
    let (lacking, unreadable): (Vec<_>, _) = plan.left_out.iter().partition(|name| stored.contains(name));
    let sentence = |(all, why): (Vec<&String>, &str)| {
        let mut names: Vec<_> = all.iter().take(NAMED_METRICS).map(|name| format!("{name:?}")).collect();
        if all.len() > NAMED_METRICS {
            names.push("and others".to_owned());
        }
        (!all.is_empty())
            .then(|| format!("Left out {} {why}: {}.", count(all.len() as u64, "metric"), names.join(", ")))
    };
    [(lacking, why), (unreadable, "without stored values, such as formulas")].into_iter().filter_map(sentence).collect()
}
