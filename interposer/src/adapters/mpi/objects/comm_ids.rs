//! Gives each communicator and window an id that is the same on all its members, without sending anything.
//!
//! The id is a hash of the parent's id, of how many others that parent has had, and of who leads the new one. Without
//! a common parent it is one of the members, the tag, and how often those have come together before.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use popmeter_eventlog::{Collective, Event, Pattern};
use popmeter_primitives::{FastMap, OutOfMemory, keeping_errno};
use popmeter_profile::Thread;
use popmeter_replay::mix;

use crate::adapters::mpi::library::handle::{Handle, SUCCESS};
use crate::adapters::mpi::library::instance::{GroupOf, MpiLibrary};
use crate::adapters::mpi::objects::atomic_words::AtomicWords;
use crate::adapters::mpi::objects::communicators;
use crate::adapters::mpi::objects::communicators::shape;
use crate::adapters::mpi::objects::handle_map::HandleMap;

/// Translated ranks, and ordinals, are forgotten when there are this many.
const MAX_REMEMBERED: usize = 1 << 16;

const IN_WORLD_ORDER: u64 = 1;
const ALONE: u64 = 1 << 1;
const WINDOW: u64 = 1 << 2;
const NEIGHBOURS_LOGGED: u64 = 1 << 3;
/// Above the flags is the side of an inter-communicator.
const SIDE_SHIFT: u32 = 4;

#[derive(Default)]
struct CommRecord {
    /// It passes only to a later circle with the same handle: until MPI gives that out again, a request may use it.
    number: AtomicU32,
    flags: AtomicWords<1>,
    id: AtomicWords<1>,
    children: AtomicWords<1>,
}

static RECORDS: HandleMap<CommRecord> = HandleMap::new();

#[derive(Clone, Copy)]
pub struct KnownComm {
    handle: Handle,
    flags: u64,
    record: &'static CommRecord,
}

/// `None` if it was not seen to be made, or reaches into another world.
#[inline(always)]
pub fn find(handle: Handle) -> Option<KnownComm> {
    RECORDS.get(handle).map(|record| KnownComm { handle, flags: record.flags.get()[0], record })
}

/// Forgets it only after `free` has succeeded: the callbacks of its attributes may still use it.
pub fn free(handle: Handle, free: impl FnOnce() -> c_int) -> c_int {
    let token = RECORDS.token(handle);
    let result = free();
    RECORDS.remove(token.filter(|_| result == SUCCESS));
    result
}

/// Drops what is known of an earlier object with this new handle, whose free may not have returned yet.
fn forget_predecessor(made: Handle) {
    RECORDS.clear(made);
    communicators::forget_shape(made);
}

/// How often `key` has come before.
pub fn ordinal(key: u64) -> Result<u64, OutOfMemory> {
    static SEEN: Mutex<Option<FastMap<u64, u64>>> = Mutex::new(None);
    let mut seen = SEEN.lock();
    let seen = seen.get_or_insert_default();
    // If ranks then count differently, the replay finds that and leaves the operations out.
    if seen.len() >= MAX_REMEMBERED {
        seen.clear();
    }
    seen.try_reserve(1)?;
    Ok(*seen.entry(key).and_modify(|times| *times += 1).or_default())
}

impl KnownComm {
    #[inline(always)]
    pub fn number(self) -> u32 {
        self.record.number.load(Ordering::Relaxed)
    }

    pub fn id(self) -> u64 {
        self.record.id.get()[0]
    }

    #[inline(always)]
    pub fn is_alone(self) -> bool {
        self.flags & ALONE != 0
    }

    /// The peer's rank in the world. Ranks are translated as they are used: all at once takes quadratic time in Open MPI.
    #[inline(always)]
    pub fn peer(self, thread: &mut Thread, mpi: &MpiLibrary, rank: u32) -> Option<u32> {
        if self.flags & IN_WORLD_ORDER != 0 { Some(rank) } else { self.translate(thread, mpi, rank) }
    }

    #[inline(never)]
    fn translate(self, thread: &mut Thread, mpi: &MpiLibrary, rank: u32) -> Option<u32> {
        let known = &mut thread.mpi.world_ranks;
        known.get(&(self.id(), rank)).copied().unwrap_or_else(|| {
            keeping_errno(|| {
                let group = match self.flags {
                    flags if flags & WINDOW != 0 => GroupOf::Window,
                    flags if flags >> SIDE_SHIFT != 0 => GroupOf::RemoteSide,
                    _ => GroupOf::Comm,
                };
                let peer = world_rank(mpi, group, self.handle, rank);
                if known.len() >= MAX_REMEMBERED {
                    known.clear();
                }
                if known.try_reserve(1).is_ok() {
                    known.insert((self.id(), rank), peer);
                }
                peer
            })
        })
    }

    /// Logs who the neighbours are, the first time. The circle must have a topology.
    #[cold]
    pub fn introduce_neighbours(self, thread: &mut Thread, mpi: &MpiLibrary) -> Result<(), OutOfMemory> {
        if self.flags & NEIGHBOURS_LOGGED == 0 {
            self.record.flags.set([self.flags | NEIGHBOURS_LOGGED]);
            self.log_neighbours(thread, mpi, self.number())?;
        }
        Ok(())
    }

    fn log_neighbours(self, thread: &mut Thread, mpi: &MpiLibrary, comm_number: u32) -> Result<(), OutOfMemory> {
        for (rank, is_source) in keeping_errno(|| communicators::neighbours(mpi, self.handle))? {
            if let Some(peer) = self.peer(thread, mpi, rank) {
                thread.log(Event::Neighbour { circle: comm_number, peer, is_source });
            }
        }
        Ok(())
    }

