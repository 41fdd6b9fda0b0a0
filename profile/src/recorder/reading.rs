//! Reads the totals and samples of all threads into a [`Recording`]. The threads may still be running meanwhile.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use popmeter_callpath::{WalkEnd, is_runtime};
use popmeter_counters::{CounterPlan, TickRate, peak_memory, process_cpu_nanos};
use popmeter_primitives::FastMap;
use popmeter_recording::{Address, EventRate, Frame, QualityFlags, Recording, Sample, ThreadRecording};

use crate::accounting::slices;
use crate::accounting::thread_profile::RecorderContext;
use crate::accounting::totals::{PublishedTotals, ReadWindow, node_and_location};
use crate::location::LocationId;
use crate::recorder::process::{Recorder, RegisteredThread};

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

        let locations = self.locations.lock();
        let mut threads = Vec::new();
        for (location, thread) in by_location {
            threads.push(ThreadRecording { location_id: location, kind: locations.kind(location, master), ..thread });
        }
        threads.sort_by_key(|thread| (thread.kind, locations.position(thread.location_id)));

        // The tree is read after the threads, so that it holds every node that they name.
        let tree = self.tree.lock();
        let module_count = tree.nodes.iter().map(|node| match node.frame {
            Frame::Code(address) | Frame::Construct(_, address) => address.module + 1,
            _ => 0,
        });
        let modules = (0..module_count.max().unwrap_or(0)).map(popmeter_callpath::module).collect();
        Recording {
            nodes: tree.nodes.clone(),
            modules,
            threads,
            quality: self.quality_flags(&registered, master, tree.folded_recursion),
            window: [start.ticks, end],
            sample_period: self.options.sample_period,
            sampling_nanos: registered.iter().map(|thread| thread.sampler.sampling_nanos.get()).sum(),
            cpu_nanos,
            peak_memory: peak_memory(),
            counters: self.options.counters.map(|plan| plan.counters.clone()).unwrap_or_default(),
            has_counts_at_samples: self.options.counters.is_some_and(CounterPlan::is_safe_in_handlers),
            slice_nanos: rate.nanos(slices::width(end.saturating_sub(origin))),
            muted: Vec::new(),
            has_polling_loops: true,
            has_message_sizes: true,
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
        for sample in registered.iter().flat_map(|thread| thread.sampler.samples()) {
            let popmeter_callpath::SampledStack { tag, frames, end, count, has_latest, sums } = sample;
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
            let Ok(node) = self.tree.lock().insert(base, frames, end, Frame::Sample) else { continue };
            // The sums are laid out as in `ThreadSampler::sample`: the CPU time, and then a count and ticks per event.
            let (nanos, event_sums) = (sums[0], &sums[1..]);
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
            thread.samples.push(Sample { after, node, count, nanos, rates: rates.collect() });
        }
    }

    fn quality_flags(
        &self,
        registered: &[RegisteredThread],
        master: LocationId,
        has_folded_frames: bool,
    ) -> QualityFlags {
        let sum = |of: fn(&PublishedTotals) -> u64| registered.iter().map(|thread| of(thread.totals)).sum();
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
