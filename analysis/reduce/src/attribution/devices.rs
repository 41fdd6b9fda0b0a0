//! Attributes the work on a rank's GPUs. Each device is one location, after the rank's threads, and has two views of its time:
//!
//! - Kernels and copies hang below the call that has launched them. These are sums, in which streams may overlap.
//! - Its busy and idle time lie at the call paths that the master was in meanwhile. Together they equal the master's time,
//!   so that the efficiencies of any focus follow from them. If ranks share the device, each has an equal part of that.

use std::collections::BTreeMap;

use popmeter_metrics::{CallClass, Metric, Paradigm};
use popmeter_recording::{
    BusyTime, DeviceRecording, DeviceWork, GpuRecording, HostState, NodeId, ROOT, Recording, WorkKind,
};

use super::profile::{MASTER, RankProfile};
use super::split::split;
use crate::paths::regions;
use crate::paths::resolver::PathResolver;
use crate::paths::tree::{NamedCallTree, PathId, ROOT_PATH};
use crate::shared_devices::{JobDevice, SharedDevice};

/// Moves a thread's waiting for each kernel from a call, which is at `path` and has taken `nanos`, to a child of that. Returns
/// the nanoseconds that were moved.
pub fn add_waits(
    recording: &Recording,
    thread: u32,
    (node, class, nanos): (NodeId, CallClass, u64),
    path: PathId,
    profile: &mut RankProfile,
) -> u64 {
    let GpuRecording { waits, kernels, .. } = &recording.gpu;
    let call = (recording.threads[thread as usize].location_id, node);
    let from_call = &waits[waits.partition_point(|wait| (wait.location_id, wait.node) < call)..];
    let mut left = nanos;
    for wait in from_call.iter().take_while(|wait| (wait.location_id, wait.node) == call) {
        let region = regions::waiting_for_kernel(&kernels[wait.kernel as usize], class.paradigm());
        let (child, waited) = (profile.tree.child_named(path, &region), wait.nanos.min(left));
        profile.add(class.metric(), child, thread, waited);
        left -= waited;
    }
    nanos - left
}

/// Adds all devices. All of the master's time must be in `profile`.
pub fn add(recording: &Recording, job_devices: &[JobDevice], paths: &PathResolver<'_>, profile: &mut RankProfile) {
    if job_devices.is_empty() {
        return;
    }
    let mut of_master = BTreeMap::<PathId, u64>::new();
    for time in profile.values.iter().filter(|value| value.thread == MASTER && value.metric.is_within(Metric::Time)) {
        let is_call_or_function = |&path: &PathId| !regions::is_waiting_for_kernel(profile.tree.region_of(path));
        *of_master
            .entry(profile.tree.ancestry(time.path).find(is_call_or_function).unwrap_or(ROOT_PATH))
            .or_default() += time.value;
    }
    let columns = recording.threads.len() as u32..;
    for ((device, job_device), column) in recording.gpu.devices.iter().zip(job_devices).zip(columns) {
        add_work(device, &recording.gpu.kernels, column, paths, profile);
        let (busy, users) = match &job_device.shared {
            None => (own_busy_times(device, paths, profile), 1),
            Some(shared) => (shared_busy_times(recording, shared, &of_master, paths, profile), shared.users as u64),
        };
        let mut idle = of_master.clone();
        for (path, BusyTime { kernels, transfers }) in busy {
            profile.add(Metric::GpuInKernels, path, column, kernels / users);
            profile.add(Metric::GpuBusy, path, column, transfers / users);
            idle.entry(path).and_modify(|idle| *idle = idle.saturating_sub(kernels + transfers));
        }
        idle.into_iter().for_each(|(path, nanos)| profile.add(Metric::GpuIdle, path, column, nanos / users));
    }
    profile.devices = job_devices.iter().map(|device| device.number).collect();
}

/// The busy time of a device that only this rank uses, by the master's call path.
fn own_busy_times(
    device: &DeviceRecording,
    paths: &PathResolver<'_>,
    profile: &mut RankProfile,
) -> Vec<(PathId, BusyTime)> {
    let mut times = Vec::new();
    for &(state, busy) in &device.busy {
        let weights = paths_of(state, paths, profile);
        let [kernels, transfers] = [busy.kernels, busy.transfers].map(|nanos| split(nanos, weights.values().copied()));
        let parts = kernels.into_iter().zip(transfers).map(|(kernels, transfers)| BusyTime { kernels, transfers });
        times.extend(weights.keys().copied().zip(parts));
    }
    times
}

