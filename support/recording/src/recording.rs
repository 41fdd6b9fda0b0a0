//! What one process measured: plain data, in nanoseconds, with call paths still as addresses.
//!
//! Pieces on disk hold these types by the names of their fields and variants, so none may be renamed.

use popmeter_metrics::{CallClass, Count, Counts, LocationKind, TimeClass};
use serde::{Deserialize, Serialize};

use crate::{
    Address, Counter, EventRate, Frame, GpuRecording, IntervalCounts, KnownFunction, Module, Node, NodeId, ROOT,
    SliceTime, Usage,
};

/// All that one process has measured. The measured window is the part of the run that it covers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recording {
    /// The call tree, indexed by [`NodeId`]. All threads share it.
    pub nodes: Vec<Node>,
    /// The executable and the libraries, indexed by the module ids in the addresses of `nodes`.
    pub modules: Vec<Module>,
    /// The names of those functions in `nodes` that no module's file can give.
    pub known_functions: Vec<KnownFunction>,
    /// One entry for each location, sorted by [`LocationKind`]. So the master comes first, and its total time is the
    /// length of the measured window.
    pub threads: Vec<ThreadRecording>,
    #[serde(rename = "doubts")]
    pub quality: QualityFlags,
    /// The start and the end of the measured window, in ticks of the recorder's clock, which the event log also uses.
    pub window: [u64; 2],
    /// The nanoseconds of a thread's CPU time between two samples, or `None` if sampling was off.
    pub sample_period: Option<u64>,
    /// The CPU time that all threads have spent on taking samples, in nanoseconds.
    pub sampling_nanos: u64,
    /// The same for reading hardware counters.
    pub counter_nanos: u64,
    /// The samples that have interrupted popmeter's own code, and the CPU time that they stand for.
    pub own_code_samples: u64,
    pub own_code_nanos: u64,
    pub untimed: UntimedCalls,
    /// The CPU time of the whole process in the measured window, in nanoseconds.
    pub cpu_nanos: u64,
    /// The largest resident set that the process has had since it started, in bytes.
    pub peak_memory: Option<u64>,
    /// The events that were counted, in the order of [`IntervalCounts::counts`] and [`Sample::rates`].
    pub counters: Vec<Counter>,
    /// Whether the counters were also read at samples, so that [`Sample::rates`] has values. A signal handler cannot
    /// read the events that PAPI counts.
    pub has_counts_at_samples: bool,
    /// The width in nanoseconds of the time slices at the end of the window. A thread that stopped earlier may have
    /// narrower ones.
    pub slice_nanos: u64,
    /// The instrumented functions that the recorder stopped timing because they were tiny and very frequent. Their
    /// numbers of visits are incomplete.
    pub muted: Vec<Address>,
    /// Whether the recorder has told loops that only poll from computation, which release 0.1.0 did not.
    pub has_polling_loops: bool,
    /// Whether the recorder has counted MPI's messages by their sizes, which release 0.1.0 did not.
    pub has_message_sizes: bool,
    /// The nanoseconds of the master's computation that came before the recorder started, and so have no samples.
    pub lead_nanos: u64,
    pub gpu: GpuRecording,
}

/// The calls and tasks that were counted but not timed, since they were too frequent.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UntimedCalls {
    pub calls: u64,
    /// The time that they have got from samples.
    pub nanos: u64,
    /// The variance of that time, in square microseconds.
    pub variance: u64,
}

impl UntimedCalls {
    pub fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.nanos += other.nanos;
        self.variance = self.variance.saturating_add(other.variance);
    }
}

/// What was measured on one location: a thread, or a thread number in OpenMP teams.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadRecording {
    #[serde(rename = "role")]
    pub kind: LocationKind,
    /// The number by which the event log refers to this location.
    #[serde(rename = "slot")]
    pub location_id: u32,
    /// Whether this is a thread outside OpenMP that was sampled from its start. Its `computation` then has all of its time
    /// outside measured calls, also that for which it was blocked.
    pub is_followed: bool,
    /// The time and the counts inside measured calls, by call path.
    pub calls: Vec<CallTotals>,
    /// The time between measured calls.
    pub computation: Vec<Computation>,
    /// The sampled stacks, by which the analysis shares out the computation among the program's functions.
    pub samples: Vec<Sample>,
    /// What the operating system has counted, if that could be read.
    pub usage: Option<Usage>,
    /// The hardware and software events in the computation, by the call path that it followed.
    pub counted: Vec<IntervalCounts>,
    /// When in the run the location spent its time, by time class.
    pub spans: Vec<SliceTime>,
    /// When in the run the samples have found it computing. These are all of the class `Useful`.
    pub sampled_spans: Vec<SliceTime>,
    /// Where the thread was when the recording was taken, if it was in a call or known to be computing.
    pub last_seen: Option<LastSeen>,
}

/// Where a thread was at the moment of the recording. For a run that was killed or hangs, this shows where it stood.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LastSeen {
    /// The call that the thread was in, or had left last.
    pub node: NodeId,
    /// Whether the thread was inside that call. Otherwise it was computing after it.
    pub is_inside: bool,
    /// For how many nanoseconds the thread had been in that call or that computation.
    pub nanos: u64,
    /// The call path of the thread's latest sample, if that fell into this computation.
    pub sample: Option<NodeId>,
}

/// What a thread was doing when its stack was sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SampleKind {
    #[default]
    Computing,
    /// It was running, but only to wait for another thread.
    Spinning,
    /// It was in a call that blocks, such as a sleep or a join. The sample was taken when that call returned.
    Blocked,
}

