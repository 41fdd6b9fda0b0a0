//! Estimates one rank's waiting and ideal time in each MPI call path, as shares of the time that was measured there.

use std::collections::BTreeMap;

use popmeter_metrics::WaitState;
use serde::{Deserialize, Serialize};

use super::sample::ReplayedWindow;
use super::variance::{LEAST_ERROR, Residuals, residual_weight};
use crate::model::activity::ActivitySite;
use crate::model::findings::Measure;
use crate::model::input::CallTime;

/// A call path that fewer windows have met cannot show its own spread. Its distance from similar calls counts instead.
const FEWEST_FOR_SPREAD: usize = 3;
/// With fewer windows than this, it is chance which of two estimates seems to have the smaller error.
const FEWEST_FOR_CHOICE: usize = 6;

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

    /// The error to report. It allows for the windows' edges too, in proportion to the `time` that they can affect.
    pub fn stated_error(&self, time: f64) -> f64 {
        (self.error().powi(2) + (LEAST_ERROR * time).powi(2)).sqrt()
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
    matches!(measure, Measure::Wait(_) | Measure::Ideal(_))
}

/// The time in some calls, and the measures that are shares of it.
#[derive(Clone, Default)]
struct CallSums {
    time: f64,
    /// This is counted only for the master.
    calls: f64,
    values: BTreeMap<Measure, f64>,
}

impl CallSums {
    fn add(&mut self, other: &Self, weight: f64) {
        self.time += other.time * weight;
        self.calls += other.calls * weight;
        for (&measure, value) in &other.values {
            *self.values.entry(measure).or_default() += value * weight;
        }
    }

    fn value(&self, measure: Measure) -> f64 {
        self.values.get(&measure).copied().unwrap_or(0.0)
    }
}

/// What the windows have seen of one call path.
#[derive(Default)]
struct Observations {
    /// The sums of each window that has met it, by the window's index.
    by_window: BTreeMap<usize, CallSums>,
    weighted: CallSums,
}

impl Observations {
    /// Estimates `measure` as proportional to a `size` of the calls, whose sum over the whole run is `whole`. The
    /// residuals are the windows' distances from the proportion in `reference`.
    fn estimate(
        &self,
        measure: Measure,
        (size, whole): (fn(&CallSums) -> f64, u64),
        reference: &CallSums,
        windows: &[ReplayedWindow],
    ) -> Estimate {
        let scale = whole as f64 / size(&self.weighted);
        let mut estimate = Estimate { value: self.weighted.value(measure) * scale, ..Estimate::default() };
        for (&index, sums) in self.by_window.iter().filter(|_| has_error(measure)) {
            let distance = sums.value(measure) - reference.value(measure) / size(reference) * size(sums);
            estimate.residuals.add(index, distance * residual_weight(windows[index].weight) * scale);
        }
        estimate
    }
}

/// The calls of one location that are taken to be alike: those of one MPI function, or of any (`None`), that are all
/// inside or all outside of parallel regions.
type SimilarCalls = (u32, bool, Option<u64>);

fn similar_to(call: &CallTime) -> [SimilarCalls; 2] {
    [Some(call.function), None].map(|function| (call.location, call.is_in_parallel_region, function))
}

/// Passes to `take` an estimate for each call path of `measured` and each measure that is a share of its time.
///
/// What lies in the windows around silences counts as it is, and only the rest is estimated. So `take` can get two parts
/// for one measure. A call path that no other window has met gets the shares of the other calls of its function. If there
/// are none, it gets no wait state, an error of half its time, and the ideal time of an average call.
pub fn estimate_shares(
    windows: &[ReplayedWindow],
    measured: &BTreeMap<ActivitySite, CallTime>,
    mut take: impl FnMut(ActivitySite, Measure, Estimate),
) {
    let mut seen = BTreeMap::<_, Observations>::new();
    let mut in_silences = BTreeMap::<_, CallSums>::new();
    for (index, window) in windows.iter().enumerate() {
        for (site, measure, value) in
            window.totals.values().filter(|(site, _, value)| *value != 0.0 && measured.contains_key(site))
        {
            let sums = seen.entry(site).or_default().by_window.entry(index).or_default();
            if site.location == 0 {
                sums.calls = window.calls.get(&site.activity).copied().unwrap_or(0.0);
            }
            if measure == Measure::Work || is_waiting(measure) {
                sums.time += value;
            }
            if is_share(measure) {
                sums.values.insert(measure, value);
            }
        }
    }
    for (&site, observations) in &mut seen {
        for (_, sums) in observations.by_window.extract_if(.., |&index, _| windows[index].is_silence) {
            in_silences.entry(site).or_default().add(&sums, 1.0);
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
        let known = in_silences.remove(&site).unwrap_or_default();
        for (&measure, &value) in &known.values {
            take(site, measure, Estimate { value, ..Estimate::default() });
        }
        let [nanos, calls] =
            [(call.nanos, known.time), (call.calls, known.calls)].map(|(all, known)| all.saturating_sub(known as u64));
        let call = CallTime { nanos, calls, ..*call };
        if of_function.is_none() {
            take(site, Measure::WaitError, Estimate { value: nanos as f64 / 2.0, ..Estimate::default() });
            // The wait states that the silences have shown may well go on in the rest.
            for &measure in known.values.keys().filter(|&&measure| is_waiting(measure)) {
                take(site, measure, Estimate { unseen_variance: (nanos as f64 / 2.0).powi(2), ..Estimate::default() });
            }
        }
        let Some(pool) = of_function.or(of_any) else { continue };
        let nanos = call.nanos as f64;
        let Some(observations) = seen.get(&site) else {
            let applies = |measure: &&Measure| of_function.is_some() || matches!(measure, Measure::Ideal(_));
            for &measure in pool.values.keys().filter(applies) {
                let share = pool.value(measure) / pool.time;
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
        let has_spread = observations.by_window.len() >= FEWEST_FOR_SPREAD;
        let reference = if has_spread { &observations.weighted } else { pool };
        for &measure in reference.values.keys() {
            let mut estimate = observations.estimate(measure, (|sums| sums.time, call.nanos), reference, windows);
            // On an ideal network, waiting can move into calls that were short in reality. Their number then says more
            // about it than their time.
            let has_calls =
                observations.by_window.values().filter(|sums| sums.calls > 0.0).count() >= FEWEST_FOR_CHOICE;
            if matches!(measure, Measure::Ideal(_))
                && has_calls
                && observations.weighted.value(measure) > observations.weighted.time
            {
                let by_calls = observations.estimate(measure, (|sums| sums.calls, call.calls), reference, windows);
                estimate = std::cmp::min_by(estimate, by_calls, |a, b| a.error().total_cmp(&b.error()));
            }
            take(site, measure, estimate);
        }
    }
}
