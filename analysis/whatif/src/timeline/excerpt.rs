//! What an excerpt of the timeline consists of.

use std::ops::Range;

use serde::Serialize;

use crate::graph::window::WindowGraph;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SliceKind {
    /// A marked or a parallel region, which holds other slices.
    Region,
    Computation,
    Mpi,
    #[serde(rename = "openmp")]
    OpenMp,
    File,
    /// A call of a GPU runtime, and a kernel or a copy on a device.
    GpuCall,
    DeviceWork,
    /// The part of a call in which it waited for another thread or rank.
    Wait,
    /// Time between the windows of a trace.
    NotTraced,
}

/// Times here are nanoseconds from the start of the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Slice {
    pub start: u64,
    pub end: u64,
    pub kind: SliceKind,
    /// The number of slices that it lies in.
    pub depth: u32,
    /// Indexes into [`Excerpt::texts`]. The detail is a call path, or what a wait or a computation consists of.
    pub name: u32,
    pub detail: u32,
}

/// One thread, or one stream of a device.
#[derive(Clone, Debug, Serialize)]
pub struct Track {
    pub rank: u32,
    /// The thread's number in its rank. `None` for a stream.
    pub thread: Option<u32>,
    pub name: String,
    /// In the order of their starts, each before those that lie in it.
    pub slices: Vec<Slice>,
}

/// A message. Each end is the index of a track and that of a slice in it: the call that has started the send, and the one
/// that has completed the receive.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Arrow {
    pub from: [u32; 2],
    pub to: [u32; 2],
    pub bytes: u64,
}

/// A time for which the critical path is on one track.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PathSegment {
    pub track: u32,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Excerpt {
    pub time: Range<u64>,
    pub texts: Vec<String>,
    pub tracks: Vec<Track>,
    pub arrows: Vec<Arrow>,
    /// In the order of time. In a trace of windows, it is the path that leads to the end of each window.
    pub critical_path: Vec<PathSegment>,
    /// Whether the trace has only the longer kernels and copies of these ranks.
    pub lacks_device_work: bool,
}

/// The part of a window that an excerpt has.
pub struct Part<'a> {
    pub window: &'a WindowGraph,
    /// The start of the window and the part, in nanoseconds from the start of the run.
    pub offset: u64,
    pub time: Range<u64>,
}

impl Part<'_> {
    /// Converts the time of a point, and cuts it to the part.
    pub fn clamped(&self, time: f64) -> u64 {
        self.offset.saturating_add(time as u64).clamp(self.time.start, self.time.end)
    }
}
