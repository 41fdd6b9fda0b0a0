//! Attributes computation to the program's functions.
//!
//! The recorder times each interval between two measured calls exactly, but does not know which functions ran in it.
//! Samples tell that, but only statistically. So the exact time is divided among call paths in proportion to the
//! samples, and totals stay exact. Time in a call that blocks goes to the region `[blocked]` below its caller, and time
//! that nothing accounts for to `[unsampled computation]`.
//!
//! All of that is useful time, except on the threads that `on_cpu` is about.

use std::collections::BTreeMap;

use popmeter_metrics::{Metric, TimeClass};
use popmeter_recording::{Computation, NodeId, Recording, Sample, SampleKind, time_classes};

use super::counters::{ComputationPart, ThreadEventCounts};
use super::lines::TimedSample;
use super::on_cpu::OnCpu;
use super::profile::{MASTER, RankProfile};
use super::split::split;
use crate::paths::regions;
use crate::paths::resolver::PathResolver;
use crate::paths::tree::{NamedCallTree, PathId};

/// The computation that follows one call path of a thread.
///
/// A sample records the call before it, but cannot know the next. So all intervals after one call share their samples.
#[derive(Default)]
struct AfterCall<'a> {
    intervals: Vec<&'a Computation>,
    /// Each sample with its call path. That is `None` if its time is in no call path, as when a thread of a pool is idle.
    samples: Vec<(&'a Sample, Option<PathId>)>,
    /// Whether only the time for which the thread has computed is useful.
    is_on_cpu_only: bool,
    /// The nanoseconds that the samples account for: blocked, and running.
    blocked: u64,
    running: u64,
    /// The part of the remaining time for which the thread is taken not to have run.
    off_cpu: u64,
}

/// For each call path, the nanoseconds of the samples in it and below it.
type SampledTree = BTreeMap<PathId, u64>;

fn sampled_tree<'a>(
    samples: impl Iterator<Item = &'a (&'a Sample, Option<PathId>)>,
    tree: &NamedCallTree,
) -> SampledTree {
    let mut sampled = SampledTree::new();
    for &(sample, path) in samples {
        for above in path.into_iter().flat_map(|path| tree.ancestry(path)) {
            *sampled.entry(above).or_default() += sample.nanos.max(1);
        }
    }
    sampled
}

