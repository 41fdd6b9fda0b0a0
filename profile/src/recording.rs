//! What one process measured: plain data, in nanoseconds, with call paths still as addresses.
//!
//! Pieces on disk hold these types by the names of their fields and variants, so none may be renamed.

use popmeter_callpath::{Address, Module};
use popmeter_counters::{Counter, Usage};
use serde::{Deserialize, Serialize};

use crate::{Class, Count, Counts, Frame, Node, NodeId, ROOT, Span, TimeClass};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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
    /// What each list of rates is of, and whether samples have such lists.
    pub counters: Vec<Counter>,
    pub has_counts_at_samples: bool,
    /// The width of the slices of a thread that has run to the end.
    pub slice_nanos: u64,
    /// Instrumented functions whose visits are incomplete.
    pub muted: Vec<Address>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadRecording {
    pub role: Role,
    /// Its number in the log.
    pub slot: u32,
    pub calls: Vec<CallTotals>,
    pub computation: Vec<Computation>,
    pub samples: Vec<Sample>,
    pub usage: Option<Usage>,
    pub counted: Vec<Counted>,
    pub spans: Vec<Span>,
    pub last_seen: Option<LastSeen>,
}

/// Where a thread was when it was read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LastSeen {
    /// The call that it was in, or had last left.
    pub node: NodeId,
    pub is_inside: bool,
    /// Since when.
    pub nanos: u64,
    /// Where the latest sample since then has found it.
    pub sample: Option<NodeId>,
}

/// A count, and the time in which it came about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub count: u64,
    pub nanos: u64,
}

impl Rate {
    /// The count that goes with another length of time.
    pub fn over(self, nanos: u64) -> Option<u64> {
        (u128::from(self.count) * u128::from(nanos)).checked_div(self.nanos.into())?.try_into().ok()
    }

    pub fn add(&mut self, other: Self) {
        (self.count, self.nanos) = (self.count.saturating_add(other.count), self.nanos + other.nanos);
    }
}

/// What counters have shown of the computation after one call path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counted {
    pub after: NodeId,
    /// The computation that the counts stand for, and the part of that for which they were read.
    pub nanos: u64,
    pub read: u64,
    /// By event. `None` for one that never had a counter here.
    pub counts: Vec<Option<u64>>,
}

/// All samples with one stack that fell into computation after one call path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub after: NodeId,
    pub node: NodeId,
    pub count: u64,
    /// The CPU time that they stand for.
    pub nanos: u64,
    /// By event, what was counted between each and the reading before it.
    pub rates: Vec<Rate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Master,
    /// A place in the master's OpenMP teams, whichever threads have filled it.
    Worker,
    /// Any other thread, or a place in such a thread's teams.
    Helper,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallTotals {
    pub node: NodeId,
    pub nanos: u64,
    #[serde(with = "crate::count::by_name")]
    pub counts: Counts,
}

/// All the time between leaving one call path and entering another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Computation {
    pub from: NodeId,
    pub to: NodeId,
    pub nanos: u64,
}

/// What the reader of a report should know about how it came to be.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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

    /// Adds `nanos` of the master's computation before the recorder's start.
    pub fn begin_earlier(&mut self, nanos: u64) {
        if let Some(master) = self.threads.first_mut() {
            master.computation.push(Computation { from: ROOT, to: ROOT, nanos });
            master.spans.push(Span::whole(TimeClass::Useful, 0, nanos));
        }
    }

    /// Whether all that it refers to is there. That is in doubt only if it comes from a file.
    pub fn is_consistent(&self) -> bool {
        let is_in_order = |(node, id): (&Node, NodeId)| match node.frame {
            Frame::Root => id == ROOT && node.parent == ROOT,
            Frame::Code(code) | Frame::Construct(_, code) => {
                node.parent < id && (code.module as usize) < self.modules.len()
            }
            _ => node.parent < id,
        };
        let is_whole = |thread: &ThreadRecording| {
            let nodes = (thread.calls.iter().map(|call| call.node))
                .chain(thread.computation.iter().flat_map(|gap| [gap.from, gap.to]))
                .chain(thread.samples.iter().map(|sample| sample.node))
                .chain(thread.last_seen.iter().flat_map(|seen| [seen.node, seen.sample.unwrap_or(ROOT)]));
            nodes.max().is_none_or(|node| (node as usize) < self.nodes.len())
                && thread.counted.iter().all(|counted| counted.counts.len() == self.counters.len())
        };
        self.nodes.iter().zip(0..).all(is_in_order)
            && self.threads.iter().all(is_whole)
            && self.counters.len() <= crate::MAX_EVENTS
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
