//! Reads the totals and samples of all threads into a [`Recording`]. The threads may still be running meanwhile.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use popmeter_callpath::{WalkEnd, exported_functions, is_runtime, python};
use popmeter_counters::{CounterPlan, TickRate, peak_memory, process_cpu_nanos};
use popmeter_primitives::FastMap;
use popmeter_recording::{
    Address, EventRate, Frame, KnownFunction, ModuleKind, Node, QualityFlags, Recording, Sample, SliceTime,
    ThreadRecording, UntimedCalls,
};

use crate::accounting::slices;
use crate::accounting::thread_profile::RecorderContext;
use crate::accounting::totals::{PublishedTotals, ReadWindow, node_and_location};
use crate::location::LocationId;
use crate::recorder::pool::form_pool;
use crate::recorder::process::{Recorder, RegisteredThread};
use crate::sampler::TIME_AMOUNTS;

/// The functions in `nodes` that belong to Python, or to a library whose file is gone.
fn known_functions(nodes: &[Node]) -> Vec<KnownFunction> {
    let addresses = nodes.iter().filter_map(|node| node.frame.address());
    let used = BTreeSet::from_iter(addresses.map(|address| (address.module, address.function)));
    let mut functions = python::known_functions();
    functions.retain(|known| used.contains(&(known.module, known.function)));
    functions.extend(exported_functions(|module, function| used.contains(&(module, function))));
    functions
}

fn sum_of_threads(registered: &[RegisteredThread], of: fn(&PublishedTotals) -> u64) -> u64 {
    registered.iter().map(|thread| of(thread.totals)).sum()
}

fn untimed_calls(registered: &[RegisteredThread], rate: TickRate) -> UntimedCalls {
    let nanos = rate.nanos(sum_of_threads(registered, |totals| totals.untimed_ticks.get()));
    // Time that has been found in those calls, but has stayed with the computation, adds to the error.
    let found = rate.nanos(sum_of_threads(registered, |totals| totals.untimed_found_ticks.get()));
    let left_variance = (found.saturating_sub(nanos) / 1000).saturating_pow(2);
    UntimedCalls {
        calls: sum_of_threads(registered, |totals| totals.untimed_calls.get()),
        nanos,
        variance: sum_of_threads(registered, |totals| totals.untimed_variance.get()).saturating_add(left_variance),
    }
}

impl Recorder {
    /// Reads all totals up to now, or up to when memory ran out, from any thread. `None` if no thread has become the
    /// master yet, or after an internal error.
    pub fn recording(&self) -> Option<Recording> {
        Some(self.read(self.master()?, self.valid_until()?))
    }

    /// Reads every thread, running or not, up to the tick `end`.
    pub(crate) fn read(&self, master: LocationId, end: u64) -> Recording {
        let (start, cpu_nanos_at_start) = self.beginning();
        let rate = TickRate::between(start, self.options.clock.stamp());
        let registered = self.threads.lock().clone();
        let origin = self.options.origin.unwrap_or(start.ticks);
        let cpu_nanos = process_cpu_nanos().saturating_sub(cpu_nanos_at_start);
        let window = ReadWindow { origin, start: start.ticks, end, rate, events: self.events() };
        let mut by_location = BTreeMap::new();
        for thread in &registered {
            thread.totals.read(thread.location, thread.location == master, window, &mut by_location);
        }
        for (location, usage) in registered.iter().flat_map(|thread| thread.sampler.usage()) {
            if let Some(thread) = by_location.get_mut(&location) {
                thread.usage.get_or_insert_default().add(usage);
            }
        }
        self.add_samples(&registered, rate, &mut by_location);
        let lead = rate.nanos(start.ticks.saturating_sub(origin));
        for registered in &registered {
            if let Some(thread) = by_location.get_mut(&registered.location) {
                thread.is_followed = registered.totals.was_followed.get() > 0;
                let shift = |span: SliceTime| SliceTime { start: span.start + lead, end: span.end + lead, ..span };
                thread.sampled_spans = registered.sampler.sampled_spans().into_iter().map(shift).collect();
            }
        }

        // The tree is read after the threads, so that it holds every node that they name.
        let (nodes, has_folded_frames) = {
            let tree = self.tree.lock();
            (tree.nodes.clone(), tree.folded_recursion)
        };
        let known_functions = known_functions(&nodes);
        let module_count = nodes.iter().filter_map(|node| Some(node.frame.address()?.module + 1)).max();
        let modules = (0..module_count.unwrap_or(0)).map(popmeter_callpath::module).collect();

        let locations = self.locations.lock();
        let mut threads = Vec::new();
        for (location, thread) in by_location {
            threads.push(ThreadRecording { location_id: location, kind: locations.kind(location, master), ..thread });
        }
        form_pool(&mut threads, &nodes, rate.nanos(end.saturating_sub(origin)));
        threads.sort_by_key(|thread| (thread.kind, locations.position(thread.location_id)));
        Recording {
            nodes,
            modules,
            known_functions,
            threads,
            quality: self.quality_flags(&registered, master, has_folded_frames),
            window: [start.ticks, end],
            sample_period: self.options.sample_period,
            sampling_nanos: registered.iter().map(|thread| thread.sampler.sampling_nanos.get()).sum(),
            counter_nanos: rate.nanos(sum_of_threads(&registered, |totals| totals.counter_ticks.get())),
            own_code_samples: sum_of_threads(&registered, |totals| totals.own_code_samples.get()),
            own_code_nanos: sum_of_threads(&registered, |totals| totals.own_code_nanos.get()),
            untimed: untimed_calls(&registered, rate),
            cpu_nanos,
            peak_memory: peak_memory(),
            counters: self.options.counters.map(|plan| plan.counters.clone()).unwrap_or_default(),
            has_counts_at_samples: self.options.counters.is_some_and(CounterPlan::is_safe_in_handlers),
            slice_nanos: rate.nanos(slices::width(end.saturating_sub(origin))),
            muted: Vec::new(),
            has_polling_loops: true,
            has_message_sizes: true,
            lead_nanos: 0,
            gpu: Default::default(),
        }
    }

