//! What one process measured: plain data, in nanoseconds, with call paths still as addresses.

use popmeter_callpath::Module;
use popmeter_counters::Usage;

use crate::{Class, Count, Counts, Frame, Node, NodeId};

#[derive(Clone, Debug, Default)]
pub struct Recording {
    pub nodes: Vec<Node>,
    /// By the ids in `nodes`.
    pub modules: Vec<Module>,
    /// In the order of their roles. The master's time is that of the measured window.
    pub threads: Vec<ThreadRecording>,
    pub doubts: Doubts,
    /// The ticks at which the window starts and ends.
    pub window: [u64; 2],
    /// The CPU time between two samples, if any were to be taken.
    pub sample_period: Option<u64>,
    /// What taking them has cost.
    pub sampling_nanos: u64,
    /// Of the whole process in the window, and its most resident bytes ever.
    pub cpu_nanos: u64,
    pub peak_memory: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadRecording {
    pub role: Role,
    /// Its number in the log.
    pub slot: u32,
    pub calls: Vec<CallTotals>,
    pub computation: Vec<Computation>,
    pub samples: Vec<Sample>,
    pub usage: Option<Usage>,
}

/// All samples with one stack that fell into computation after one call path.
#[derive(Clone, Debug)]
pub struct Sample {
    pub after: NodeId,
    pub node: NodeId,
    pub count: u64,
    /// The CPU time that they stand for.
    pub nanos: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    #[default]
    Master,
    /// A place in the master's OpenMP teams, whichever threads have filled it.
    Worker,
    /// Any other thread, or a place in such a thread's teams.
    Helper,
}

#[derive(Clone, Debug)]
pub struct CallTotals {
    pub node: NodeId,
    pub nanos: u64,
    pub counts: Counts,
}

/// All the time between leaving one call path and entering another.
#[derive(Clone, Debug)]
pub struct Computation {
    pub from: NodeId,
    pub to: NodeId,
    pub nanos: u64,
}

/// What the reader of a report should know about how it came to be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Doubts {
    pub folded_recursion: bool,
    /// How many cached paths were compared with a fresh unwind, if that was asked for.
    pub checked_paths: Option<u64>,
    pub wrong_paths: u64,
    /// Calls left by `longjmp` or a change of stack, whose end was not seen.
    pub abandoned_calls: u64,
    /// Regions that were ended without being open, or were left open inside another that ended.
    pub repaired_regions: u64,
    /// Whether some thread blocks the sampler's signal, or has got no timer.
    pub has_unsampled_threads: bool,
    /// Whether the longest computation of regions is incomplete: teams were nested, or a region has not ended.
    pub longest_unknown: bool,
}

impl Recording {
    pub fn count(&self, role: Role) -> u32 {
        self.threads.iter().filter(|thread| thread.role == role).count() as u32
    }

    /// Whether any OpenMP parallel region was seen.
    pub fn has_regions(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.frame, Frame::Call(operation) if operation.class == Class::Body))
    }
}

impl ThreadRecording {
    pub fn nanos(&self) -> u64 {
        let calls = self.calls.iter().map(|call| call.nanos + call.counts[Count::Overhead as usize]);
        calls.chain(self.computation.iter().map(|gap| gap.nanos)).sum()
    }
}
