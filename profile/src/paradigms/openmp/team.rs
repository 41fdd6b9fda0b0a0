//! The memory that the members of a team share, laid out by cache lines.

use std::sync::OnceLock;

use popmeter_primitives::{Mutex, OutOfMemory, StableMap, try_on_own_stack};

use crate::location::{LocationId, TeamPosition};
use crate::recorder::process::Recorder;
use crate::single_writer::RelaxedU64;

/// Members read each other's times only after this many barriers or regions, since cache lines are slow to move between
/// cores one at a time.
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

/// The times that one thread number of a team leaves for the other members to read. All times are ticks.
#[repr(C, align(128))]
pub(crate) struct MemberRecord {
    pub location: LocationId,
    /// The number of this member's region instances that the master has counted. Only the master writes this.
    pub instances_counted: RelaxedU64,
    /// Fills the first 128 bytes, which all members read, so that the fields which this member writes are in other
    /// cache lines.
    _padding: [u64; 14],
    /// The number of region instances in which this member has arrived at the closing barrier.
    pub instances_done: RelaxedU64,
    /// A ring of the times of the latest instances.
    pub instances: [MemberTimes; BATCH],
    /// A ring of the arrivals at barriers inside the region. It holds two batches, since a member can be one barrier
    /// ahead of the slowest reader.
    pub(super) arrivals: [RelaxedU64; 2 * BATCH],
    /// For each instance with tasks in its closing barrier, the end of the last of them. This is kept apart from
    /// `instances`, so that instances without such tasks fill fewer cache lines.
    pub(super) last_task_ends: [RelaxedU64; BATCH],
}

impl MemberRecord {
    /// The tick up to which the member has counted its own time in its instance with this ordinal number.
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

/// The team that one location forks at one level of nesting. Every parallel region that it forks there reuses this.
#[repr(C, align(128))]
pub struct OmpTeam {
    /// Words that the runtime's adapter passes from the master to the members. They come first, since libgomp may read
    /// the first through the team's address, and they share a cache line with the other fields that workers read.
    payload: [RelaxedU64; 3],
    /// The node of the present region's body in the call tree.
    pub(super) body: RelaxedU64,
    /// The node of its closing barrier.
    pub(super) barrier: RelaxedU64,
    pub(super) recorder: &'static Recorder,
    /// The master's location.
    pub(super) location: LocationId,
    /// How many teams of several threads the master already leads.
    depth: u32,
    /// The team's number in the event log.
    pub(super) number: u32,
    /// The records of the thread numbers, in parts that never move. Part `k` has 2^k records, and is made at its first
    /// use.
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

    /// Returns the team that `location` forks while it leads `depth` teams of several threads, and is in `level` teams
    /// in all.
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

    /// Returns the record of the thread number `index`.
    #[inline(always)]
    pub(crate) fn member(&self, index: u32) -> Result<&MemberRecord, OutOfMemory> {
        let part = (index + 1).ilog2();
        let members = self.members.get(part as usize).ok_or(OutOfMemory)?.get();
        Ok(&members.map_or_else(|| self.add_members_on_own_stack(part), Ok)?[(index + 1 - (1 << part)) as usize])
    }

    #[cold]
    #[inline(never)]
    fn add_members_on_own_stack(&self, part: u32) -> Result<&Vec<MemberRecord>, OutOfMemory> {
        try_on_own_stack(|| self.add_members(part))
    }

    fn add_members(&self, part: u32) -> Result<&Vec<MemberRecord>, OutOfMemory> {
        // The members of a new team all get here at once, and would each make a copy.
        static ADDING: Mutex<()> = Mutex::new(());
        let _turn = ADDING.lock();
        if let Some(members) = self.members[part as usize].get() {
            return Ok(members);
        }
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

/// Skips a store of the same value, which leaves the cache line in the workers' caches when a region runs again.
#[inline(always)]
pub(super) fn set_if_changed(place: &RelaxedU64, value: u64) {
    if place.get() != value {
        place.set(value);
    }
}