    /// The id of the next circle that is made from this one.
    fn next_child(self) -> u64 {
        let [children] = self.record.children.get();
        self.record.children.set([children + 1]);
        mix([self.id(), children])
    }
}

/// `group_of` is the function that gives the group of `handle`.
fn world_rank(mpi: &MpiLibrary, group_of: GroupOf, handle: Handle, rank: u32) -> Option<u32> {
    let mut ranks = [rank as c_int];
    mpi.with_group_from(group_of, handle, |group| mpi.translate(group, &mut ranks))??;
    ranks[0].try_into().ok()
}

/// `like` is a communicator with the same members in the same order.
fn define(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    handle: Handle,
    like: Handle,
    id: u64,
    mut flags: u64,
) -> Result<(), OutOfMemory> {
    static NUMBERS: AtomicU32 = AtomicU32::new(0);
    let shape = shape(mpi, like)?;
    let size = (shape.size + if shape.is_inter { shape.peers } else { 0 }) as u32;
    flags |= if size == 1 { ALONE } else { 0 };
    let record = RECORDS.insert(handle, |record, had_same_handle| {
        if !had_same_handle {
            record.number.store(NUMBERS.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
        }
        record.id.set([id]);
        record.children.set([0]);
        record.flags.set([flags & !NEIGHBOURS_LOGGED]);
    })?;
    thread.log(Event::Circle {
        circle: record.number.load(Ordering::Relaxed),
        id,
        rank: shape.rank as u32,
        size,
        side: (flags >> SIDE_SHIFT) as u8,
    });
    Ok(())
}

/// Logs the communicators that are there from the start.
pub fn define_predefined(thread: &mut Thread, mpi: &MpiLibrary) -> Result<(), OutOfMemory> {
    define(thread, mpi, mpi.comm_world, mpi.comm_world, mix([0]), IN_WORLD_ORDER)?;
    define(thread, mpi, mpi.comm_self, mpi.comm_self, mix([1, shape(mpi, mpi.comm_world)?.rank as u64]), 0)
}

/// Logs that the members of `comm` have made a communicator together, which is a collective operation.
fn log_creation(thread: &mut Thread, comm: Handle) {
    if thread.is_logging() {
        match find(comm) {
            Some(known_comm) if known_comm.is_alone() => {}
            Some(known_comm) => {
                let what = Collective::without_data(Pattern::NewCommunicator);
                thread.log(Event::Collective { request: None, circle: known_comm.number(), what });
            }
            None => thread.log_rare(Event::Foreign),
        }
    }
}

/// `made` has the members of `parent` in the same order: it is a duplicate, or a window.
pub fn note_copy(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    parent: Handle,
    made: Handle,
    pattern: Pattern,
) -> Result<(), OutOfMemory> {
    forget_predecessor(made);
    if let Some(known_comm) = find(parent) {
        let window = if pattern == Pattern::NewWindow { WINDOW } else { 0 };
        define(thread, mpi, made, parent, known_comm.next_child(), known_comm.flags | window)?;
    }
    Ok(())
}

/// Persistent collective operations match in the order in which they were made, whenever they are started. So each is
/// a circle of its own, whose number this returns. `comm` must be known.
pub fn for_persistent(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    comm: Handle,
    request: Handle,
    pattern: Pattern,
) -> Result<u32, OutOfMemory> {
    let parent = find(comm).expect("it has just been found");
    define(thread, mpi, request, comm, parent.next_child(), parent.flags)?;
    let number = find(request).expect("it has just been defined").number();
    RECORDS.clear(request);
    if pattern == Pattern::Neighbours {
        parent.log_neighbours(thread, mpi, number)?;
    }
    Ok(number)
}

/// From values that stand for its own group and for the remote one: a hash that both agree on, and the side.
fn symmetric_hash(own: u64, remote: Option<u64>) -> (u64, u64) {
    remote.map_or((own, 0), |remote| {
        (mix([own.min(remote), own.max(remote)]), (1 + u64::from(own > remote)) << SIDE_SHIFT)
    })
}

/// All members of `parent` have made `made`, or other communicators beside it, or none.
pub fn note_derived(thread: &mut Thread, mpi: &MpiLibrary, parent: Handle, made: Handle) -> Result<(), OutOfMemory> {
    forget_predecessor(made);
    let Some(child_id) = find(parent).map(KnownComm::next_child) else {
        return note_created_by_members(thread, mpi, 0, made);
    };
    log_creation(thread, parent);
    if made == mpi.comm_null {
        return Ok(());
    }
    let leader = |group_of| world_rank(mpi, group_of, made, 0).map_or(0, u64::from);
    let remote = shape(mpi, made)?.is_inter.then(|| leader(GroupOf::RemoteSide));
    let (leaders, side) = symmetric_hash(leader(GroupOf::Comm), remote);
    define(thread, mpi, made, made, mix([child_id, leaders]), side)
}

pub fn note_created_by_members(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    tag: u64,
    made: Handle,
) -> Result<(), OutOfMemory> {
    forget_predecessor(made);
    if made == mpi.comm_null || !thread.is_logging() {
        return Ok(());
    }
    let members = |group_of| {
        let ranks = mpi.with_group_from(group_of, made, |group| mpi.members(group))??;
        ranks.iter().all(|&rank| rank >= 0).then(|| mix(ranks.into_iter().map(|rank| rank as u64)))
    };
    let remote = shape(mpi, made)?.is_inter.then(|| members(GroupOf::RemoteSide));
    let Some(own) = members(GroupOf::Comm).filter(|_| remote != Some(None)) else { return Ok(()) };
    let (members, side) = symmetric_hash(own, remote.flatten());
    let key = mix([members, tag]);
    define(thread, mpi, made, made, mix([key, ordinal(key)?]), side)?;
    log_creation(thread, made);
    Ok(())
}
