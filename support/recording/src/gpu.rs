//! What one process has had its GPUs do.
//!
//! Pieces on disk hold these types by the names of their fields and variants, so none may be renamed.

use popmeter_metrics::Paradigm;
use serde::{Deserialize, Serialize};

use crate::{Interval, NodeId, SampledIntervals};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuRecording {
    /// The devices that have had any work from this process.
    pub devices: Vec<DeviceRecording>,
    /// The kernels' symbols. [`WorkKind`] refers to them by their index.
    pub kernels: Vec<String>,
    /// These are sorted by their location, and then by their node.
    pub waits: Vec<DeviceWait>,
    /// The number of kernels and copies whose times the runtime has dropped.
    pub lost: u64,
    /// The nanoseconds of work that was reported too late to count in the devices' busy times.
    pub late_nanos: u64,
    /// The nanoseconds at the end of the recording for which work may be missing, as it had not ended or was not fetched.
    pub unreported_nanos: u64,
    /// Where the master thread was. This is used if another process shares a device.
    pub host_states: SampledIntervals<HostState>,
    /// The longest kernels and copies, for the trace, and whether those are not all.
    #[serde(skip)]
    pub longest_work: Vec<TimedWork>,
    #[serde(skip)]
    pub lacks_short_work: bool,
    /// Whether the master's calls were so dense that the busy times of call paths rest on a random part of them.
    pub is_sampled_by_path: bool,
    /// If the process has had work on a device that is not in here: the cause and the cure, as sentences.
    pub unmeasured: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceIdentity {
    /// A text that is equal for two processes on one host if they use the same device, such as its UUID.
    pub key: String,
    /// The device's model.
    pub name: String,
    /// Whether it is a CPU device of OpenCL, whose work runs on threads of the process.
    pub is_cpu: bool,
}

/// One process's work on one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceRecording {
    pub identity: DeviceIdentity,
    pub paradigm: Paradigm,
    /// The sums of its kernels, copies and memsets. Those on different streams may overlap.
    pub work: Vec<(DeviceWork, WorkTotals)>,
    /// The union of that work over all streams, by where the master thread was meanwhile.
    pub busy: Vec<(HostState, BusyTime)>,
    /// The same union as intervals, from which that of all ranks that share the device is found.
    pub intervals: SampledIntervals<DeviceUse>,
}

/// What keeps a device busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceUse {
    /// At least one kernel computes.
    Kernel,
    /// Data is moved, and no kernel computes.
    Transfer,
}

/// The nanoseconds of each [`DeviceUse`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BusyTime {
    pub kernels: u64,
    pub transfers: u64,
}

impl BusyTime {
    pub fn add(&mut self, device_use: DeviceUse, nanos: u64) {
        match device_use {
            DeviceUse::Kernel => self.kernels += nanos,
            DeviceUse::Transfer => self.transfers += nanos,
        }
    }
}

impl Interval<DeviceUse> {
    /// The union of `intervals`, in ascending order. Where a kernel and a transfer overlap, the time is the kernel's.
    pub fn union(intervals: impl Iterator<Item = Self>) -> Vec<Self> {
        let edges = intervals.filter(|it| it.start < it.end);
        let mut edges = Vec::from_iter(edges.flat_map(|it| [(it.start, it.label, 1), (it.end, it.label, -1)]));
        edges.sort_unstable_by_key(|&(time, ..)| time);
        let (mut union, mut start, mut transfers, mut kernels) = (Vec::new(), 0, 0, 0);
        for (end, device_use, change) in edges {
            if start < end && transfers + kernels > 0 {
                let label = if kernels > 0 { DeviceUse::Kernel } else { DeviceUse::Transfer };
                Self { start, end, label }.append_to(&mut union);
            }
            *(if device_use == DeviceUse::Kernel { &mut kernels } else { &mut transfers }) += change;
            start = end;
        }
        union
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum WorkKind {
    /// A kernel that computes, with the index of its symbol.
    Kernel(u32),
    /// A kernel of NCCL, which communicates.
    Collective(u32),
    HostToDevice,
    DeviceToHost,
    /// A copy within a device, or from one to another.
    DeviceToDevice,
    /// A copy whose direction is not known, as when memory is mapped or migrated.
    OtherCopy,
    Memset,
}

impl WorkKind {
    /// The first symbol stands for all kernels whose own is not known or was not kept.
    pub const UNNAMED_KERNEL: Self = Self::Kernel(0);

    pub fn device_use(self) -> DeviceUse {
        if matches!(self, Self::Kernel(_)) { DeviceUse::Kernel } else { DeviceUse::Transfer }
    }

    /// The index of its symbol in [`GpuRecording::kernels`], if it is a kernel of any kind.
    pub fn symbol(self) -> Option<u32> {
        match self {
            Self::Kernel(symbol) | Self::Collective(symbol) => Some(symbol),
            _ => None,
        }
    }
}

/// The work of one kind that one call path has launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceWork {
    /// The call that has launched it, or the root if that is not known.
    pub launch: NodeId,
    pub kind: WorkKind,
}

/// One kernel, copy or memset. Its times are nanoseconds since the recorder started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedWork {
    /// An index into [`GpuRecording::devices`].
    pub device: usize,
    /// Any number that tells the device's streams apart.
    pub stream: usize,
    pub work: DeviceWork,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkTotals {
    pub count: u64,
    pub nanos: u64,
    pub bytes: u64,
}

/// Where a thread is: inside the call `node`, or computing after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostState {
    pub node: NodeId,
    pub is_inside: bool,
}

/// The time that one thread has spent in one call path waiting for one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceWait {
    /// The thread's [`crate::ThreadRecording::location_id`].
    pub location_id: u32,
    pub node: NodeId,
    /// The index of the kernel's symbol.
    pub kernel: u32,
    pub nanos: u64,
}

impl GpuRecording {
    /// Whether it refers only to its own kernels, and to a call tree with so many `nodes`.
    pub(crate) fn is_consistent(&self, nodes: usize) -> bool {
        let work = || self.devices.iter().flat_map(|device| &device.work).map(|(work, _)| work);
        let states = self.devices.iter().flat_map(|device| &device.busy).map(|(state, _)| state.node);
        let states = states.chain(self.host_states.intervals().iter().map(|interval| interval.label.node));
        let mut used = work().map(|work| work.launch).chain(states).chain(self.waits.iter().map(|wait| wait.node));
        let mut kernels = work().filter_map(|work| work.kind.symbol()).chain(self.waits.iter().map(|wait| wait.kernel));
        used.all(|node| (node as usize) < nodes) && kernels.all(|kernel| (kernel as usize) < self.kernels.len())
    }
}
