//! Predicts the runtime and the efficiencies after some changes.
//!
//! `change` has what can be asked, and `scenario` works out what that does to each activity. `retiming` replays a window with
//! that, and `estimate` gets the whole run from the windows. `assumptions` and `warnings` say when to trust it.
//! `survey` and `findings` ask the usual questions.

mod assumptions;
mod change;
mod estimate;
mod findings;
mod retiming;
mod scenario;
mod survey;
mod warnings;

use popmeter_pop::units::seconds;
use popmeter_trace::ThreadKind;
use serde::Serialize;

pub use self::change::{Change, PathSet, Peers};
use self::estimate::runtime_change;
use self::scenario::Scenario;
pub use self::survey::{CurvePoint, FunctionGain, LatencyTolerance, SPEED_UP, Survey, TOLERATED_SLOWDOWN};
use crate::graph::TracedRun;

/// A replay without a change may miss the measured runtime by this share.
const MAX_DEVIATION: f64 = 0.01;
/// The error includes this share of the predicted gain or loss, for all that the model leaves out. If half of the changed time
/// is more than that, it takes its place.
const MODEL_ERROR: f64 = 0.1;

/// Why a trace allows no prediction.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("with no change, its replay takes {}, but the run took {}", seconds(*replayed), seconds(*measured))]
pub struct Declined {
    pub replayed: f64,
    pub measured: f64,
}

/// POP's standard model, over all threads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Efficiencies {
    pub parallel: Option<f64>,
    pub load_balance: Option<f64>,
    pub communication: Option<f64>,
}

/// Times are seconds.
#[derive(Clone, Debug, Serialize)]
pub struct Prediction {
    pub measured: f64,
    pub predicted: f64,
    /// About one standard deviation of `predicted`.
    pub error: f64,
    pub measured_efficiencies: Efficiencies,
    pub predicted_efficiencies: Efficiencies,
    /// What the prediction rests on, and reasons why it may be off by far more than its error.
    pub assumptions: Vec<String>,
    pub warnings: Vec<String>,
}

/// A trace whose replay gives the measured runtime.
pub struct Predictor<'a> {
    run: &'a TracedRun<'a>,
    /// The nanoseconds by which a replay without a change is longer than the trace.
    bias: f64,
    /// The seconds of that replay.
    pub replayed: f64,
}

impl<'a> Predictor<'a> {
    pub fn new(run: &'a TracedRun<'a>) -> Result<Self, Declined> {
        let bias = runtime_change(run, &Scenario::new(run, &[])).nanos;
        let (measured, first) = (run.description.runtime as f64, &run.windows[0]);
        let traced = if run.is_sampled() { measured } else { first.relative(first.description.time.end) };
        // The trace begins with the first rank's start, and the measured runtime with a rank's own.
        let last_start = run.ranks.iter().map(|rank| rank.start).max().unwrap_or(0);
        let skew = last_start.saturating_sub(run.description.start) as f64;
        let (replayed, deviation) = ((traced + bias) / 1e9, traced + bias - measured);
        match (-MAX_DEVIATION * measured..=MAX_DEVIATION * measured + skew).contains(&deviation) {
            true => Ok(Self { run, bias, replayed }),
            false => Err(Declined { replayed, measured: run.runtime() }),
        }
    }

    pub fn predict(&self, changes: &[Change]) -> Prediction {
        let (run, scenario) = (self.run, Scenario::new(self.run, changes));
        let estimate = runtime_change(run, &scenario);
        let measured = run.description.runtime as f64;
        let useful = scenario.useful_nanos(run);
        let busiest = self.counted(&useful).fold(0.0, f64::max);
        let mut predicted = (measured + estimate.nanos - self.bias).max(0.0);
        if run.is_sampled() {
            predicted = predicted.max(busiest.min(measured));
        }
        let misplaced = scenario.misplaced_nanos(run);
        let at_stake = (predicted - measured).abs().max(scenario.changed_nanos(run) / 2.0);
        let placing = misplaced.max(scenario.unexplained_nanos(run));
        let errors = [estimate.error.max(placing), scenario.sampling_error(run), MODEL_ERROR * at_stake];
        let error = errors.into_iter().fold(0.0, f64::hypot);
        Prediction {
            measured: measured / 1e9,
            predicted: predicted / 1e9,
            error: error / 1e9,
            measured_efficiencies: self.efficiencies(&Scenario::new(run, &[]).useful_nanos(run), measured),
            predicted_efficiencies: self.efficiencies(&useful, predicted),
            assumptions: assumptions::of(run, changes),
            warnings: warnings::of(run, changes, &scenario, predicted),
        }
    }

    /// The seconds by which `changes` make the run longer. This is the part of a prediction that takes a replay.
    fn added_seconds(&self, changes: &[Change]) -> f64 {
        (runtime_change(self.run, &Scenario::new(self.run, changes)).nanos - self.bias) / 1e9
    }

    /// Those of the threads' values that count in the efficiencies.
    fn counted(&self, by_thread: &[f64]) -> impl Iterator<Item = f64> + Clone {
        let threads = self.run.activities.threads.iter().zip(by_thread);
        threads.filter(|(thread, _)| thread.kind != ThreadKind::Helper).map(|(_, &value)| value)
    }

    fn efficiencies(&self, useful: &[f64], runtime: f64) -> Efficiencies {
        let counted = self.counted(useful);
        let most = counted.clone().fold(0.0, f64::max);
        let mean = counted.clone().sum::<f64>() / counted.count() as f64;
        let ratio = |part: f64, whole: f64| (whole > 0.0).then(|| (part / whole).min(1.0));
        Efficiencies {
            parallel: ratio(mean, runtime.max(most)),
            load_balance: ratio(mean, most),
            communication: ratio(most, runtime),
        }
    }
}
