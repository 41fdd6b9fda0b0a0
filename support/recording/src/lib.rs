//! What one process has measured, as plain data. The recorder fills it in, and the analysis reads it.
//!
//! A [`Recording`] has the process's call tree and, for each thread, its times and counts on the nodes of that tree.
//! Times are nanoseconds, and functions are still code addresses: they get their names once per job, in the analysis.
//!
//! A piece, which is the snapshot of one rank on disk, stores these types by the names of their fields and variants. A
//! missing field reads as its default, so renaming one would silently drop the data of older pieces. Keep the stored
//! name with `#[serde(rename)]`.
#![forbid(unsafe_code)]

mod call_tree;
mod code;
mod counters;
mod gpu;
mod intervals;
mod machine_code;
mod node_meters;
mod operation;
mod recording;
mod slices;
mod usage;

pub use call_tree::{Frame, MAX_DEPTH, MAX_REPEATS, Marker, Node, NodeId, ROOT, time_classes};
pub use code::{
    Address, FINGERPRINTED_SEGMENTS, KnownFunction, Module, ModuleId, ModuleKind, fingerprint, is_openmp_runtime,
};
pub use counters::{Counter, EventRate, IntervalCounts, MAX_EVENTS};
pub use gpu::{
    BusyTime, DeviceIdentity, DeviceRecording, DeviceUse, DeviceWait, DeviceWork, GpuRecording, HostState, TimedWork,
    WorkKind, WorkTotals,
};
pub use intervals::{Interval, SampledIntervals};
pub use machine_code::{FloatWidth, InstructionClass, LoopArithmetic};
pub use node_meters::NodeReadings;
pub use operation::Operation;
pub use recording::{
    CallTotals, Computation, LastSeen, QualityFlags, Recording, Sample, SampleKind, ThreadRecording, UntimedCalls,
};
pub use slices::{SLICES, SliceTime};
pub use usage::Usage;
