//! Gets the change of the whole run's length from those of the windows.
//!
//! Each rank's changes are summed first, and the slowest rank is taken last. The method is that of the replay's estimates: a
//! ratio estimator, with its error from the differences between neighbouring windows.

use popmeter_trace::WindowRole;
use rayon::prelude::*;

use super::retiming::added_nanos;
use super::scenario::Scenario;
use crate::graph::TracedRun;
use crate::graph::window::WindowGraph;

/// A rank cannot be told from the slowest if their estimates meet within so many of their errors.
const ERRORS_APART: f64 = 3.0;

#[derive(Clone, Copy)]
pub struct Estimate {
    pub nanos: f64,
    pub error: f64,
}

/// By how much the run becomes longer.
pub fn runtime_change(run: &TracedRun<'_>, scenario: &Scenario) -> Estimate {
    let counted = run.windows.par_iter().filter(|window| window.description.role != WindowRole::LongWait);
    let windows: Vec<_> = counted.map(|window| (window, added_nanos(run, window, scenario))).collect();
    let ranks = Vec::from_iter((0..run.ranks.len()).map(|rank| of_rank(run, &windows, rank)));
    // The largest of many estimates is too large, so those that may be the slowest are averaged.
    let at_least = ranks.iter().map(|rank| rank.nanos - ERRORS_APART * rank.error).fold(f64::MIN, f64::max);
    let slowest = ranks.iter().filter(|rank| rank.nanos + ERRORS_APART * rank.error >= at_least);
    let weight = |rank: &Estimate| rank.error.max(1.0).powi(-2);
    let weights: f64 = slowest.clone().map(weight).sum();
    let mean = |of: fn(&Estimate) -> f64| slowest.clone().map(|rank| weight(rank) * of(rank)).sum::<f64>() / weights;
    Estimate { nanos: mean(|rank| rank.nanos).max(at_least), error: mean(|rank| rank.error) }
}

fn of_rank(run: &TracedRun<'_>, windows: &[(&WindowGraph, Vec<f64>)], rank: usize) -> Estimate {
    let (mut exact, mut rest_of_run, mut sample) = (0.0, run.description.runtime as f64, Vec::new());
    for (window, added) in windows {
        let length = (window.description.counted.end - window.description.counted.start) as f64;
        match window.description.role {
            WindowRole::Sample { weight } => sample.push([weight, length, added[rank]]),
            _ => (exact, rest_of_run) = (exact + added[rank], rest_of_run - length),
        }
    }
    let weighted = |field: usize| sample.iter().map(|window| window[0] * window[field]).sum::<f64>();
    let (ratio, scale) = (weighted(2) / weighted(1).max(1.0), rest_of_run.max(0.0) / weighted(1).max(1.0));
    let residual =
        |&[weight, length, added]: &[f64; 3]| (weight * (weight - 1.0).max(0.0)).sqrt() * (added - ratio * length);
    let residuals = Vec::from_iter(sample.iter().map(residual));
    let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
    let variance = (squares - residuals.array_windows().map(|[a, b]| a * b).sum::<f64>()).max(0.0);
    Estimate { nanos: exact + ratio * rest_of_run.max(0.0), error: scale * variance.sqrt() }
}
