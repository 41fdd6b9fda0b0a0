//! Describes one rank for the trace: the call path of each traced call, and how the time in and after those calls is divided
//! among call paths.
//!
//! The recorder times every measured call, but the log leaves short file calls, tasks and the like out. In the trace, such a
//! call and the computation after it are a part of the time after the last call that is always logged.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use popmeter_metrics::{CallClass, Count, LocationKind, Metric, Paradigm};
use popmeter_recording::{CallTotals, NodeId, ThreadRecording};
use popmeter_replay::{TracedRank, stable_hash};
use popmeter_trace::{DeviceWork, Part, RankDescription, ThreadKind, TimeByPath};

use crate::attribution::Attribution;
use crate::attribution::devices::path_of_work;
use crate::paths::tree::{CnodeId, NamedCallTree, PathId};

/// The most bytes that a part takes in the file, and that a node or a kernel does.
const PART_BYTES: u64 = 12;
const NODE_BYTES: u64 = 24;
const DEVICE_WORK_BYTES: u64 = 24;
/// The room for all else in a description.
const FIXED_BYTES: u64 = 64;

pub struct TracedProcess<'a> {
    pub attribution: &'a Attribution<'a>,
    /// For each call path of the rank, its number in the profile.
    pub cnodes: &'a [CnodeId],
    pub host: &'a str,
    /// The nanoseconds of the job's measured window.
    pub runtime: u64,
    pub rendezvous: u64,
}

impl TracedProcess<'_> {
    /// The most bytes that a description with all details takes.
    pub fn most_bytes(&self) -> u64 {
        let Attribution { measurement, profile, .. } = self.attribution;
        let recording = &measurement.recording;
        let calls: usize = recording.threads.iter().map(|thread| thread.calls.len() + 1).sum();
        let parts: usize = profile.computation_after.values().map(Vec::len).sum();
        FIXED_BYTES
            + (calls + profile.computation_after.len()) as u64 * NODE_BYTES
            + (calls + parts) as u64 * PART_BYTES
            + recording.gpu.longest_work.len() as u64 * DEVICE_WORK_BYTES
    }

    /// If all details would take more than `bytes`, the shortest parts and kernels are left out.
    pub fn describe(&self, traced: &TracedRank, bytes: u64) -> RankDescription {
        let Attribution { measurement, paths, profile } = self.attribution;
        let recording = &measurement.recording;
        // A path that has taken no time is not in the profile, and then goes by its nearest caller that is.
        let mut tree = profile.tree.clone();
        let nodes = BTreeSet::from_iter(traced.calls.keys().map(|&(_, node)| node));
        let cnodes = nodes.into_iter().map(|node| (node, self.cnode(paths.call(node, &mut tree), &tree))).collect();
        let mut times = Vec::new();
        for (recorded, thread) in recording.threads.iter().zip(0..) {
            times.extend(self.times_of_thread(recorded, thread, traced, &mut tree));
        }
        let mut device_work = self.device_work(traced.start, &mut tree);
        let all_work = device_work.len();
        if self.most_bytes() > bytes {
            device_work.truncate((bytes / 3 / DEVICE_WORK_BYTES) as usize);
            keep_longest_parts(&mut times, (bytes / 3 / (PART_BYTES + NODE_BYTES)) as usize);
        }
        let kind = |thread: &ThreadRecording| match thread.kind {
            LocationKind::Master => ThreadKind::Master,
            LocationKind::Worker => ThreadKind::Worker,
            LocationKind::Pool => ThreadKind::Pool,
            LocationKind::Helper | LocationKind::Device => ThreadKind::Helper,
        };
        RankDescription {
            host: stable_hash(self.host.bytes().map(u64::from)),
            start: traced.start,
            // The log has one more location, for the threads that have none in the profile.
            threads: recording.threads.iter().map(kind).chain([ThreadKind::Helper]).collect(),
            cnodes,
            times,
            lacks_device_work: recording.gpu.lacks_short_work || device_work.len() < all_work,
            device_work,
        }
    }

    fn cnode(&self, path: PathId, tree: &NamedCallTree) -> CnodeId {
        tree.ancestry(path).find_map(|path| self.cnodes.get(path as usize).copied()).unwrap_or(0)
    }

    /// Whether all or most calls of a node are in the log.
    fn is_logged(&self, call: &CallTotals, logged_count: f64) -> bool {
        use CallClass::{Body, ExplicitBarrier, ImplicitBarrier, Mark, Parallel, Region, Stopped, Thread};
        let is_always = |class: CallClass| match class {
            Parallel | Body | ExplicitBarrier | ImplicitBarrier | Region | Stopped | Mark | Thread => true,
            _ => class.paradigm() == Paradigm::Mpi && call.counts[Count::EmptyPolls as usize] == 0,
        };
        self.attribution.paths.nodes.operation(call.node).is_none_or(|operation| is_always(operation.class))
            || 2.0 * logged_count >= call.counts[Count::Visits as usize] as f64
    }

    fn times_of_thread(
        &self,
        recorded: &ThreadRecording,
        thread: u32,
        traced: &TracedRank,
        tree: &mut NamedCallTree,
    ) -> Vec<TimeByPath> {
        let Attribution { paths, profile, .. } = self.attribution;
        let logged = |node| traced.calls.get(&(thread, node)).copied().unwrap_or_default();
        let unlogged = recorded.calls.iter().filter(|call| !self.is_logged(call, logged(call.node).count));
        let origins = origins_of(recorded, &unlogged.map(|call| call.node).collect());
        let origin = |node| origins.get(&node).copied().unwrap_or(node);

        // The key is a node, and whether the time is inside its calls.
        let mut parts = BTreeMap::<(NodeId, bool), Vec<Part>>::new();
        for node in BTreeSet::from_iter(recorded.computation.iter().map(|interval| interval.from)) {
            let times = profile.computation_after.get(&(thread, node)).into_iter().flatten();
            parts.entry((origin(node), false)).or_default().extend(times.map(|time| Part {
                cnode: self.cnode(time.path, tree),
                nanos: time.value,
                is_useful: time.metric.is_within(Metric::Computation),
            }));
        }
        for call in recorded.calls.iter().filter(|call| call.nanos > 0) {
            let Some(operation) = paths.nodes.operation(call.node) else { continue };
            let cnode = self.cnode(paths.call(call.node, tree), tree);
            let part = |nanos| Part { cnode, nanos, is_useful: false };
            let is_unlogged = origins.contains_key(&call.node);
            let inside = if is_unlogged { (logged(call.node).nanos as u64).min(call.nanos) } else { call.nanos };
            if inside < call.nanos {
                parts.entry((origin(call.node), false)).or_default().push(part(call.nanos - inside));
            }
            // The time of the other calls is mostly waiting, which a prediction computes anew.
            let has_own_work = matches!(operation.class.paradigm(), Paradigm::Io | Paradigm::Cuda | Paradigm::OpenCl)
                || operation.class.role().starts_with("file io");
            if has_own_work && inside > 0 {
                parts.insert((call.node, true), vec![part(inside)]);
            }
        }
        parts.into_iter().map(|((node, is_inside), parts)| TimeByPath { thread, node, is_inside, parts }).collect()
    }

    /// The longest first. `start` is that of the rank's measurement on the job's clock.
    fn device_work(&self, start: u64, tree: &mut NamedCallTree) -> Vec<DeviceWork> {
        let Attribution { measurement, paths, profile } = self.attribution;
        let (gpu, opened) = (&measurement.recording.gpu, start + measurement.recording.lead_nanos);
        let (mut streams, mut cnodes, mut all) = (HashMap::new(), HashMap::new(), Vec::new());
        for timed in &gpu.longest_work {
            let next_stream = streams.len() as u32;
            let cnode = *cnodes.entry((timed.device, timed.work)).or_insert_with(|| {
                self.cnode(
                    path_of_work(timed.work, &gpu.kernels, gpu.devices[timed.device].paradigm, paths, tree),
                    tree,
                )
            });
            all.push(DeviceWork {
                device: profile.devices[timed.device],
                stream: *streams.entry((timed.device, timed.stream)).or_insert(next_stream),
                cnode,
                start: opened + timed.start,
                length: timed.end - timed.start,
            });
        }
        all.sort_by_key(|work| Reverse(work.length));
        all
    }
}

