//! The model of devices that all GPU runtimes feed. It knows no runtime and reads no clock. All times are nanoseconds of
//! the host's monotonic clock.
//!
//! A runtime reports each kernel, copy and memset as an [`Activity`] after it has ended, late and in any order. Its sums by
//! call path are made at once. Three further results need all activities of a stretch of time:
//!
//! - the union of a device's work over its streams, which is its busy time;
//! - where the master thread was during that, which the [`HostTimeline`] tells;
//! - the kernels for which each [`HostWait`] has waited.
//!
//! So a [`DeviceLog`] keeps the latest activities, and *settles* the older half whenever they are too many: it computes
//! those results up to a time, the *horizon*, and forgets the activities before it.
#![forbid(unsafe_code)]

mod kernel_names;
mod log;
#[cfg(test)]
mod tests;
mod timeline;
mod waits;

use popmeter_metrics::Paradigm;
use popmeter_recording::DeviceWork;

pub use log::DeviceLog;
pub use timeline::HostTimeline;
pub use waits::HostWait;

/// A device as one runtime knows it: by that runtime's paradigm, and its own number or handle for the device.
pub type DeviceHandle = (Paradigm, usize);

/// One kernel, copy or memset that has run.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub device: DeviceHandle,
    /// Any number that tells the device's streams or queues apart.
    pub stream: usize,
    pub start: u64,
    pub end: u64,
    pub work: DeviceWork,
    pub bytes: u64,
}
