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
    /// How many of the run's `untimed` calls are in the focus and on the selected ranks. The profile does not tell, so they
    /// are shared out like all calls other than MPI's.
    fn selected_part_of(&self, untimed: f64, is_whole_run: bool) -> f64 {
        let visits = self.paths.all(PathQuantity::Visits).zip(&self.is_mpi);
        let selected: f64 = visits.filter(|&(_, &is_mpi)| !is_mpi).map(|(visits, _)| visits).sum();
        let share = if is_whole_run { 1.0 } else { ratio(selected, self.calls_outside_mpi).unwrap_or(0.0) };
        f64::min(share * untimed, selected)
    }

    /// The mean number of threads that lose what measuring a call takes: the caller, and those that are idle meanwhile.
    fn threads_delayed_by_a_call(&self) -> f64 {
        // The calls, the time and the idle time, first outside parallel regions and then inside them.
        let mut phases = [[0.0; 3]; 2];
        for cnode in 0..self.is_mpi.len() {
            let at = |quantity| self.paths.at(quantity, cnode);
            let [calls, time, idle] = &mut phases[usize::from(self.focus.is_in_region(cnode))];
            *calls += at(PathQuantity::Visits) - at(PathQuantity::WaitingPolls);
            *time += at(PathQuantity::Time);
            *idle += at(PathQuantity::Idle);
        }
        let delayed = phases.map(|[calls, time, idle]| calls * ratio(time, time - idle).unwrap_or(1.0).max(1.0));
        ratio(total(&delayed), phases[0][0] + phases[1][0]).unwrap_or(1.0)
    }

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
            let cheap = untimed.map_or(0.0, |untimed| self.selected_part_of(untimed.calls as f64, is_whole_run));
            let of_calls = (delaying - cheap * (1.0 - COST_OF_UNTIMED_CALL)) * nanos / 1e9;
            let slow_paths = total(self.sums.of(Quantity::Class(TimeClass::Overhead)));
            // The calibration knows neither cache misses nor what each kind of call adds. Samples do, if there are enough.
            let sampled = number(attribute::OWN_CODE_SECONDS).filter(|_| is_whole_run && calls > 0.0);
            let sampled = sampled.map_or(0.0, |seconds| seconds * delaying / calls);
            let timed = [attribute::SAMPLING_SECONDS, attribute::COUNTER_SECONDS].into_iter().filter_map(number);
            let lost = self.threads_delayed_by_a_call() * f64::max(of_calls + slow_paths, sampled);
            ratio(f64::min(lost + share * timed.sum::<f64>(), time), time)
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
