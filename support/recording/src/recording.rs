//! What one process measured: plain data, in nanoseconds, with call paths still as addresses.
//!
//! Pieces on disk hold these types by the names of their fields and variants, so none may be renamed.

use popmeter_metrics::{CallClass, Count, Counts, LocationKind, TimeClass};
use serde::{Deserialize, Serialize};

use crate::{Address, Counted, Counter, Frame, Module, Node, NodeId, ROOT, Rate, Span, Usage};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recording {
    pub nodes: Vec<Node>,
    /// By the ids in `nodes`.
    pub modules: Vec<Module>,
    /// In the order of their roles. The master's time is that of the measured window.
    pub threads: Vec<ThreadRecording>,
    #[serde(rename = "doubts")]
    pub quality: QualityFlags,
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
    #[serde(rename = "role")]
    pub kind: LocationKind,
    /// Its number in the log.
    #[serde(rename = "slot")]
    pub location_id: u32,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallTotals {
    pub node: NodeId,
    pub nanos: u64,
    #[serde(with = "counts_by_name")]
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
pub struct QualityFlags {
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
    pub fn count(&self, kind: LocationKind) -> u32 {
        self.threads.iter().filter(|thread| thread.kind == kind).count() as u32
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
        self.nodes.iter().any(|node| matches!(node.frame, Frame::Call(operation) if operation.class == CallClass::Body))
    }
}

impl ThreadRecording {
    pub fn nanos(&self) -> u64 {
        let calls = self.calls.iter().map(|call| call.nanos + call.counts[Count::Overhead as usize]);
        calls.chain(self.computation.iter().map(|gap| gap.nanos)).sum()
    }
}

/// Stores the counts that are not zero, each with its name, so that a new count does not break old pieces.
mod counts_by_name {
    use popmeter_metrics::{Count, Counts};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(counts: &Counts, output: S) -> Result<S::Ok, S::Error> {
        output.collect_seq(Count::ALL.iter().zip(counts).filter(|&(_, &value)| value > 0))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Counts, D::Error> {
        let mut counts = [0; Count::COUNT];
        for (count, value) in Vec::<(Count, u64)>::deserialize(input)? {
            counts[count as usize] = value;
        }
        Ok(counts)
    }
}
