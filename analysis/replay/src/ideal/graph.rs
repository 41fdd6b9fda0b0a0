//! One rank's part of the graph along which ideal times flow.
//!
//! A node is an *ideal clock*: it awaits a known number of inputs, and its value is their maximum. An input comes from
//! the re-timer, or along an edge from another clock on any rank. Once a clock has all its inputs, it sends its value
//! along its own edges.
//!
//! The graph is built anew for each chunk, and by the end of the chunk all its clocks have their values.

use borsh::{BorshDeserialize, BorshSerialize};
use popmeter_metrics::IdealNetwork;

use crate::exchange::batches::SendBuffers;
use crate::exchange::driven::Outbox;
use crate::messages::{ClockAddress, ClockId, ForwardMessage};
use crate::model::per_network::IdealTimes;

/// An ideal time, as it is held by an operation that may outlast the chunk. See [`ClockGraph::carry_over`].
#[derive(Clone, Copy)]
// With a tag of a whole word, it is copied in whole words, which is faster.
#[repr(u64)]
pub enum ClockRef {
    /// The time is, or will be, the value of this clock of the present chunk.
    InChunk(ClockId),
    /// The time was computed in an earlier chunk.
    Known(IdealTimes),
}

/// The message that carries a value along an edge: an input for the receiver's clock.
pub type ClockInput = (ClockId, IdealTimes);

#[derive(BorshSerialize, BorshDeserialize)]
struct IdealClock {
    missing_inputs: u32,
    /// The index of the edge from this clock that was added last, or [`NO_EDGE`].
    last_edge: u32,
}

/// The edges from one clock form a linked list, so that a clock needs no allocation of its own.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
struct ClockEdge {
    to: ClockAddress,
    /// The index of the previous edge from the same clock, or [`NO_EDGE`].
    previous: u32,
}

const NO_EDGE: u32 = u32::MAX;

/// This rank's ideal clocks in the present chunk, and the edges that start at them.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct ClockGraph {
    rank: u32,
    clocks: Vec<IdealClock>,
    edges: Vec<ClockEdge>,
    /// The clocks that stand for a time from an earlier chunk, each with that time.
    known: Vec<(ClockId, IdealTimes)>,
    /// For each clock, the maximum of its inputs so far. This is empty until the propagation starts.
    pub values: Vec<IdealTimes>,
    /// The sum of `missing_inputs` over all clocks.
    missing_inputs: usize,
    /// The clocks that have all their inputs, and have not yet sent their value on.
    ready: Vec<ClockId>,
}

impl ClockGraph {
    pub fn new(rank: u32) -> Self {
        Self { rank, ..Self::default() }
    }

    /// Adds a clock that awaits `inputs` values from the re-timer, besides one for each edge that is connected to it.
    #[inline]
    pub fn add_clock(&mut self, inputs: u32) -> ClockId {
        self.missing_inputs += inputs as usize;
        self.clocks.push(IdealClock { missing_inputs: inputs, last_edge: NO_EDGE });
        self.clocks.len() as ClockId - 1
    }

    /// Returns a clock of the present chunk that has the time `clock`. A time from an earlier chunk gets a new clock.
    #[inline]
    pub fn clock_in_chunk(&mut self, clock: ClockRef) -> ClockId {
        match clock {
            ClockRef::InChunk(clock) => clock,
            ClockRef::Known(value) => {
                let clock = self.add_clock(0);
                self.known.push((clock, value));
                clock
            }
        }
    }

    /// Returns the clock's value, or `None` while it lacks an input.
    #[inline]
    pub fn value(&self, clock: ClockId) -> Option<IdealTimes> {
        (self.clocks[clock as usize].missing_inputs == 0).then(|| self.values[clock as usize])
    }

    /// Whether all clocks on this rank have their values.
    pub fn is_complete(&self) -> bool {
        self.missing_inputs == 0
    }