/// Adds one thread's computation, its numbers of samples, and the events that were counted in that computation. Returns
/// the samples that stand for useful time.
pub fn add_computation(
    recording: &Recording,
    thread: u32,
    event_counts: &ThreadEventCounts<'_>,
    paths: &PathResolver<'_>,
    profile: &mut RankProfile,
) -> Vec<TimedSample> {
    let recorded = &recording.threads[thread as usize];
    let on_cpu = OnCpu::of(recording, recorded);
    let mut by_call = BTreeMap::<NodeId, AfterCall<'_>>::new();
    for interval in &recorded.computation {
        by_call.entry(interval.from).or_default().intervals.push(interval);
    }
    for sample in &recorded.samples {
        let Some(after_call) = by_call.get_mut(&sample.after) else { continue };
        let has_path = sample.kind == SampleKind::Computing || on_cpu.is_none() || thread == MASTER;
        let path = has_path.then(|| paths.sample(sample.node, &mut profile.tree));
        let path = path.map(|path| match sample.kind {
            SampleKind::Blocked => profile.tree.child_named(path, &regions::blocked()),
            _ => path,
        });
        after_call.samples.push((sample, path));
    }
    for (&call, after_call) in &mut by_call {
        let [class, _] = time_classes(&recording.nodes, call);
        after_call.account(on_cpu.as_ref().filter(|_| class == TimeClass::Useful));
    }
    if let Some(on_cpu) = on_cpu {
        let mut affected = Vec::from_iter(by_call.values_mut().filter(|after_call| after_call.is_on_cpu_only));
        let sum = |of: &dyn Fn(&AfterCall<'_>) -> u64| affected.iter().map(|after_call| of(after_call)).sum::<u64>();
        let (wall, blocked) = (sum(&|after_call| after_call.wall()), sum(&|after_call| after_call.blocked));
        let off_cpu = on_cpu.off_cpu(wall, blocked, sum(&|after_call| after_call.sampled(false)));
        let rests = Vec::from_iter(affected.iter().map(|after_call| after_call.rest()));
        for (after_call, off_cpu) in affected.iter_mut().zip(split(off_cpu, rests.iter().copied())) {
            after_call.off_cpu = off_cpu.min(after_call.rest());
        }
    }
    let of_thread = sampled_tree(by_call.values().flat_map(|after_call| &after_call.samples), &profile.tree);
    let mut timed = Vec::new();
    for (&call, after_call) in &by_call {
        let first_value = profile.values.len();
        let parts = after_call.add(thread, &of_thread, paths, profile);
        let times = profile.values[first_value..].iter().filter(|value| value.metric.is_within(Metric::Time));
        let mut times = Vec::from_iter(times.copied());
        times.sort_unstable_by_key(|time| (time.path, time.metric));
        times.dedup_by(|next, kept| {
            let is_same = (next.path, next.metric) == (kept.path, kept.metric);
            kept.value += if is_same { next.value } else { 0 };
            is_same
        });
        times.shrink_to_fit();
        profile.computation_after.insert((thread, call), times);
        event_counts.add(call, &parts, thread, profile);
        timed.extend(after_call.timed_samples(&parts));
    }
    timed
}

impl AfterCall<'_> {
    fn wall(&self) -> u64 {
        self.intervals.iter().map(|interval| interval.nanos).sum()
    }

    /// The time that no sample accounts for.
    fn rest(&self) -> u64 {
        self.wall() - self.blocked - self.running
    }

    /// The samples in which the thread was blocked, or else all others.
    fn samples(&self, is_blocked: bool) -> impl Iterator<Item = &(&Sample, Option<PathId>)> + Clone {
        self.samples.iter().filter(move |(sample, _)| (sample.kind == SampleKind::Blocked) == is_blocked)
    }

    fn sampled(&self, is_blocked: bool) -> u64 {
        self.samples(is_blocked).map(|(sample, _)| sample.nanos.max(1)).sum()
    }

    /// Divides the useful time of each call path, which `parts` has, among the samples in it.
    fn timed_samples(&self, parts: &BTreeMap<PathId, ComputationPart>) -> Vec<TimedSample> {
        let useful =
            self.samples(false).filter(|(sample, _)| sample.kind == SampleKind::Computing || !self.is_on_cpu_only);
        let mut by_path = BTreeMap::<PathId, Vec<&Sample>>::new();
        for (sample, path) in useful {
            path.iter().for_each(|&path| by_path.entry(path).or_default().push(sample));
        }
        let mut timed = Vec::new();
        for (path, samples) in by_path {
            let times = split(parts.get(&path).map_or(0, |part| part.nanos), samples.iter().map(|it| it.nanos.max(1)));
            let with_time =
                |(sample, nanos): (&&Sample, u64)| TimedSample { node: sample.node, path, count: sample.count, nanos };
            timed.extend(samples.iter().zip(times).map(with_time));
        }
        timed
    }

    /// Decides how much of the time the samples account for.
    fn account(&mut self, on_cpu: Option<&OnCpu>) {
        self.is_on_cpu_only = on_cpu.is_some();
        let (wall, cpu) = (self.wall(), self.sampled(false));
        self.blocked = self.sampled(true).min(wall);
        let count = self.samples(false).map(|(sample, _)| sample.count).sum();
        self.running = match on_cpu {
            Some(on_cpu) => on_cpu.with_waits_for_a_core(cpu).min(wall - self.blocked),
            None => accounted_time(wall - self.blocked, count, cpu),
        };
    }

    /// The path for the time of `interval` that no sample accounts for. `between_calls` is the one that its two calls
    /// suggest. That may be under a function which only communicates, as for a loop of `exchange(); compute();`. So it is
    /// moved up to a function that samples have found computing.
    fn unsampled_path(
        &self,
        (interval, between_calls): (&Computation, PathId),
        [of_call, of_thread]: [&SampledTree; 2],
        paths: &PathResolver<'_>,
        tree: &mut NamedCallTree,
    ) -> PathId {
        let half = self.sampled(false).midpoint(self.sampled(true));
        let computes = |path: &PathId| match of_call.is_empty() {
            true => of_thread.contains_key(path) || paths.is_forward_step(interval.from, interval.to),
            false => of_call.get(path) >= Some(&half),
        };
        // Without a node of its own, the time is that of an instrumented function, which is measured.
        let has_own_node = *tree.region_of(between_calls) == regions::unsampled_computation();
        let is_container = |&path: &PathId| !regions::is_function(tree.region_of(path));
        let function = tree.ancestry(between_calls).skip(1).find(|path| computes(path) || is_container(path));
        match function.filter(|_| has_own_node && !of_thread.is_empty()) {
            Some(function) => tree.child_named(function, &regions::unsampled_computation()),
            None => between_calls,
        }
    }

    /// Adds the time and the samples to `profile`, and returns the useful time that has gone to each call path.
    fn add(
        &self,
        thread: u32,
        of_thread: &SampledTree,
        paths: &PathResolver<'_>,
        profile: &mut RankProfile,
    ) -> BTreeMap<PathId, ComputationPart> {
        let mut parts = BTreeMap::<PathId, ComputationPart>::new();
        // For blocked time and for the rest: the samples' nanoseconds, by call path and by whether they are useful.
        let [mut blocked, mut running] = [const { BTreeMap::<(Option<PathId>, bool), u64>::new() }; 2];
        for &(sample, path) in &self.samples {
            let is_useful = sample.kind == SampleKind::Computing || !self.is_on_cpu_only;
            let weights = if sample.kind == SampleKind::Blocked { &mut blocked } else { &mut running };
            *weights.entry((path, is_useful)).or_default() += sample.nanos.max(1);
            let Some(path) = path else { continue };
            if thread == MASTER {
                *profile.work_of_pool.entry(path).or_default() += sample.nanos_of_others;
            }
            if sample.kind != SampleKind::Blocked {
                parts.entry(path).or_default().add_sampled_rates(&sample.rates);
                profile.add(Metric::Samples, path, thread, sample.count);
            }
        }

        let of_call = sampled_tree(self.samples.iter(), &profile.tree);
        let lengths = self.intervals.iter().map(|interval| interval.nanos);
        let mut shares = [self.blocked, self.running, self.off_cpu].map(|total| split(total, lengths.clone()));
        for &interval in &self.intervals {
            let mut left = interval.nanos;
            let [in_blocked, in_running, off_cpu] = shares.each_mut().map(|shares| {
                let share = shares.next().unwrap_or(0).min(left);
                left -= share;
                share
            });
            let between_calls = paths.computation(interval.from, interval.to, &mut profile.tree);
            let unsampled = (off_cpu + left > 0).then(|| {
                self.unsampled_path((interval, between_calls), [&of_call, of_thread], paths, &mut profile.tree)
            });
            let sampled_parts = [(&blocked, in_blocked), (&running, in_running)]
                .into_iter()
                .flat_map(|(weights, total)| weights.keys().copied().zip(split(total, weights.values().copied())));
            let rest = [((unsampled, false), off_cpu), ((unsampled, true), left)];
            for ((path, is_useful), nanos) in sampled_parts.chain(rest).filter(|&(_, nanos)| nanos > 0) {
                if !is_useful {
                    *profile.not_computing.entry(thread).or_default() += nanos;
                }
                let Some(path) = path.filter(|_| is_useful || thread == MASTER) else { continue };
                profile.add(if is_useful { Metric::Computation } else { Metric::ThreadWait }, path, thread, nanos);
                *profile.computation_parts.entry((thread, between_calls)).or_default().entry(path).or_default() +=
                    nanos;
                if is_useful {
                    parts.entry(path).or_default().nanos += nanos;
                }
            }
        }
        parts
    }
}

/// How much of `wall_nanos` is explained by samples that stand for `cpu_nanos` of CPU time.
///
/// Samples come only while a thread runs. If their CPU time falls short of the wall time by more than sampling error,
/// the thread has lacked a core or has blocked unseen, and they explain only their CPU time. Otherwise they explain all.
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
