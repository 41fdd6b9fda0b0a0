//! The memory that the members of a team share, laid out by cache lines.

use std::sync::OnceLock;

use popmeter_primitives::{OutOfMemory, StableMap};

use crate::location::{LocationId, TeamPosition};
use crate::recorder::process::Recorder;
use crate::single_writer::RelaxedU64;

/// Members read each other's arrivals after this many barriers or regions, as cache lines are slow to move one at a time.
pub(crate) const BATCH: usize = 64;

/// One member's part in one instance of a parallel region. All are clock ticks.
#[derive(Default)]
#[repr(align(32))]
pub(crate) struct MemberTimes {
    /// When the member started on the region's body.
    pub started: RelaxedU64,
    /// When it arrived at the closing barrier.
    pub arrived: RelaxedU64,
    /// How long it ran tasks in the closing barrier.
    pub in_tasks: RelaxedU64,
    /// How long it computed in the region, tasks included.
    pub computed: RelaxedU64,
}

impl MemberTimes {
    /// The tick from which waiting in the closing barrier counts: the arrival, put off by the time in tasks there.
    pub fn ready(&self) -> u64 {
        self.arrived.get() + self.in_tasks.get()
    }
}

/// What one member tells the others. Times are ticks.
#[repr(C, align(128))]
pub(crate) struct MemberRecord {
    pub location: LocationId,
    /// The master's own.
    pub instances_counted: RelaxedU64,
    /// The line that all read ends here, and those that the member writes begin.
    _padding: [u64; 14],
    pub instances_done: RelaxedU64,
    pub instances: [MemberTimes; BATCH],
    /// Two batches, since a member can be one barrier ahead of the slowest reader.
    pub(super) arrivals: [RelaxedU64; 2 * BATCH],
    /// For each turn with tasks in its closing barrier. Kept apart, so that other turns fill fewer cache lines.
    pub(super) last_task_ends: [RelaxedU64; BATCH],
}

impl MemberRecord {
    /// Up to when the member has counted its own time in the turn of this number.
    #[inline(always)]
    pub fn counted_until(&self, number: usize) -> u64 {
        let times = &self.instances[number % BATCH];
        if times.in_tasks.get() == 0 { times.arrived.get() } else { self.last_task_ends[number % BATCH].get() }
    }

    #[inline(always)]
    pub(super) fn latest_instance(&self) -> usize {
        self.instances_done.get().wrapping_sub(1) as usize
    }
}

/// The teams that one slot forks at one level of nesting. Each execution reuses it.
#[repr(C, align(128))]
pub struct OmpTeam {
    /// For the runtime's adapter. These come first, and share a cache line with what else workers read.
    payload: [RelaxedU64; 3],
    pub(super) body: RelaxedU64,
    pub(super) barrier: RelaxedU64,
    pub(super) recorder: &'static Recorder,
    pub(super) location: LocationId,
    /// How many teams of several threads the master already leads.
    depth: u32,
    /// What the log knows it by.
    pub(super) number: u32,
    /// Part `k` has 2^k seats.
    members: [OnceLock<Vec<MemberRecord>>; 24],
}

impl OmpTeam {
    fn new(recorder: &'static Recorder, location: LocationId, depth: u32) -> Self {
        Self {
            payload: Default::default(),
            body: RelaxedU64::ZERO,
            barrier: RelaxedU64::ZERO,
            recorder,
            location,
            depth,
            number: recorder.new_team_number(),
            members: Default::default(),
        }
    }

    /// The team that `slot` forks when it leads `depth` teams of several threads, and is in `level` teams in all.
    pub(super) fn find(
        recorder: &'static Recorder,
        location: LocationId,
        depth: u32,
        level: usize,
    ) -> Result<&'static Self, OutOfMemory> {
        static TEAMS: StableMap<OmpTeam, 4> = StableMap::new();
        // Recorders are never freed, so the address tells one from those before it.
        let key = [std::ptr::from_ref(recorder) as usize, location as usize, depth as usize, level];
        TEAMS.get_or_insert_with(key, || Self::new(recorder, location, depth))
    }

    #[inline(always)]
    pub fn payload(&self, index: usize) -> usize {
        self.payload[index].get() as usize
    }

    #[inline(always)]
    pub fn set_payload(&self, words: [usize; 3]) {
        for (place, word) in self.payload.iter().zip(words) {
            set_if_changed(place, word as u64);
        }
    }

    #[inline(always)]
    pub(crate) fn member(&self, index: u32) -> Result<&MemberRecord, OutOfMemory> {
        let part = (index + 1).ilog2();
        let members = self.members.get(part as usize).ok_or(OutOfMemory)?.get();
        Ok(&members.map_or_else(|| self.add_members(part), Ok)?[(index + 1 - (1 << part)) as usize])
    }

    #[cold]
    fn add_members(&self, part: u32) -> Result<&Vec<MemberRecord>, OutOfMemory> {
        let mut members = Vec::new();
        members.try_reserve_exact(1 << part)?;
        for index in (1 << part) - 1..(2 << part) - 1 {
            let location = if index == 0 {
                self.location
            } else {
                self.recorder.worker_location(TeamPosition {
                    depth: self.depth,
                    master: self.location,
                    thread_number: index,
                })?
            };
            members.push(MemberRecord {
                instances_counted: RelaxedU64::ZERO,
                _padding: [0; 14],
                instances_done: RelaxedU64::ZERO,
                instances: std::array::from_fn(|_| MemberTimes::default()),
                arrivals: [RelaxedU64::ZERO; 2 * BATCH],
                last_task_ends: [RelaxedU64::ZERO; BATCH],
                location,
            });
        }
        Ok(self.members[part as usize].get_or_init(|| members))
    }
}

/// Leaves the line in the workers' caches when a region runs again.
#[inline(always)]
pub(super) fn set_if_changed(place: &RelaxedU64, value: u64) {
    if place.get() != value {
        place.set(value);
    }
}
