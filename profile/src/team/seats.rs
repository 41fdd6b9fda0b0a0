//! The memory that the members of a team share, laid out by cache lines.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use popmeter_primitives::OutOfMemory;

use crate::Recorder;
use crate::account::Slot;
use crate::closing::Turn;
use crate::shared::Sum;

/// Members read each other's arrivals after this many barriers or regions, as cache lines are slow to move one at a time.
pub(crate) const BATCH: usize = 64;

/// What one member tells the others. Times are ticks.
#[repr(C, align(128))]
pub(crate) struct Seat {
    pub slot: Slot,
    /// The master's own.
    pub turns_settled: Sum,
    /// The line that all read ends here, and those that the member writes begin.
    _apart: [u64; 14],
    pub turns_taken: Sum,
    pub turns: [Turn; BATCH],
    /// Two batches, since a member can be one barrier ahead of the slowest reader.
    pub(super) arrivals: [Sum; 2 * BATCH],
    /// For each turn with tasks in its closing barrier. Kept apart, so that other turns fill fewer cache lines.
    pub(super) last_task_ends: [Sum; BATCH],
}

impl Seat {
    /// Up to when the member has counted its own time in the turn of this number.
    #[inline(always)]
    pub fn counted_until(&self, number: usize) -> u64 {
        let turn = &self.turns[number % BATCH];
        if turn.in_tasks.get() == 0 { turn.arrived.get() } else { self.last_task_ends[number % BATCH].get() }
    }

    #[inline(always)]
    pub(super) fn latest_turn(&self) -> usize {
        self.turns_taken.get().wrapping_sub(1) as usize
    }
}

/// The teams that one slot forks at one level of nesting. Each execution reuses it.
#[repr(C, align(128))]
pub struct Team {
    /// For the runtime's adapter. These come first, and share a cache line with what else workers read.
    payload: [Sum; 3],
    pub(super) body: Sum,
    pub(super) barrier: Sum,
    pub(super) recorder: &'static Recorder,
    pub(super) slot: Slot,
    /// How many teams of several threads the master already leads.
    depth: u32,
    /// What the log knows it by.
    pub(super) number: u32,
    /// Part `k` has 2^k seats.
    seats: [OnceLock<Vec<Seat>>; 24],
}

impl Team {
    pub(super) fn new(recorder: &'static Recorder, slot: Slot, depth: u32) -> Self {
        let (payload, body, barrier, seats) = Default::default();
        let number = recorder.team_numbers.fetch_add(1, Ordering::Relaxed);
        Self { payload, body, barrier, recorder, slot, depth, number, seats }
    }

    #[inline(always)]
    pub fn payload(&self, index: usize) -> usize {
        self.payload[index].get() as usize
    }

    #[inline(always)]
    pub fn set_payload(&self, words: [usize; 3]) {
        self.payload.iter().zip(words).for_each(|(place, word)| set_if_changed(place, word as u64));
    }

    #[inline(always)]
    pub(crate) fn seat(&self, index: u32) -> Result<&Seat, OutOfMemory> {
        let part = (index + 1).ilog2();
        let seats = self.seats.get(part as usize).ok_or(OutOfMemory)?.get();
        Ok(&seats.map_or_else(|| self.add_seats(part), Ok)?[(index + 1 - (1 << part)) as usize])
    }

    #[cold]
    fn add_seats(&self, part: u32) -> Result<&Vec<Seat>, OutOfMemory> {
        let mut seats = Vec::new();
        seats.try_reserve_exact(1 << part)?;
        for index in (1 << part) - 1..(2 << part) - 1 {
            let slot = if index == 0 { self.slot } else { self.recorder.slot((self.depth, self.slot, index))? };
            seats.push(Seat {
                turns_settled: Sum::ZERO,
                _apart: [0; 14],
                turns_taken: Sum::ZERO,
                turns: std::array::from_fn(|_| Turn::default()),
                arrivals: [Sum::ZERO; 2 * BATCH],
                last_task_ends: [Sum::ZERO; BATCH],
                slot,
            });
        }
        Ok(self.seats[part as usize].get_or_init(|| seats))
    }
}

/// Leaves the line in the workers' caches when a region runs again.
#[inline(always)]
pub(super) fn set_if_changed(place: &Sum, value: u64) {
    if place.get() != value {
        place.set(value);
    }
}
