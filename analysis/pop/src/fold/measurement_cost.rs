//! Estimates what measuring has cost.

use popmeter_cube::Anchor;
use popmeter_metrics::TimeClass;

use super::Fold;
use crate::convention::attribute;
use crate::models::location_sums::Quantity;
use crate::numeric::{ratio, total};
use crate::report::{MeasurementCost, UntimedCallSummary};
use crate::sections::path_sums::PathQuantity;

/// What the cheapest untimed call costs, as a share of what a timed one does.
const COST_OF_UNTIMED_CALL: f64 = 0.06;

impl Fold {
    pub(super) fn measurement_cost(&self, anchor: &Anchor) -> MeasurementCost {
        let number = |key| anchor.attributes.get(key).and_then(|text| text.parse::<f64>().ok());
        let [calls, polls, time] =
            [PathQuantity::Visits, PathQuantity::EmptyPolls, PathQuantity::Time].map(|of| self.paths.total(of));
        let waiting_polls = self.paths.total(PathQuantity::WaitingPolls);
        let untimed = number(attribute::UNTIMED_CALLS).map(|calls| UntimedCallSummary {
            calls: calls as u64,
            time: number(attribute::UNTIMED_SECONDS).unwrap_or(0.0),
            error: number(attribute::UNTIMED_ERROR).unwrap_or(0.0),
        });
        let has_all_paths = self.analysis.selection.focus.is_empty() && self.analysis.exclude.is_empty();
        let is_whole_run = has_all_paths && !self.lacks_ranks;
        // The profile has some figures only for the whole run. A part of the run gets its share of each, by threads and by time.
        let share_of_time = if has_all_paths { 1.0 } else { ratio(time, time + self.time_outside).unwrap_or(0.0) };
        let share = self.share_of_threads * share_of_time;
        let estimated_overhead = number(attribute::NANOS_PER_CALL).and_then(|nanos| {
            // A thread that only waits is not delayed by what measuring its polls takes.
            let delaying = calls - waiting_polls;
            let cheap = untimed.map_or(0.0, |untimed| untimed.calls as f64 * self.share_of_threads).min(delaying);
            let of_calls = (delaying - cheap * (1.0 - COST_OF_UNTIMED_CALL)) * nanos / 1e9;
            let slow_paths = total(self.sums.of(Quantity::Class(TimeClass::Overhead)));
            // The calibration knows neither cache misses nor what each kind of call adds. Samples do, if there are enough.
            let sampled = number(attribute::OWN_CODE_SECONDS).filter(|_| is_whole_run && calls > 0.0);
            let sampled = sampled.map_or(0.0, |seconds| seconds * delaying / calls);
            let timed = [attribute::SAMPLING_SECONDS, attribute::COUNTER_SECONDS].into_iter().filter_map(number);
            ratio(f64::max(of_calls + slow_paths, sampled) + share * timed.sum::<f64>(), time)
        });
        MeasurementCost {
            calls: calls as u64,
            empty_polls: polls as u64,
            waiting_polls: self.paths.has(PathQuantity::WaitingPolls).then_some(waiting_polls as u64),
            calls_per_second: ratio(calls, time),
            untimed,
            estimated_overhead,
            reduction_seconds: number(attribute::REDUCTION_SECONDS),
            samples: self.paths.has(PathQuantity::Samples).then(|| self.paths.total(PathQuantity::Samples) as u64),
            sampling_seconds: number(attribute::SAMPLING_SECONDS),
        }
    }
}
