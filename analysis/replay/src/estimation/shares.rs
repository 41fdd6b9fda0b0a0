//! Estimates one rank's waiting and ideal time in each MPI call path, as shares of the time that was measured there.

use std::collections::BTreeMap;

use popmeter_metrics::{IdealNetwork, WaitState};
use serde::{Deserialize, Serialize};

use super::sample::ReplayedWindow;
use super::variance::{Residuals, residual_weight};
use crate::model::activity::ActivitySite;
use crate::model::findings::Measure;
use crate::model::input::CallTime;

/// A call path that fewer windows have met cannot show its own spread. Its distance from similar calls counts instead.
const FEWEST_FOR_SPREAD: usize = 3;

/// The estimate of one quantity, and what tells its error.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    pub residuals: Residuals,
    /// The variance from call paths that no window has met.
    pub unseen_variance: f64,
}

impl Estimate {
    pub fn add(&mut self, other: &Self) {
        self.value += other.value;
        self.residuals.add_all(&other.residuals);
        self.unseen_variance += other.unseen_variance;
    }

    pub fn error(&self) -> f64 {
        (self.residuals.variance() + self.unseen_variance).sqrt()
    }
}

/// Whether `measure` is estimated as a share of a call's time. A Late Receiver counts in another call than the one that
/// waits, so its number is not.
pub fn is_share(measure: Measure) -> bool {
    match measure {
        Measure::Wait(_)
        | Measure::LateSenders { .. }
        | Measure::Waits
        | Measure::UnneededSynchronisations
        | Measure::Ideal(_) => true,
        Measure::LateReceivers { .. }
        | Measure::CriticalPath
        | Measure::Work
        | Measure::ShortTermCost(_)
        | Measure::LongTermCost(_)
        | Measure::WaitError
        | Measure::IdealError => false,
    }
}

/// Whether `measure` is time in which a call has waited. The completion of a collective operation counts as work.
pub fn is_waiting(measure: Measure) -> bool {
    matches!(measure, Measure::Wait(state) if !matches!(state, WaitState::BarrierCompletion | WaitState::AllToAllCompletion))
}

/// Whether an error is stated for `measure`.
fn has_error(measure: Measure) -> bool {
    matches!(measure, Measure::Wait(_) | Measure::Ideal(IdealNetwork::Rendezvous))
}

/// The time in some calls, and the measures that are shares of it.
#[derive(Clone, Default)]
struct CallSums {
    time: f64,
    values: BTreeMap<Measure, f64>,
}

impl CallSums {
    fn add(&mut self, other: &Self, weight: f64) {
        self.time += other.time * weight;
        for (&measure, value) in &other.values {
            *self.values.entry(measure).or_default() += value * weight;
        }
    }

    fn share(&self, measure: Measure) -> f64 {
        self.values.get(&measure).map_or(0.0, |value| value / self.time)
    }
}

/// What the windows have seen of one call path.
#[derive(Default)]
struct Observations {
    /// The sums of each window that has met it, by the window's index.
    by_window: BTreeMap<usize, CallSums>,
    weighted: CallSums,
}

/// The calls of one location that are taken to be alike: those of one MPI function, or of any (`None`), that are all
/// inside or all outside of parallel regions.
type SimilarCalls = (u32, bool, Option<u64>);

fn similar_to(call: &CallTime) -> [SimilarCalls; 2] {
    [Some(call.function), None].map(|function| (call.location, call.is_in_parallel_region, function))
}

/// Passes to `take` an estimate for each call path of `measured` and each measure that is a share of its time.
///
/// A call path that no window has met gets the shares of the other calls of its function. If there are none, it gets no
/// wait state, and the ideal time of an average call.
pub fn estimate_shares(
    windows: &[ReplayedWindow],
    measured: &BTreeMap<ActivitySite, CallTime>,
    mut take: impl FnMut(ActivitySite, Measure, Estimate),
) {
    let mut seen = BTreeMap::<_, Observations>::new();
    for (index, window) in windows.iter().enumerate() {
        for (site, measure, value) in
            window.totals.values().filter(|(site, _, value)| *value != 0.0 && measured.contains_key(site))
        {
            let sums = seen.entry(site).or_default().by_window.entry(index).or_default();
            if measure == Measure::Work || is_waiting(measure) {
                sums.time += value;
            }
            if is_share(measure) {
                sums.values.insert(measure, value);
            }
        }
    }
    let mut pools = BTreeMap::<SimilarCalls, CallSums>::new();
    seen.retain(|site, Observations { by_window, weighted }| {
        for (&index, sums) in &*by_window {
            weighted.add(sums, windows[index].weight);
        }
        for similar in similar_to(&measured[site]).into_iter().filter(|_| weighted.time > 0.0) {
            pools.entry(similar).or_default().add(weighted, 1.0);
        }
        weighted.time > 0.0
    });

    for (&site, call) in measured {
        let [of_function, of_any] = similar_to(call).map(|similar| pools.get(&similar));
        let Some(pool) = of_function.or(of_any) else { continue };
        let nanos = call.nanos as f64;
        let Some(Observations { by_window, weighted }) = seen.get(&site) else {
            let applies = |measure: &&Measure| of_function.is_some() || matches!(measure, Measure::Ideal(_));
            for &measure in pool.values.keys().filter(applies) {
                let share = pool.share(measure);
                // This is the largest variance that a share with this mean can have.
                let variance = if has_error(measure) { nanos * nanos * (share * (1.0 - share)).abs() } else { 0.0 };
                take(
                    site,
                    measure,
                    Estimate { value: share * nanos, unseen_variance: variance, ..Estimate::default() },
                );
            }
            continue;
        };
        let reference = if by_window.len() < FEWEST_FOR_SPREAD { pool } else { weighted };
        for &measure in reference.values.keys() {
            let mut estimate = Estimate { value: weighted.share(measure) * nanos, ..Estimate::default() };
            for (&index, sums) in by_window.iter().filter(|_| has_error(measure)) {
                let distance = sums.values.get(&measure).unwrap_or(&0.0) - reference.share(measure) * sums.time;
                estimate
                    .residuals
                    .add(index, distance * residual_weight(windows[index].weight) * nanos / weighted.time);
            }
            take(site, measure, estimate);
        }
    }
}
