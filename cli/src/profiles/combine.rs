//! Makes one profile from others, such that the report on it is true.

use std::collections::HashSet;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use popmeter_cube::algebra::{self, Bond, Differences, Operation, Plan};
use popmeter_cube::{Anchor, Metric, Storage, Writer};
use popmeter_pop::convention::{attribute, counter};
use popmeter_pop::units::count;

use super::input::{Inputs, unreadable};
use super::output::{self, unwritable};
use super::{attributes, members};
use crate::Failure;

const NAMED_METRICS: usize = 3;

pub struct Written {
    /// One sentence on the file.
    pub summary: String,
    /// Where the inputs did not fit each other, and what follows.
    pub remarks: Vec<String>,
}

/// Writes the mean of the profiles at `paths` to `file`, which must not exist.
pub fn mean(paths: &[PathBuf], file: &Path) -> Result<Written, Failure> {
    let inputs = Inputs::in_one_form(paths)?;
    let anchors = inputs.anchors();
    let plan = Plan::mean(&anchors, bond(&anchors));
    let what = format!("the mean of {}", count(paths.len() as u64, "profile"));
    write(inputs, plan, &what, file)
}

/// Writes the metrics of all the profiles at `paths` to `file`, which must not exist. All times are those of one.
pub fn merge(paths: &[PathBuf], file: &Path) -> Result<Written, Failure> {
    let mut inputs = Inputs::in_one_form(paths)?;
    let lead = algebra::richest_in_times(&inputs.anchors(), bond(&[]));
    inputs.lead_with(lead);
    let anchors = inputs.anchors();
    let plan = Plan::merge(&anchors, bond(&anchors));
    let what = match paths {
        [only] => format!("the profile of {only:?}"),
        _ => format!("the merger of {}, with the times of {:?}", count(paths.len() as u64, "profile"), paths[lead]),
    };
    write(inputs, plan, &what, file)
}

pub(super) fn bond<'a>(anchors: &'a [&Anchor]) -> impl Fn(&Metric) -> Bond + 'a {
    let had_no_openmp = |anchor: &Anchor| {
        anchor.metric("omp_time").is_none() && !anchor.attributes.contains_key(attribute::UNMEASURED_THREADS)
    };
    move |metric| {
        let name = &*metric.name;
        let is_openmp = ["omp_", "popmeter_omp_", "delay_omp"].iter().any(|start| name.starts_with(start));
        if is_openmp && anchors.iter().all(|anchor| anchor.metric(name).is_some() || had_no_openmp(anchor)) {
            Bond::TimeOrZero
        } else if [counter::COVERED_TIME, counter::ESTIMATED_TIME].contains(&name) {
            Bond::Free
        } else if name.starts_with("popmeter_") || name.starts_with("io_") {
            // Samples, waits and file operations are counts, but each explains a time.
            Bond::Time
        } else {
            Bond::by_unit(metric)
        }
    }
}

/// `what` says what the result is, as in "the mean of 3 profiles".
pub(super) fn write(
    mut inputs: Inputs,
    plan: Result<Plan, algebra::Error>,
    what: &str,
    file: &Path,
) -> Result<Written, Failure> {
    let paths = inputs.paths.clone();
    let explain = |error| match error {
        algebra::Error::Read { operand, error } => unreadable(&paths[operand], &error),
        algebra::Error::Write(error) => unwritable(file, &error),
        error => Failure::new(1, format!("cannot make {what}: {error}.")),
    };
    let mut plan = plan.map_err(explain)?;
    // A diff has said so beside its figures.
    let mixed = cut_beside_whole(&inputs).filter(|_| plan.operation() != Operation::Diff);
    let remarks: Vec<_> = mismatches(&inputs).into_iter().chain(mixed).chain(left_out(&inputs, &plan)).collect();
    let members = members::carried(&mut inputs, &plan)?;
    let attributes = attributes::carried(&inputs, &plan, what, &remarks, &members);
    plan.anchor.attributes.extend(attributes);

    let mut stream = || {
        let mut draft = output::draft(file)?;
        let mut writer = Writer::new(BufWriter::with_capacity(1 << 20, draft.as_file_mut()));
        plan.write_rows(&mut inputs.operands, &mut writer)?;
        members.iter().try_for_each(|(name, text)| writer.text(name, text.len() as u64, text))?;
        writer.finish(&plan.anchor)?;
        Ok(output::publish(draft, file)?)
    };
    stream().map_err(explain)?;
    Ok(Written { summary: format!("Wrote {file:?}: {what}."), remarks })
}

/// A sentence for each input that is no run of the first one's program on the same ranks and threads.
fn mismatches(inputs: &Inputs) -> Vec<String> {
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

fn cut_beside_whole(inputs: &Inputs) -> Option<String> {
    let anchors = inputs.anchors();
    let with =
        |partial| anchors.iter().position(|anchor| anchor.attributes.contains_key(attribute::PARTIAL) == partial);
    let (cut, whole) = (&inputs.paths[with(true)?], &inputs.paths[with(false)?]);
    Some(format!("{cut:?} is a cut and {whole:?} a whole run, so the result mixes different code. Cut all alike."))
}

/// A sentence for each reason why metrics are missing from the result.
fn left_out(inputs: &Inputs, plan: &Plan) -> Vec<String> {
    let why = match plan.operation() {
        Operation::Cut => "that only the whole run has values for",
        Operation::Merge => "that the run which gives the times lacks",
        Operation::Diff | Operation::Mean => "that not every profile has",
    };
    let metrics = inputs.anchors().into_iter().flat_map(|anchor| &anchor.metrics);
    let stored: HashSet<_> =
        metrics.filter(|metric| metric.storage != Storage::Absent).map(|metric| &metric.name).collect();
    let (lacking, unreadable): (Vec<_>, _) = plan.left_out.iter().partition(|name| stored.contains(name));
    let sentence = |(all, why): (Vec<&String>, &str)| {
        let mut names: Vec<_> = all.iter().take(NAMED_METRICS).map(|name| format!("{name:?}")).collect();
        names.extend((all.len() > NAMED_METRICS).then(|| "and others".to_owned()));
        (!all.is_empty())
            .then(|| format!("Left out {} {why}: {}.", count(all.len() as u64, "metric"), names.join(", ")))
    };
    [(lacking, why), (unreadable, "without stored values, such as formulas")].into_iter().filter_map(sentence).collect()
}
