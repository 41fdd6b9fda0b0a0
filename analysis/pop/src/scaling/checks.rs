//! The checks of the ProPE performance engineering process that need runs of two sizes.

use super::causes::Cause;
use super::rows::ScalingMetric;
use super::size::RunsOfSize;
use super::table::{CheckOutcome, FunctionGrowth, ScalingCheck};

/// The least acceptable value of each metric at four times the reference's threads.
const THRESHOLDS: [(ScalingMetric, f64); 3] =
    [(ScalingMetric::Computation, 0.8), (ScalingMetric::Instructions, 0.85), (ScalingMetric::Ipc, 0.85)];
/// A function is named only if its growth is more than this many times its sampling error.
const SIGNIFICANCE: f64 = 3.0;
const LISTED_FUNCTIONS: usize = 3;

/// The name of the problem that a failed check shows.
fn issue(cause: Cause) -> &'static str {
    match cause {
        Cause::Instructions => "added or replicated work",
        Cause::Ipc => "contention for shared resources",
        Cause::ThreadComputation => "poor thread scaling",
        _ => "bad computational scaling",
    }
}

/// The mean time of a call path over the repeats, and the variance of that mean from sampling. `None` unless the path
/// is a sampled hot spot in all repeats.
fn sampled_time(size: &RunsOfSize, path: &[String]) -> Option<(f64, f64)> {
    let spots: Option<Vec<_>> = size
        .each(|report| Some(report.computation.as_ref()?.iter().find(|spot| spot.path == path)))
        .into_iter()
        .collect();
    let spots = spots.filter(|spots| !spots.is_empty())?;
    let time = spots.iter().map(|spot| spot.time).sum::<f64>() / spots.len() as f64;
    let variance = spots.iter().map(|spot| spot.error.powi(2)).sum::<f64>() / spots.len().pow(2) as f64;
    spots.iter().all(|spot| spot.samples > 0).then_some((time, variance))
}

/// The hot spots whose time has grown most beyond what the larger problem explains.
pub(super) fn grown_functions(reference: &RunsOfSize, size: &RunsOfSize) -> Vec<FunctionGrowth> {
    let growth = |path: &Vec<String>| {
        let ((before, variance_before), (after, variance_after)) =
            (sampled_time(reference, path)?, sampled_time(size, path)?);
        let (extra, error) =
            (after - size.work * before, (size.work.powi(2) * variance_before + variance_after).sqrt());
        (extra > SIGNIFICANCE * error).then(|| FunctionGrowth { path: path.clone(), extra })
    };
    let lists = size.each(|report| report.computation.as_ref());
    let mut grown: Vec<_> = lists.into_iter().take(1).flatten().filter_map(|spot| growth(&spot.path)).collect();
    grown.sort_by(|a, b| b.extra.total_cmp(&a.extra));
    grown.truncate(LISTED_FUNCTIONS);
    grown
}

/// Checks one metric at one size. `at_four` is its threshold at four times the reference's threads.
fn check(reference: &RunsOfSize, size: &RunsOfSize, (scaling, at_four): (ScalingMetric, f64)) -> ScalingCheck {
    let aspect = match (size.ranks > reference.ranks, size.threads * reference.ranks > reference.threads * size.ranks) {
        (true, true) => "hybrid",
        (true, false) => "mpi",
        (false, _) => "openmp",
    };
    // Each fourfold growth may lose the same share again, so the exponent is the logarithm of the growth to base 4.
    let threshold = at_four.powf(size.factor.log2() / 2.0);
    let value = scaling.cell(reference, size).map(|cell| cell.value);
    let cause = scaling.cause(reference, size);
    let (_, usual_cure) = cause.meaning_and_cure();
    let (verdict, cure) = match value.zip(scaling.at_best(reference, size)) {
        None if scaling == ScalingMetric::Computation => {
            (CheckOutcome::NotMeasured, Some("Measure again, so that the profiles hold every rank and thread."))
        }
        None => (
            CheckOutcome::NotMeasured,
            Some(
                "They need hardware counters in the runs of every size. \"popmeter doctor\" says whether this machine \
                 has any.",
            ),
        ),
        Some((value, _)) if value >= threshold => (CheckOutcome::Passes, None),
        Some((_, best)) if best >= threshold => {
            (CheckOutcome::WithinSpread, Some("Use longer runs, or a quieter machine."))
        }
        Some(_) => (CheckOutcome::Fails, Some(usual_cure)),
    };
    let fails = verdict == CheckOutcome::Fails;
    let (metric, name) = scaling.key_and_name();
    ScalingCheck {
        metric,
        name,
        size: size.label.clone(),
        aspect,
        value,
        threshold,
        verdict,
        issue: fails.then(|| issue(cause)),
        saving: scaling.lost_time(reference, size).filter(|_| fails),
        functions: if fails && scaling == ScalingMetric::Computation {
            grown_functions(reference, size)
        } else {
            Vec::new()
        },
        cure,
    }
}

/// The checks of all sizes that have more threads than the reference, the largest saving first.
pub(super) fn checks(sizes: &[RunsOfSize]) -> Vec<ScalingCheck> {
    let larger = sizes.iter().filter(|size| size.factor > 1.0);
    let mut checks: Vec<_> = larger.flat_map(|size| THRESHOLDS.map(|limit| check(&sizes[0], size, limit))).collect();
    checks.sort_by(|a, b| b.saving.unwrap_or(-1.0).total_cmp(&a.saving.unwrap_or(-1.0)));
    checks
}
