//! How well the processor ran the useful time, by its hardware counters.

use std::collections::BTreeMap;

use popmeter_cube::Anchor;
use popmeter_metrics::Metric;
use serde::Serialize;

use crate::convention::counter;
use crate::input::locations::counts_in_efficiencies;
use crate::input::metrics::KnownMetrics;
use crate::numeric::{accumulate, max, ratio, total};

/// The instructions of threads are compared only if the counts cover this share of each thread's useful time.
const MIN_COVERAGE: f64 = 0.95;
/// The bytes that one last-level cache miss loads from memory.
pub(super) const CACHE_LINE: f64 = 64.0;

/// The hardware counts of the focus, and the rates that follow from them. A figure is `None` if one of its events was
/// not counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CounterSummary {
    /// Each event's sum over all masters and workers, by the name of its metric.
    pub events: BTreeMap<String, u64>,
    /// The share of the useful time that the counts stand for.
    pub coverage: Option<f64>,
    /// The share of the useful time whose counts were not read, but scaled up from a part that was.
    pub estimated: Option<f64>,
    /// Cycles per second of useful time.
    pub frequency: Option<f64>,
    /// The share of all cycles in which the core was stalled on any resource.
    pub stall_share: Option<f64>,
    /// The share of all cycles in which the core was stalled on memory.
    pub memory_stall_share: Option<f64>,
    /// The mean of the threads' instructions, divided by the most of any thread.
    pub instruction_balance: Option<f64>,
    /// Floating-point operations per second of one thread's useful time.
    pub flops_per_second: Option<f64>,
    /// Bytes loaded from memory per second of one thread's useful time, estimated from last-level cache misses.
    pub memory_bytes_per_second: Option<f64>,
    /// The share of vector instructions among the floating-point instructions.
    pub vector_share: Option<f64>,
    /// The share of floating-point instructions among all instructions.
    pub arithmetic_share: Option<f64>,
}

impl CounterSummary {
    /// The total of the event with this metric name, if it was counted.
    pub fn event(&self, name: &str) -> Option<f64> {
        self.events.get(name).map(|&count| count as f64)
    }

    /// Instructions per cycle.
    pub fn ipc(&self) -> Option<f64> {
        ratio(self.event(counter::INSTRUCTIONS)?, self.event(counter::CYCLES)?)
    }
}

/// Whether the metric is a counted event. popmeter marks those in their description, and Score-P has PAPI's names.
fn is_event(metric: &popmeter_cube::MetricDefinition) -> bool {
    metric.description.starts_with(counter::DESCRIPTION) || metric.name.starts_with("PAPI_")
}

/// The values of the locations that count in the efficiencies.
fn of_peers(values: &[f64], is_peer: &[bool]) -> impl Iterator<Item = f64> {
    values.iter().zip(is_peer).filter(|&(_, &is_peer)| is_peer).map(|(&value, _)| value)
}

/// Sums rows into a [`CounterSummary`].
pub(crate) struct CounterFold {
    /// For the index of each event's metric, its sum over all masters and workers.
    totals: BTreeMap<usize, f64>,
    /// For the index of a metric, its sum for each location. Only the instructions and three times are kept in this
    /// detail, because a file may have thousands of events.
    sums: BTreeMap<usize, Vec<f64>>,
    /// For each location, whether it counts in the efficiencies.
    is_peer: Vec<bool>,
}

impl CounterFold {
    pub fn new(anchor: &Anchor, metrics: &KnownMetrics) -> Self {
        let events = (0..anchor.metrics.len()).filter(|&index| is_event(&anchor.metrics[index]));
        let totals: BTreeMap<_, _> = events.map(|index| (index, 0.0)).collect();
        let times =
            [Metric::Computation, Metric::CountedTime, Metric::EstimatedTime].map(|time| metrics.index_of(time));
        let compared = times.into_iter().chain([anchor.metric(counter::INSTRUCTIONS)]).flatten();
        Self {
            sums: compared
                .filter(|_| !totals.is_empty())
                .map(|index| (index, vec![0.0; anchor.locations.len()]))
                .collect(),
            totals,
            is_peer: anchor.locations.iter().map(|thread| counts_in_efficiencies(anchor, thread)).collect(),
        }
    }

