//! Attributes the counts of hardware and software events to the call paths that the computation has gone to.
//!
//! The recorder has one total for each event and for all computation after one call path. That total is divided among
//! the functions by their time and, if counters were also read at samples, by the rate that each has shown there.

use std::collections::BTreeMap;

use popmeter_metrics::Metric;
use popmeter_recording::{Counter, EventRate, IntervalCounts, NodeId, Recording, ThreadRecording};

use super::profile::RankProfile;
use super::split::split;
use crate::metric_id::MetricId;
use crate::parameters::JobEvents;
use crate::paths::tree::PathId;

/// The part of the computation after one call that has gone to one call path.
#[derive(Default)]
pub struct ComputationPart {
    pub nanos: u64,
    /// For each event of the rank, the rate at this path's samples. `None` if the path has no samples.
    sampled_rates: Option<Vec<EventRate>>,
}

impl ComputationPart {
    pub fn add_sampled_rates(&mut self, rates: &[EventRate]) {
        let sums = self.sampled_rates.get_or_insert_default();
        sums.resize(rates.len(), EventRate::default());
        for (sum, &rate) in sums.iter_mut().zip(rates) {
            sum.add(rate);
        }
    }
}

/// One of the job's events, as one thread has counted it.
struct ThreadEvent {
    /// The event's index in the rank's own lists, which may differ from that in the job's.
    index: usize,
    /// The rate over all of the thread's computation. It stands in where the event was not counted.
    mean_rate: EventRate,
}

/// One thread's counts of the events that all ranks have.
pub struct ThreadEventCounts<'a> {
    /// The counts, by the call path that precedes their computation.
    by_call: BTreeMap<NodeId, Vec<&'a IntervalCounts>>,
    /// The job's events, in their order. This is empty if the thread lacks a count of any one of them.
    events: Vec<ThreadEvent>,
}

impl<'a> ThreadEventCounts<'a> {
    pub fn new(recording: &Recording, recorded: &'a ThreadRecording, job_events: &JobEvents) -> Self {
        let mut by_call = BTreeMap::<_, Vec<_>>::new();
        for counted in &recorded.counted {
            by_call.entry(counted.after).or_default().push(counted);
        }
        let find = |event: &Counter| {
            let index = recording.counters.iter().position(|counter| counter.metric == event.metric)?;
            let mut mean_rate = EventRate::default();
            for counted in &recorded.counted {
                if let Some(count) = counted.counts[index] {
                    mean_rate.add(EventRate { count, nanos: counted.nanos });
                }
            }
            (mean_rate.nanos > 0).then_some(ThreadEvent { index, mean_rate })
        };
        Self { by_call, events: job_events.shared.iter().map(find).collect::<Option<_>>().unwrap_or_default() }
    }

    /// Divides the counts of the computation after `call` among its `parts`.
    ///
    /// Computation that has no reading, as on a thread that has got no counters, gets no counts. It gets no counted
    /// time either, so that the report can tell how much of the run the counts stand for.
    pub fn add(&self, call: NodeId, parts: &BTreeMap<PathId, ComputationPart>, thread: u32, profile: &mut RankProfile) {
        let Some(readings) = self.by_call.get(&call) else { return };
        let times: Vec<_> = parts.values().map(|part| part.nanos).collect();
        let total_nanos: u64 = times.iter().sum();
        if self.events.is_empty() || total_nanos == 0 {
            return;
        }
        let mut divide = |metric: MetricId, total, weights: &[u64]| {
            for (&path, share) in parts.keys().zip(split(total, weights.iter().copied())) {
                profile.add(metric, path, thread, share);
            }
        };
        let counted_nanos = readings.iter().map(|counted| counted.nanos).sum::<u64>().min(total_nanos);
        let read_nanos = readings.iter().map(|counted| counted.read).sum::<u64>().min(counted_nanos);
        divide(Metric::CountedTime.into(), read_nanos, &times);
        divide(Metric::EstimatedTime.into(), counted_nanos - read_nanos, &times);

        for (&ThreadEvent { index, mean_rate }, number) in self.events.iter().zip(0..) {
            let counts = readings.iter().filter_map(|counted| counted.counts[index].or(mean_rate.over(counted.nanos)));
            let count = counts.sum();
            // A part without samples may be a sleep, in which nothing is counted, so it has no expected count.
            let expected_count = |part: &ComputationPart| {
                let at_sampled_rate = part.sampled_rates.as_ref()?.get(index).and_then(|rate| rate.over(part.nanos));
                at_sampled_rate.or(EventRate { count, nanos: counted_nanos }.over(part.nanos))
            };
            let expected: Vec<_> = parts.values().map(|part| expected_count(part).unwrap_or(0)).collect();
            let weights = if expected.iter().any(|&count| count > 0) { &expected } else { &times };
            divide(MetricId::Event(number), count, weights);
        }
    }
}