/// For each of the `unlogged` nodes, a logged one from which the thread has come to it. If there are several, it is the one
/// with the fewest calls between the two, and then the one with the most visits.
fn origins_of(recorded: &ThreadRecording, unlogged: &BTreeSet<NodeId>) -> HashMap<NodeId, NodeId> {
    let mut next_of = HashMap::<NodeId, Vec<NodeId>>::new();
    for interval in recorded.computation.iter().filter(|interval| unlogged.contains(&interval.to)) {
        next_of.entry(interval.from).or_default().push(interval.to);
    }
    let visits: HashMap<_, _> =
        recorded.calls.iter().map(|call| (call.node, call.counts[Count::Visits as usize])).collect();
    let mut logged = Vec::from_iter(next_of.keys().copied().filter(|node| !unlogged.contains(node)));
    logged.sort_unstable_by_key(|node| (Reverse(visits.get(node)), *node));
    let mut pending = VecDeque::from_iter(logged.into_iter().map(|node| (node, node)));
    let mut origins = HashMap::new();
    while let Some((node, origin)) = pending.pop_front() {
        for next in next_of.remove(&node).unwrap_or_default() {
            origins.entry(next).or_insert(origin);
            pending.push_back((next, origins[&next]));
        }
    }
    origins
}

/// Keeps about `count` parts. The time of the shorter ones goes to the root of the call tree, so that the totals stay.
fn keep_longest_parts(times: &mut Vec<TimeByPath>, count: usize) {
    let mut lengths = Vec::from_iter(times.iter().flat_map(|time| &time.parts).map(|part| part.nanos));
    if lengths.len() <= count {
        return;
    }
    let longest_dropped = *lengths.select_nth_unstable_by_key(count, |&nanos| Reverse(nanos)).1;
    // By thread, the useful time of entries that have no part left.
    let mut left_over = BTreeMap::<u32, u64>::new();
    times.retain_mut(|time| {
        let mut dropped = [0, 0];
        for part in time.parts.extract_if(.., |part| part.nanos <= longest_dropped) {
            dropped[usize::from(part.is_useful)] += part.nanos;
        }
        if time.parts.is_empty() {
            *left_over.entry(time.thread).or_default() += dropped[1];
            return false;
        }
        let at_root =
            [false, true].map(|is_useful| Part { cnode: 0, nanos: dropped[usize::from(is_useful)], is_useful });
        time.parts.extend(at_root.into_iter().filter(|part| part.nanos > 0));
        true
    });
    times.extend(left_over.into_iter().map(|(thread, nanos)| TimeByPath {
        thread,
        // No call has this node.
        node: NodeId::MAX,
        is_inside: false,
        parts: vec![Part { cnode: 0, nanos, is_useful: true }],
    }));
}