    pub fn uses(&self, metric: usize) -> bool {
        self.totals.contains_key(&metric) || self.sums.contains_key(&metric)
    }

    pub fn add(&mut self, metric: usize, values: &[f64]) {
        if let Some(sum) = self.totals.get_mut(&metric) {
            *sum += of_peers(values, &self.is_peer).sum::<f64>();
        }
        if let Some(sums) = self.sums.get_mut(&metric) {
            accumulate(sums, values);
        }
    }

    /// `None` if the profile has no events, or if they cover none of the focus.
    pub fn finish(&self, anchor: &Anchor, metrics: &KnownMetrics) -> Option<CounterSummary> {
        let by_thread = |index: Option<usize>| Some(Vec::from_iter(of_peers(self.sums.get(&index?)?, &self.is_peer)));
        let time_by_thread = |metric| by_thread(metrics.index_of(metric));
        let events = self.totals.iter().map(|(&metric, &sum)| (anchor.metrics[metric].name.clone(), sum as u64));
        let useful = time_by_thread(Metric::Computation)?;
        // Other tools do not say how much time their counts cover, so they are taken to cover all of it.
        let covered = time_by_thread(Metric::CountedTime).unwrap_or_else(|| useful.clone());
        let counts = CounterSummary { events: events.collect(), ..CounterSummary::default() };
        if counts.events.is_empty() || total(&covered) == 0.0 {
            return None;
        }
        let per = |part: Option<f64>, whole: Option<f64>| ratio(part?, whole?);
        let seconds = Some(total(&covered));
        let cycles = counts.event(counter::CYCLES);
        // The sum of the floating-point instructions, each weighted by a function of the operations in it.
        let arithmetic = |weight: fn(u32) -> u32| -> Option<f64> {
            counter::ARITHMETIC.iter().map(|&(name, width)| Some(counts.event(name)? * f64::from(weight(width)))).sum()
        };
        let is_comparable = useful.iter().zip(&covered).all(|(useful, &covered)| covered >= MIN_COVERAGE * useful);
        let instructions = by_thread(anchor.metric(counter::INSTRUCTIONS)).filter(|_| is_comparable);
        Some(CounterSummary {
            coverage: ratio(total(&covered), total(&useful)).map(|share| share.min(1.0)),
            estimated: per(time_by_thread(Metric::EstimatedTime).map(|times| total(&times)), Some(total(&useful))),
            frequency: per(cycles, seconds),
            stall_share: per(counts.event(counter::STALLS), cycles),
            memory_stall_share: per(counts.event(counter::MEMORY_STALLS), cycles),
            instruction_balance: instructions
                .and_then(|counts| ratio(total(&counts), max(counts.iter().copied()) * counts.len() as f64)),
            flops_per_second: per(arithmetic(|width| width).or(counts.event(counter::FLOPS)), seconds),
            memory_bytes_per_second: per(counts.event(counter::CACHE_MISSES).map(|lines| lines * CACHE_LINE), seconds),
            vector_share: per(arithmetic(|width| (width > 1).into()), arithmetic(|_| 1)),
            arithmetic_share: per(arithmetic(|_| 1), counts.event(counter::INSTRUCTIONS)),
            ..counts
        })
    }
}

#[cfg(test)]
mod tests {
    use popmeter_cube::{Group, Location};

    use super::*;

    #[test]
    fn many_events_take_no_room_for_each_location() {
        let names = ["comp".to_owned()].into_iter().chain((1..2000).map(|event| format!("PAPI_{event}")));
        let metrics = names.map(|name| popmeter_cube::MetricDefinition { name, ..Default::default() }).collect();
        let groups = vec![Group { kind: "process".into(), ..Group::default() }];
        let locations = vec![Location { kind: "thread".into(), ..Location::default() }; 100];
        let anchor = Anchor { metrics, groups, locations, ..Anchor::default() };
        let metrics = KnownMetrics::new(&anchor);
        let mut fold = CounterFold::new(&anchor, &metrics);
        for metric in 0..2000 {
            fold.add(metric, &[2.0; 100]);
        }
        assert_eq!(fold.sums.values().map(Vec::len).sum::<usize>(), 100);
        assert_eq!(Vec::from_iter(fold.finish(&anchor, &metrics).unwrap().events.into_values()), [200; 1999]);
    }
}
