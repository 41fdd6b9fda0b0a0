//! Attributes the work on a rank's GPUs. Each device is one location, after the rank's threads, and has two views of its time:
//!
//! - Kernels and copies hang below the call that has launched them. These are sums, in which streams may overlap.
//! - Its busy and idle time lie at the call paths that the master was in meanwhile. Together they equal the master's time,
//!   so that the efficiencies of any focus follow from them.

use std::collections::BTreeMap;

use popmeter_metrics::{CallClass, Metric, Paradigm};
use popmeter_recording::{BusyTime, DeviceRecording, GpuRecording, HostState, NodeId, ROOT, Recording, WorkKind};

use super::profile::{MASTER, RankProfile};
use super::split::split;
use crate::paths::regions;
use crate::paths::resolver::PathResolver;
use crate::paths::tree::{PathId, ROOT_PATH};
use crate::shared_devices::JobDevice;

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
        let mut idle = of_master.clone();
        for &(state, own) in &device.busy {
            let weights = paths_of(state, paths, profile);
            let BusyTime { kernels, transfers } = job_device.sharing.part_of(own);
            let parts = |nanos| weights.keys().copied().zip(split(nanos, weights.values().copied()));
            parts(kernels).for_each(|(path, nanos)| profile.add(Metric::GpuInKernels, path, column, nanos));
            parts(transfers).for_each(|(path, nanos)| profile.add(Metric::GpuBusy, path, column, nanos));
            for (path, nanos) in parts(own.kernels + own.transfers) {
                idle.entry(path).and_modify(|idle| *idle = idle.saturating_sub(nanos));
            }
        }
        idle.into_iter().for_each(|(path, nanos)| profile.add(Metric::GpuIdle, path, column, nanos));
    }
    profile.devices = job_devices.to_vec();
}

/// The call paths of a state of the master, each with a weight. Samples have divided the computation after a call.
fn paths_of(state: HostState, paths: &PathResolver<'_>, profile: &mut RankProfile) -> BTreeMap<PathId, u64> {
    match profile.computation_after.get(&state.node) {
        Some(parts) if !state.is_inside => parts.clone(),
        _ => BTreeMap::from([(paths.call(state.node, &mut profile.tree), 1)]),
    }
}

fn add_work(
    device: &DeviceRecording,
    kernels: &[String],
    column: u32,
    paths: &PathResolver<'_>,
    profile: &mut RankProfile,
) {
    for (work, totals) in &device.work {
        let launch = match work.launch {
            ROOT => profile.tree.child_named(ROOT_PATH, &regions::unknown_launch()),
            node => paths.call(node, &mut profile.tree),
        };
        let path = profile.tree.child_named(launch, &regions::of_device_work(work.kind, kernels, device.paradigm));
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