    /// Enters the sampled stacks into the call tree, and adds each sample to the location in which it was taken.
    fn add_samples(
        &self,
        registered: &[RegisteredThread],
        rate: TickRate,
        by_location: &mut BTreeMap<LocationId, ThreadRecording>,
    ) {
        let mut is_runtime_module = FastMap::default();
        let mut is_python_module = FastMap::default();
        let most_frequent_first = |thread: &RegisteredThread| {
            let mut samples = thread.sampler.samples();
            samples.sort_by_key(|sample| Reverse(sample.count));
            samples
        };
        for sample in registered.iter().flat_map(most_frequent_first) {
            let popmeter_callpath::SampledStack { tag, kind, frames, end, count, has_latest, sums } = sample;
            let (after, location) = node_and_location(tag);
            let (base, in_openmp) = self.tree.lock().base_of(after);
            // Inside an OpenMP construct, the frames that matter end at the runtime that has called the construct's
            // body. The innermost frames may lie in the runtime too, and are skipped.
            let mut is_in_runtime = |address: &Address| {
                in_openmp && *is_runtime_module.entry(address.module).or_insert_with(|| is_runtime(address.module))
            };
            let frames = &frames[frames.iter().take_while(|address| is_in_runtime(address)).count()..];
            let (frames, end) = frames
                .iter()
                .position(is_in_runtime)
                .map_or((frames, end), |start| (&frames[..start], WalkEnd::Runtime));
            let Some(thread) = by_location.get_mut(&location) else { continue };
            let is_python = frames.first().is_some_and(|&Address { module, .. }| {
                *is_python_module
                    .entry(module)
                    .or_insert_with(|| popmeter_callpath::module(module).kind == ModuleKind::Python)
            });
            let node = match is_python {
                true => self.tree.lock().insert(base, frames, end, Frame::Sample),
                false => self.tree.lock().insert_sample(base, frames, end),
            };
            let Ok(node) = node else { continue };
            let (nanos, nanos_of_others, event_sums) = (sums[0], sums[1], &sums[TIME_AMOUNTS..]);
            // The latest sample tells where the thread is now only if the present computation is long enough to have
            // had one.
            if let Some(seen) = &mut thread.last_seen
                && !seen.is_inside
                && seen.node == after
                && seen.nanos > 2 * nanos / count
                && has_latest
            {
                seen.sample = Some(node);
            }
            let rates =
                event_sums.as_chunks().0.iter().map(|&[count, ticks]| EventRate { count, nanos: rate.nanos(ticks) });
            thread.samples.push(Sample { after, node, count, nanos, kind, nanos_of_others, rates: rates.collect() });
        }
    }

    fn quality_flags(
        &self,
        registered: &[RegisteredThread],
        master: LocationId,
        has_folded_frames: bool,
    ) -> QualityFlags {
        let sum = |of| sum_of_threads(registered, of);
        let is_master_in_region =
            |thread: &RegisteredThread| thread.location == master && thread.totals.open_parallel_regions.get() > 0;
        QualityFlags {
            folded_recursion: has_folded_frames || self.deep_regions.load(Ordering::Relaxed),
            longest_unknown: self.nested_teams.load(Ordering::Relaxed) || registered.iter().any(is_master_in_region),
            checked_paths: self.options.check_paths.then(|| sum(|totals| totals.checked_paths.get())),
            wrong_paths: sum(|totals| totals.wrong_paths.get()),
            abandoned_calls: sum(|totals| totals.abandoned_calls.get()),
            repaired_regions: sum(|totals| totals.repaired_regions.get()),
            has_unsampled_threads: registered.iter().any(|thread| thread.sampler.is_unsampled.load(Ordering::Relaxed)),
        }
    }
}