    /// Replaces a clock by its value. Whoever holds a [`ClockRef`] beyond the end of a chunk must do that before
    /// `clear`.
    pub fn carry_over(&self, clock: ClockRef) -> ClockRef {
        match clock {
            ClockRef::InChunk(clock) => ClockRef::Known(self.values[clock as usize]),
            ClockRef::Known(_) => clock,
        }
    }

    /// The name by which other ranks know this rank's `clock`.
    pub fn address(&self, clock: ClockId) -> ClockAddress {
        ClockAddress { rank: self.rank, clock }
    }

    /// Does the half of [`Self::connect`] that falls to the rank on which the edge starts.
    #[inline]
    pub fn add_edge(&mut self, from: ClockId, to: ClockAddress) {
        let previous = std::mem::replace(&mut self.clocks[from as usize].last_edge, self.edges.len() as u32);
        self.edges.push(ClockEdge { to, previous });
    }

    /// Does the half of [`Self::connect`] that falls to the rank on which the edge ends.
    #[inline]
    pub fn expect_input(&mut self, clock: ClockId) {
        self.clocks[clock as usize].missing_inputs += 1;
        self.missing_inputs += 1;
    }

    /// Adds an edge between two clocks on any ranks. An end on another rank is set up there in the next round.
    pub fn connect(&mut self, from: ClockAddress, to: ClockAddress, outgoing: &mut SendBuffers) {
        if from.rank == self.rank {
            self.add_edge(from.clock, to);
        } else {
            outgoing.send(from.rank, ForwardMessage::AddEdge { clock: from.clock, to });
        }
        if to.rank == self.rank {
            self.expect_input(to.clock);
        } else {
            outgoing.send(to.rank, ForwardMessage::ExpectInput { clock: to.clock });
        }
    }

    /// Adds a clock on this rank that will get the value of the clock `from`.
    #[inline]
    pub fn import(&mut self, from: ClockAddress, outgoing: &mut SendBuffers) -> ClockRef {
        let clock = self.add_clock(0);
        self.connect(from, self.address(clock), outgoing);
        ClockRef::InChunk(clock)
    }

    /// Marks the clocks that need no input as ready. All edges of the chunk must have been added.
    pub fn start_propagation(&mut self) {
        self.values.resize(self.clocks.len(), IdealTimes::default());
        for &(clock, value) in &self.known {
            self.values[clock as usize] = value;
        }
        for (clock, id) in self.clocks.iter().zip(0..) {
            if clock.missing_inputs == 0 && clock.last_edge != NO_EDGE {
                self.ready.push(id);
            }
        }
    }

    /// Gives a clock one of its inputs.
    #[inline]
    pub fn add_input(&mut self, id: ClockId, input: IdealTimes) {
        let (clock, value) = (&mut self.clocks[id as usize], &mut self.values[id as usize]);
        for network in IdealNetwork::ALL {
            value[network] = value[network].max(input[network]);
        }
        clock.missing_inputs -= 1;
        self.missing_inputs -= 1;
        if clock.missing_inputs == 0 && clock.last_edge != NO_EDGE {
            self.ready.push(id);
        }
    }

    /// Sends the values of all ready clocks along their edges, and those of the clocks that become ready by that.
    #[inline]
    pub fn propagate(&mut self, outgoing: &mut impl Outbox<ClockInput>) {
        while let Some(id) = self.ready.pop() {
            let (value, mut edge) = (self.values[id as usize], self.clocks[id as usize].last_edge);
            while let Some(&ClockEdge { to, previous }) = self.edges.get(edge as usize) {
                if to.rank == self.rank {
                    self.add_input(to.clock, value);
                } else {
                    outgoing.send(to.rank, (to.clock, value));
                }
                edge = previous;
            }
        }
    }

    /// Drops all clocks and edges, at the end of a chunk.
    pub fn clear(&mut self) {
        self.clocks.clear();
        self.edges.clear();
        self.known.clear();
        self.values.clear();
        self.missing_inputs = 0;
    }
}
