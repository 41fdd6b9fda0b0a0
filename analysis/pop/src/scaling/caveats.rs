//! The warnings and notes of a scaling table.

use super::devices::in_kernels;
use super::runs::ProblemGrowth;
use super::size::{RunsOfSize, instructions, runtime, useful};
use super::table::ScalingRow;
use crate::format::units::{percent, seconds};
use crate::models::ideal_runtime::IdealMethod;
use crate::numeric::ratio;
use crate::report::Report;

/// If the work grows by more than this share of the growth in threads, the runs look like weak scaling. BSC's Basic
/// Analysis tool uses the same test.
const WEAK: f64 = 0.9;
/// Sizes that grow by a smaller factor are left out of that test, because strong scaling would pass it too.
const MIN_STEP: f64 = 1.25;
/// The largest ratio of the longest runtime to the shortest, among the runs of one size, that gets no warning.
const WIDEST_SPREAD: f64 = 1.2;

/// A warning if the measured work does not grow as the user has said. Work is measured in the first of these that all
/// sizes have: the time in kernels, instructions, or useful time.
fn contradiction(sizes: &[RunsOfSize], problem: &ProblemGrowth) -> Option<String> {
    let all_have = |figure: fn(&Report) -> Option<f64>| sizes.iter().all(|size| size.mean(figure).is_some());
    let (work, name): (fn(&Report) -> _, _) = if all_have(in_kernels) {
        (in_kernels, "time in kernels")
    } else if all_have(instructions) {
        (instructions, "number of instructions")
    } else {
        (useful, "time in computation")
    };
    let reference = sizes[0].mean(work)?.value;
    let growth = |size: &RunsOfSize| ratio(size.mean(work)?.value, reference);
    let expected = |size: &RunsOfSize| if *problem == ProblemGrowth::Strong { size.growth } else { size.work };
    let steps = sizes.iter().filter(|size| expected(size) >= MIN_STEP);
    let steps: Vec<_> = steps.filter_map(|size| Some((size, growth(size)?))).collect();
    let share = ratio(steps.iter().map(|(size, growth)| growth / expected(size)).sum(), steps.len() as f64)?;
    let (last, growth) = steps.last()?;
    let fact = format!(
        "from {} to {} the {} grow {:.2} times and the {name} {growth:.2} times",
        sizes[0].label,
        last.label,
        if last.growth == last.factor { "threads" } else { "devices" },
        last.growth
    );
    match problem {
        ProblemGrowth::Strong if share > WEAK => Some(format!(
            "This looks like weak scaling: {fact}. If the problem grew with the threads, the table is wrong; \
             give --weak."
        )),
        ProblemGrowth::Weak if share <= WEAK => Some(format!(
            "This does not look like weak scaling: {fact}. If the problem stayed the same, the table is wrong; give \
             --strong, or state the work with --work."
        )),
        ProblemGrowth::Stated(_) if share <= WEAK => Some(format!(
            "The work grows less than --work says: {fact}. So the speed-up and the efficiencies that compare sizes may \
             be too high. Check the numbers given to --work."
        )),
        _ => None,
    }
}