/// The same for a device that ranks share, with the work of all. The sample points give the share of each call path's time in
/// which the device was busy. A path that is too short to have a point gets the share of the whole run.
fn shared_busy_times(
    recording: &Recording,
    shared: &SharedDevice,
    of_master: &BTreeMap<PathId, u64>,
    paths: &PathResolver<'_>,
    profile: &mut RankProfile,
) -> Vec<(PathId, BusyTime)> {
    let states = &recording.gpu.host_states;
    let level = states.level().max(shared.union.level());
    let mut by_state = BTreeMap::<HostState, (u64, BusyTime)>::new();
    for state in states.intervals() {
        let (all, busy) = by_state.entry(state.label).or_default();
        *all += state.points(level);
        shared.union.between(state.start, state.end).for_each(|part| busy.add(part.label, part.points(level)));
    }
    // The points in all, in kernels and in transfers.
    let (mut by_path, mut whole_run) = (BTreeMap::<PathId, [f64; 3]>::new(), [0.0; 3]);
    for (state, (all, busy)) in by_state {
        let weights = paths_of(state, paths, profile);
        let total = weights.values().sum::<u64>().max(1) as f64;
        for (index, points) in [all, busy.kernels, busy.transfers].into_iter().enumerate() {
            whole_run[index] += points as f64;
            for (&path, &weight) in &weights {
                by_path.entry(path).or_default()[index] += points as f64 * (weight as f64 / total);
            }
        }
    }
    if level > 0 {
        // A share that is counted at `n` random points has a standard deviation of at most `0.5 / sqrt(n)`.
        let error = of_master.values().sum::<u64>() as f64 * 0.5 / whole_run[0].max(1.0).sqrt();
        profile.shared_device_error_nanos = profile.shared_device_error_nanos.max(error as u64);
    }
    let busy_in = |(&path, &nanos): (&PathId, &u64)| {
        let [all, kernels, transfers] = *by_path.get(&path).filter(|points| points[0] > 0.0).unwrap_or(&whole_run);
        let [kernels, transfers] = [kernels, transfers].map(|points| (nanos as f64 * points / all).round() as u64);
        (path, BusyTime { kernels, transfers })
    };
    of_master.iter().map(busy_in).collect()
}

/// The call paths of a state of the master, each with a weight. Samples have divided the computation after a call.
fn paths_of(state: HostState, paths: &PathResolver<'_>, profile: &mut RankProfile) -> BTreeMap<PathId, u64> {
    let mut weights = BTreeMap::new();
    for time in profile.computation_after.get(&(MASTER, state.node)).into_iter().flatten().filter(|_| !state.is_inside)
    {
        *weights.entry(time.path).or_default() += time.value;
    }
    if weights.is_empty() { BTreeMap::from([(paths.call(state.node, &mut profile.tree), 1)]) } else { weights }
}

/// The call path of a kernel or a copy, below the call that has launched it.
pub fn path_of_work(
    work: DeviceWork,
    kernels: &[String],
    paradigm: Paradigm,
    paths: &PathResolver<'_>,
    tree: &mut NamedCallTree,
) -> PathId {
    let launch = match work.launch {
        ROOT => tree.child_named(ROOT_PATH, &regions::unknown_launch()),
        node => paths.call(node, tree),
    };
    tree.child_named(launch, &regions::of_device_work(work.kind, kernels, paradigm))
}

fn add_work(
    device: &DeviceRecording,
    kernels: &[String],
    column: u32,
    paths: &PathResolver<'_>,
    profile: &mut RankProfile,
) {
    for (work, totals) in &device.work {
        let path = path_of_work(*work, kernels, device.paradigm, paths, &mut profile.tree);
        let metric = match (work.kind, device.paradigm) {
            (WorkKind::Kernel(_), Paradigm::Cuda) => Metric::CudaKernels,
            (WorkKind::Kernel(_), _) => Metric::OpenClKernels,
            (WorkKind::Collective(_), _) => Metric::GpuCollectives,
            _ => Metric::GpuTransfers,
        };
        profile.add(metric, path, column, totals.nanos);
        profile.add(Metric::Visits, path, column, totals.count);
        profile.add(Metric::GpuBytes, path, column, totals.bytes);
    }
}
