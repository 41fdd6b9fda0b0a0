//! Attributes computation to the program's functions.
//!
//! The recorder times each interval between two measured calls exactly, but does not know which functions ran in it.
//! Samples tell that, but only statistically. So the exact time is divided among call paths in proportion to the
//! samples, and totals stay exact. Time that the samples do not account for, such as a sleep, goes to the region
//! `[unsampled computation]`.

use std::collections::BTreeMap;

use popmeter_metrics::Metric;
use popmeter_recording::{Computation, NodeId, Sample, ThreadRecording};

use super::counters::{ComputationPart, ThreadEventCounts};
use super::profile::RankProfile;
use super::split::split;
use crate::paths::resolver::PathResolver;
use crate::paths::tree::PathId;

/// The computation that follows one call path of a thread.
///
/// A sample records the call before it, but cannot know the next. So all intervals after one call share their samples.
#[derive(Default)]
struct AfterCall<'a> {
    intervals: Vec<&'a Computation>,
    samples: Vec<&'a Sample>,
}

/// Adds one thread's computation, its numbers of samples, and the events that were counted in that computation.
pub fn add_computation(
    recorded: &ThreadRecording,
    thread: u32,
    event_counts: &ThreadEventCounts<'_>,
    paths: &PathResolver<'_>,
    profile: &mut RankProfile,
) {
    let mut by_call = BTreeMap::<NodeId, AfterCall<'_>>::new();
    for interval in &recorded.computation {
        by_call.entry(interval.from).or_default().intervals.push(interval);
    }
    for sample in &recorded.samples {
        if let Some(after_call) = by_call.get_mut(&sample.after) {
            after_call.samples.push(sample);
        }
    }
    for (call, after_call) in by_call {
        let parts = after_call.add(thread, paths, profile);
        event_counts.add(call, &parts, thread, profile);
    }
}

impl AfterCall<'_> {
    /// Adds the time and the samples to `profile`, and returns what has gone to each call path.
    fn add(
        &self,
        thread: u32,
        paths: &PathResolver<'_>,
        profile: &mut RankProfile,
    ) -> BTreeMap<PathId, ComputationPart> {
        let mut parts = BTreeMap::<PathId, ComputationPart>::new();
        let mut cpu_nanos = BTreeMap::<PathId, u64>::new();
        for sample in &self.samples {
            let path = paths.sample(sample.node, &mut profile.tree);
            *cpu_nanos.entry(path).or_default() += sample.nanos.max(1);
            parts.entry(path).or_default().add_sampled_rates(&sample.rates);
            profile.add(Metric::Samples, path, thread, sample.count);
        }

        let lengths = self.intervals.iter().map(|interval| interval.nanos);
        let sample_count = self.samples.iter().map(|sample| sample.count).sum();
        let accounted = accounted_time(lengths.clone().sum(), sample_count, cpu_nanos.values().sum());
        for (interval, sampled) in self.intervals.iter().zip(split(accounted, lengths)) {
            let sampled = sampled.min(interval.nanos);
            let unsampled_path = paths.computation(interval.from, interval.to, &mut profile.tree);
            let sampled_parts = cpu_nanos.keys().copied().zip(split(sampled, cpu_nanos.values().copied()));
            let all_parts = sampled_parts.chain([(unsampled_path, interval.nanos - sampled)]);
            for (path, nanos) in all_parts.filter(|&(_, nanos)| nanos > 0) {
                profile.add(Metric::Computation, path, thread, nanos);
                *profile.computation_parts.entry((thread, unsampled_path)).or_default().entry(path).or_default() +=
                    nanos;
                parts.entry(path).or_default().nanos += nanos;
            }
        }
        parts
    }
}

/// How much of `wall_nanos` is explained by samples that stand for `cpu_nanos` of CPU time.
///
/// Samples come only while a thread runs. If their CPU time falls short of the wall time by more than sampling error,
/// the thread has slept or lacked a core, and they explain only their CPU time. Otherwise they explain all.
fn accounted_time(wall_nanos: u64, sample_count: u64, cpu_nanos: u64) -> u64 {
    // The error is taken as two standard deviations of the number of samples, and one sample more.
    let error = cpu_nanos / sample_count.max(1) * ((4 * sample_count).isqrt() + 1);
    if wall_nanos > cpu_nanos + error {
        cpu_nanos
    } else if sample_count > 0 {
        wall_nanos
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_account_for_time_that_is_short_by_chance_but_not_for_a_sleep() {
        assert_eq!(
            [(1200, 100, 1000), (700, 100, 1000), (10_000, 100, 1000), (50, 0, 0)]
                .map(|(wall, count, cpu)| accounted_time(wall, count, cpu)),
            [1200, 700, 1000, 0]
        );
    }
}