/// All of a thread's samples that have the same stack, and that fell into computation after the same call path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// The call path that the thread had left last.
    pub after: NodeId,
    /// The sampled call path, which ends in a [`Frame::Sample`].
    pub node: NodeId,
    /// The number of samples.
    pub count: u64,
    /// The CPU time that the samples stand for, or the time for which the thread was blocked, in nanoseconds.
    pub nanos: u64,
    #[serde(default)]
    pub kind: SampleKind,
    /// For the master: the CPU time for which threads outside OpenMP have computed during `nanos`.
    #[serde(default)]
    pub nanos_of_others: u64,
    /// For each of [`Recording::counters`], the sum of what was counted between each sample and the reading before it.
    pub rates: Vec<EventRate>,
}

/// One thread's totals over all its visits of one call path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallTotals {
    pub node: NodeId,
    /// The nanoseconds spent in the call itself, without what was measured below it and without popmeter's overhead.
    pub nanos: u64,
    /// The visits, bytes and so on, indexed by [`Count`]. Those that are times are in nanoseconds.
    #[serde(with = "counts_by_name")]
    pub counts: Counts,
}

/// All the time that one thread spent between leaving one call path and entering another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Computation {
    /// The call path that was left, or [`ROOT`] before the thread's first call.
    pub from: NodeId,
    /// The call path that was entered next. An interval that had not ended when the recording was taken has [`ROOT`],
    /// or inside a parallel region the same path as `from`.
    pub to: NodeId,
    /// The sum of all such intervals, in nanoseconds.
    pub nanos: u64,
}

/// The ways in which the measurement is inexact or incomplete. Reports turn them into notes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct QualityFlags {
    /// Whether recursion or nested regions went so deep that some levels were folded into one.
    pub folded_recursion: bool,
    /// How many cached call paths were compared with a fresh unwind. It is `None` unless `POPMETER_CHECK_PATHS` is on.
    pub checked_paths: Option<u64>,
    /// How many of the checked paths differed from the fresh unwind.
    pub wrong_paths: u64,
    /// The number of calls whose end was not seen, because the program left them by `longjmp` or a change of stack.
    pub abandoned_calls: u64,
    /// The number of marked regions that were ended without being open, or were still open when an enclosing one ended.
    pub repaired_regions: u64,
    /// Whether some thread was not sampled, because it blocked the sampling signal or could not get a timer.
    pub has_unsampled_threads: bool,
    /// Whether the metric for the longest computation of any thread in each parallel region is incomplete, because
    /// teams were nested or a region had not ended.
    pub longest_unknown: bool,
}

impl Recording {
    /// The number of locations of this kind.
    pub fn count(&self, kind: LocationKind) -> u32 {
        self.threads.iter().filter(|thread| thread.kind == kind).count() as u32
    }

    /// Adds `nanos` of computation on the master before the recorder started. A program without MPI starts the recorder
    /// only at its first region, and has been computing until then.
    pub fn begin_earlier(&mut self, nanos: u64) {
        if let Some(master) = self.threads.first_mut() {
            self.lead_nanos += nanos;
            master.computation.push(Computation { from: ROOT, to: ROOT, nanos });
            master.spans.push(SliceTime::whole(TimeClass::Useful, 0, nanos));
        }
    }

    /// Whether the nodes and modules that the recording refers to exist, and its lists have matching lengths. A
    /// recording that was read from a file must be checked with this before it is used.
    pub fn is_consistent(&self) -> bool {
        let is_in_order = |(node, id): (&Node, NodeId)| match node.frame {
            Frame::Root => id == ROOT && node.parent == ROOT,
            Frame::Code(code) | Frame::Construct(_, code) => {
                node.parent < id && (code.module as usize) < self.modules.len()
            }
            _ => node.parent < id,
        };
        let is_thread_consistent = |thread: &ThreadRecording| {
            let nodes = (thread.calls.iter().map(|call| call.node))
                .chain(thread.computation.iter().flat_map(|interval| [interval.from, interval.to]))
                .chain(thread.samples.iter().map(|sample| sample.node))
                .chain(thread.last_seen.iter().flat_map(|seen| [seen.node, seen.sample.unwrap_or(ROOT)]));
            nodes.max().is_none_or(|node| (node as usize) < self.nodes.len())
                && thread.counted.iter().all(|counted| counted.counts.len() == self.counters.len())
        };
        self.nodes.iter().zip(0..).all(is_in_order)
            && self.threads.iter().all(is_thread_consistent)
            && self.gpu.is_consistent(self.nodes.len())
            && self.counters.len() <= crate::MAX_EVENTS
    }

    /// Whether any OpenMP parallel region was seen.
    pub fn has_parallel_regions(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.frame, Frame::Call(operation) if operation.class == CallClass::Body))
    }
}

impl ThreadRecording {
    /// The CPU time in nanoseconds for which samples have found the location computing.
    pub fn sampled_nanos(&self) -> u64 {
        self.samples.iter().filter(|sample| sample.kind == SampleKind::Computing).map(|sample| sample.nanos).sum()
    }

    /// The location's total time in nanoseconds: its calls, popmeter's overhead in them, and its computation.
    pub fn nanos(&self) -> u64 {
        let calls = self.calls.iter().map(|call| call.nanos + call.counts[Count::Overhead as usize]);
        calls.chain(self.computation.iter().map(|interval| interval.nanos)).sum()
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
