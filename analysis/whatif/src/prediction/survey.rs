//! The usual questions: which functions are worth making faster, and how much latency the program tolerates.

use std::collections::BTreeMap;

use popmeter_pop::CodeOwners;
use rayon::prelude::*;
use serde::Serialize;

use super::change::{Change, PathSet};
use super::{Predictor, assumptions};
use crate::graph::activities::PathKind;

/// The share that is taken off each function's time.
pub const SPEED_UP: f64 = 0.2;
pub const TOLERATED_SLOWDOWN: f64 = 0.05;
/// How many functions are tried, and the least share of the runtime that one must have on some thread.
const FUNCTIONS: usize = 10;
const LEAST_SHARE: f64 = 0.01;
/// The functions that get a curve, and the shares at which it has points.
const CURVES: usize = 4;
const CURVE_SHARES: [f64; 6] = [0.1, SPEED_UP, 0.4, 0.6, 0.8, 1.0];
/// The latencies of the curve, as multiples of the tolerated one.
const CURVE_LATENCIES: [f64; 6] = [0.25, 0.5, 1.0, 2.0, 3.0, 4.0];
/// The search for the tolerated latency ends when the slowdown is within this share of the one wanted, or after so many steps.
const PRECISION: f64 = 0.01;
const MOST_STEPS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CurvePoint {
    /// The share that is taken off a function's time, or the seconds that are added to the latency.
    pub change: f64,
    pub runtime: f64,
}

/// Times are seconds. A function's own time includes that of the general-purpose libraries and the file calls under it.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionGain {
    pub name: String,
    /// Its own time on the mean thread, and on the one that has most.
    pub time: f64,
    pub most: f64,
    /// What the run gains if that time is shorter by [`SPEED_UP`].
    pub gain: f64,
    pub error: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub curve: Vec<CurvePoint>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LatencyTolerance {
    /// The seconds that can be added to each message before the run is longer by [`TOLERATED_SLOWDOWN`].
    pub added: f64,
    pub error: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub curve: Vec<CurvePoint>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Survey {
    /// The largest gain first.
    pub functions: Vec<FunctionGain>,
    /// `None` if the runtime does not depend on the latency.
    pub latency_tolerance: Option<LatencyTolerance>,
    pub assumptions: Vec<String>,
    pub warnings: Vec<String>,
}

impl Predictor<'_> {
    pub fn survey(&self, with_curves: bool) -> Survey {
        let (tried, latency_tolerance) = rayon::join(|| self.function_gains(), || self.latency_tolerance(with_curves));
        let (mut functions, mut warnings, mut changes) = (Vec::new(), Vec::new(), Vec::new());
        for (number, (mut function, paths, own_warnings)) in tried.into_iter().enumerate() {
            if with_curves && number < CURVES {
                function.curve = self.curve(&CURVE_SHARES, |share| Change::Faster(paths.clone(), share));
            }
            functions.push(function);
            changes.push(Change::Faster(paths, SPEED_UP));
            warnings.extend(own_warnings);
        }
        warnings.sort();
        warnings.dedup();
        changes.extend(latency_tolerance.iter().map(|tolerance| Change::AddLatency(tolerance.added)));
        Survey { functions, latency_tolerance, assumptions: assumptions::of(self.run, &changes), warnings }
    }

    fn curve(&self, values: &[f64], change: impl Fn(f64) -> Change + Sync) -> Vec<CurvePoint> {
        let point = |&value: &f64| CurvePoint {
            change: value,
            runtime: (self.run.runtime() + self.added_seconds(&[change(value)])).max(0.0),
        };
        values.par_iter().map(point).collect()
    }

    /// Each function with its call paths and the warnings on its prediction.
    fn function_gains(&self) -> Vec<(FunctionGain, PathSet, Vec<String>)> {
        let (anchor, activities) = (self.run.anchor, &self.run.activities);
        let owners = CodeOwners::new(anchor).owner;
        let function_of = |cnode: usize| {
            (owners[cnode] > 0 && activities.kinds[cnode] != PathKind::Mpi).then(|| anchor.cnodes[owners[cnode]].region)
        };
        let mut times = BTreeMap::<usize, BTreeMap<usize, f64>>::new();
        for (_, thread, part) in activities.parts_by_thread() {
            if let Some(function) = function_of(part.cnode as usize) {
                *times.entry(function).or_default().entry(thread).or_default() += part.nanos as f64 / 1e9;
            }
        }
        let threads = self.counted(&vec![0.0; activities.threads.len()]).count().max(1) as f64;
        let sums = times.into_iter().map(|(function, by_thread)| {
            (function, by_thread.values().sum::<f64>() / threads, by_thread.into_values().fold(0.0, f64::max))
        });
        let mut candidates = Vec::from_iter(sums.filter(|&(.., most)| most >= LEAST_SHARE * self.run.runtime()));
        candidates.sort_by(|a, b| b.2.total_cmp(&a.2));
        candidates.truncate(FUNCTIONS);
        let predict = |(function, time, most): (usize, f64, f64)| {
            let paths = PathSet::only((0..owners.len()).map(|cnode| function_of(cnode) == Some(function)).collect());
            let prediction = self.predict(&[Change::Faster(paths.clone(), SPEED_UP)]);
            let (name, gain) = (anchor.regions[function].name.clone(), prediction.measured - prediction.predicted);
            (
                FunctionGain { name, time, most, gain, error: prediction.error, curve: Vec::new() },
                paths,
                prediction.warnings,
            )
        };
        let mut gains: Vec<_> = candidates.into_par_iter().map(predict).collect();
        gains.sort_by(|a, b| b.0.gain.total_cmp(&a.0.gain));
        gains
    }

    /// The runtime is a convex function of the latency, and straight in pieces. So a secant through two points to the right of
    /// the answer meets the wanted slowdown at another such point, or at the answer.
    fn latency_tolerance(&self, with_curve: bool) -> Option<LatencyTolerance> {
        let wanted = TOLERATED_SLOWDOWN * self.run.runtime();
        let point = |latency: f64| (latency, self.added_seconds(&[Change::AddLatency(latency)]));
        // A single message on the critical path is enough for the first of these to be to the right.
        let (mut far, mut near) = rayon::join(|| point(2.0 * self.run.runtime()), || point(self.run.runtime()));
        if near.1 < wanted || wanted <= 0.0 {
            return None;
        }
        // An estimate from windows need not be convex. So a secant that leaves the bounds gives way to their middle.
        let mut below = 0.0;
        for _ in 0..MOST_STEPS {
            let secant = near.0 - (near.1 - wanted) * (far.0 - near.0) / (far.1 - near.1);
            let next = point(if below < secant && secant < near.0 { secant } else { below.midpoint(near.0) });
            if next.1 < (1.0 - PRECISION) * wanted {
                below = next.0;
                continue;
            }
            (far, near) = (near, next);
            if near.1 <= (1.0 + PRECISION) * wanted {
                break;
            }
        }
        let slope = ((far.1 - near.1) / (far.0 - near.0)).max(near.1 / near.0);
        let latencies = CURVE_LATENCIES.map(|multiple| multiple * near.0);
        Some(LatencyTolerance {
            added: near.0,
            error: self.predict(&[Change::AddLatency(near.0)]).error.hypot(near.1 - wanted) / slope,
            curve: if with_curve { self.curve(&latencies, Change::AddLatency) } else { Vec::new() },
        })
    }
}
