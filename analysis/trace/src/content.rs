//! What a trace says besides its calls.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunDescription {
    /// A text that tells the profile to which the trace belongs from all others.
    pub profile: String,
    pub ranks: u32,
    /// The earliest start of any rank's measurement.
    pub start: u64,
    /// The length of the measurement, as the profile has it.
    pub runtime: u64,
    /// By how much the clocks of two ranks may differ.
    pub clock_uncertainty: u64,
    /// From this many bytes on, a standard send is taken to wait for its receive.
    pub rendezvous: u64,
    /// The time that one sample of a stack stands for, or 0 if none were taken.
    pub sample_period: u64,
}

/// A stretch of the run for which the trace has the calls of all ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowDescription {
    /// Calls that reach beyond this time are cut to it.
    pub time: Range<u64>,
    /// The part of `time` that counts for estimates. Before it, a replay settles, and after it calls find their partners.
    pub counted: Range<u64>,
    /// Whether the run goes on after the window.
    pub is_cut: bool,
    pub role: WindowRole,
}

/// Why a window has been kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WindowRole {
    WholeRun,
    /// It was chosen at random, with the inverse of `weight` as its probability.
    Sample {
        weight: f64,
    },
    /// It is one of the longest times in which some rank left no call. It stands for itself, and no sample overlaps it.
    Silence,
    /// It shows one of the longest waits, and does not count for estimates.
    LongWait,
}

impl WindowRole {
    /// How many times the window's counted time stands for itself in an estimate of the whole run.
    pub fn weight(self) -> f64 {
        match self {
            Self::WholeRun | Self::Silence => 1.0,
            Self::Sample { weight } => weight,
            Self::LongWait => 0.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThreadKind {
    Master,
    /// A member of the master's OpenMP teams.
    Worker,
    /// A thread outside OpenMP that counts in the efficiencies.
    Pool,
    /// A thread that does not count in them.
    Helper,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankDescription {
    /// A number that is the same for the ranks on one host.
    pub host: u64,
    /// When this rank's measurement began.
    pub start: u64,
    /// A call's `thread` is an index into this.
    pub threads: Vec<ThreadKind>,
    /// For each node that its calls name, the cnode. Several nodes may have one, as two calls in one function do.
    pub cnodes: Vec<(u32, u32)>,
    pub times: Vec<TimeByPath>,
    /// The longest kernels and copies.
    pub device_work: Vec<DeviceWork>,
    /// Whether shorter ones have been left out.
    pub lacks_device_work: bool,
}

/// How one thread's time in the calls of a node, or after them, is divided among call paths. These are sums over the whole run.
///
/// The time after a call lasts until the next call that has such an entry. It includes calls that are too short to be traced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeByPath {
    pub thread: u32,
    pub node: u32,
    pub is_inside: bool,
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub cnode: u32,
    pub nanos: u64,
    /// Whether it is useful time in POP's sense.
    pub is_useful: bool,
}

/// One kernel, copy or memset.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceWork {
    /// The device's number on its host, and that of the stream among this rank's.
    pub device: u32,
    pub stream: u32,
    pub cnode: u32,
    pub start: u64,
    pub length: u64,
}
