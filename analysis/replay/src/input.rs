//! What a rank brings to the replay.

use std::time::Duration;

use popmeter_eventlog::Log;

use crate::{FastMap, Timebase};

/// Where time goes. Nodes are those of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    Call(u32),
    /// Between the end of one logged call and the start of the next. Node 0 stands for none.
    Computation {
        from: u32,
        to: u32,
    },
}

/// What the replay needs to know of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// An MPI call of none of the next four kinds.
    Mpi,
    /// It never waits, even when it completes something.
    Test,
    /// It sends and receives, and has no Late Receiver.
    Exchange,
    /// A put, a get or an atomic operation.
    Transfer,
    /// It keeps its length on an ideal network.
    File,
    /// A POSIX call, or an OpenMP construct of neither of the next two kinds.
    OutsideMpi,
    Management,
    /// Its time is computation.
    Body,
}

impl CallKind {
    pub(crate) fn is_mpi(self) -> bool {
        (self as u8) < Self::OutsideMpi as u8
    }
}

/// Trades memory against speed and exactness.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The steps that a rank takes in one stretch. A call makes about three.
    pub stretch: usize,
    /// How many segments before the present stretch each location keeps as they were.
    pub exact_segments: usize,
    /// The bytes of memory that the working data gets, if the log has left fewer.
    pub spare_memory: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { stretch: 2048, exact_segments: 2048, spare_memory: 4 << 20 }
    }
}

pub struct Input<'a> {
    pub log: Log,
    pub timebase: Timebase,
    /// In the job's nanoseconds: the start of the window, and the master's entry into the call that ends it.
    pub start: u64,
    pub end: u64,
    /// That call's node, and the node and the length of the empty polls before it.
    pub last_node: u32,
    pub last_polls: (u32, u64),
    /// By node.
    pub kinds: Vec<CallKind>,
    /// Gives a number that is the same on all ranks for activities that count as one.
    pub identify: &'a mut dyn FnMut(Activity) -> u64,
    /// By location: the master's first, then those of its workers, then any others.
    pub slots: Vec<u32>,
    pub workers: u32,
    /// From this many bytes on, a standard send waits for its receive on the ideal network.
    pub rendezvous: u64,
    /// `None` for the larger of 10 s and 2% of the run.
    pub time_limit: Option<Duration>,
    pub tuning: Tuning,
}

/// What stays the same throughout a replay.
pub(crate) struct Setting {
    pub rank: u32,
    pub ranks: u32,
    pub timebase: Timebase,
    pub start: u64,
    pub end: u64,
    /// The latest `end` of any rank.
    pub job_end: u64,
    pub last_node: u32,
    pub last_polls: (u32, u64),
    pub kinds: Vec<CallKind>,
    pub by_slot: FastMap<u32, u32>,
    pub locations: usize,
    pub workers: u32,
    pub rendezvous: u64,
    pub stretch: usize,
    pub exact_segments: usize,
}

impl Setting {
    #[inline]
    pub fn kind(&self, node: u32) -> CallKind {
        self.kinds[node as usize]
    }

    /// One past the last for a slot that has no location.
    pub fn location(&self, slot: u32) -> u32 {
        self.by_slot.get(&slot).copied().unwrap_or(self.locations as u32)
    }
}