/// Sentences on what may make the table mislead, including the warnings of the runs themselves.
pub(super) fn warnings(sizes: &[RunsOfSize], problem: &ProblemGrowth) -> Vec<String> {
    let mut warnings = Vec::from_iter(contradiction(sizes, problem));
    let runs = || sizes.iter().flat_map(|size| &size.runs);
    let first = &sizes[0].runs[0].report;
    if let Some(other) = runs().find(|run| run.report.program != first.program) {
        warnings.push(format!(
            "The runs are of different programs, {} and {}, so comparing them may mean nothing.",
            first.program, other.report.program
        ));
    }
    if runs().any(|run| run.report.measured_by.is_some() != first.measured_by.is_some()) {
        warnings.push(
            "Only some runs were measured by popmeter. Tools differ in the part of a run that they measure, and in \
             their overhead, so the sizes do not compare well. Measure all runs with one tool."
                .to_owned(),
        );
    }
    if let Some(cut) = runs().find(|run| run.report.partial)
        && let Some(whole) = runs().find(|run| !run.report.partial)
    {
        warnings.push(format!(
            "{} is a cut and {} a whole run. The first lacks the call paths that \"popmeter cut\" has taken out, so \
             the figures compare different code. Cut all alike, or give the whole runs and --focus.",
            cut.name, whole.name
        ));
    }
    for size in sizes {
        if let Some(times) = size.mean(runtime).and_then(|cell| cell.spread)
            && times.max > WIDEST_SPREAD * times.min
        {
            warnings.push(format!(
                "The repeats at {} took from {} to {}, so their mean says little. Check that they had the same input \
                 and the machine to themselves.",
                size.label,
                seconds(times.min),
                seconds(times.max)
            ));
        }
        let configurations = size.runs.chunk_by(|a, b| a.configuration == b.configuration);
        let means =
            configurations.map(|runs| runs.iter().map(|run| run.report.runtime).sum::<f64>() / runs.len() as f64);
        let (least, most) = means.fold((f64::INFINITY, 0.0), |(least, most), mean| (mean.min(least), mean.max(most)));
        if most > WIDEST_SPREAD * least {
            warnings.push(format!(
                "The configurations at {} took from {} to {}, and the table has the times of only one of them. If \
                 their settings change the problem, compare their runs separately.",
                size.label,
                seconds(least),
                seconds(most)
            ));
        }
        for run in size.runs.iter().filter(|run| useful(&run.report).is_none()) {
            warnings.push(format!("{} lacks some ranks or threads, so it gives no Computation Scaling.", run.name));
        }
        if let Some(run) = size.runs.iter().find(|run| !run.report.warnings.is_empty()) {
            warnings.extend(run.report.warnings.iter().map(|warning| format!("At {}: {warning}", size.label)));
        }
    }
    warnings
}

/// Sentences on what the table lacks, or how its figures came about.
pub(super) fn notes(sizes: &[RunsOfSize], rows: &[ScalingRow]) -> Vec<String> {
    let mut notes = Vec::new();
    let reports = || sizes.iter().flat_map(|size| &size.runs).map(|run| &run.report);
    notes.push(format!(
        "Not looked at: whether the computation at {} is itself efficient, and where in the program time is lost. \
         \"popmeter report\" on a single run looks at both.",
        sizes[0].label
    ));
    if sizes.iter().all(|size| size.factor <= 1.0) {
        notes.push(
            "To see how the program scales, add a run with more threads in all, ideally four times as many.".to_owned(),
        );
    } else if sizes.iter().any(|size| size.each(runtime).len() == 1) {
        notes.push(
            "Where a size has only one run, its figures may be chance. Add repeats to see how much they vary."
                .to_owned(),
        );
    }
    if reports().any(|report| report.ideal_method == Some(IdealMethod::CubeFormula)) {
        notes.push(
            "For Scalasca's runs, Serialisation and Transfer come from the waiting times, as in Cube. For its own \
             runs, popmeter simulates an ideal network, which can give other values."
                .to_owned(),
        );
    }
    let errors =
        reports().filter_map(|report| report.replay.filter(|replay| replay.sampled)).map(|replay| replay.error);
    if let Some(error) = errors.reduce(f64::max) {
        notes.push(format!(
            "Some runs were too long to analyse whole, so their Serialisation and Transfer are estimates from parts of \
             them. Transfer's error is up to {error:.4}."
        ));
    }
    let counted = reports().filter_map(|report| report.counters.as_ref()?.coverage);
    if let Some(share) = counted.reduce(f64::min)
        && share < 0.99
    {
        notes.push(format!(
            "In one run, the hardware counters ran for only {} of the computation. Counts that cover 95% or more are \
             scaled up to all of it, and others are not used.",
            percent(share)
        ));
    }
    if rows.iter().any(|row| row.key.ends_with("transfer") && row.cells.contains(&None)) {
        notes.push("Where Serialisation and Transfer are n/a, \"popmeter report\" on the run says why.".to_owned());
    }
    notes
}
