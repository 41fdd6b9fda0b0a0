//! Gives each communicator and window an id that is the same on all its members, without sending a message.
//!
//! The replay matches operations by these ids. An id is a hash of the parent's id, of how many children that parent has
//! had before, and of the world rank that leads the new group. Without a common parent, it is a hash of the members,
//! the tag, and how often those have come together before.
//!
//! Within one process, events name a communicator or a window by a small *number*, which one event ties to its id.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};

use popmeter_eventlog::{Collective, CollectivePattern, Event};
use popmeter_primitives::{FastMap, Mutex, OutOfMemory, keeping_errno, on_own_stack, try_on_own_stack};
use popmeter_profile::Thread;
use popmeter_replay::stable_hash;

use crate::adapters::mpi::library::handle::{Handle, SUCCESS};
use crate::adapters::mpi::library::instance::{GroupOf, MpiLibrary};
use crate::adapters::mpi::objects::atomic_words::AtomicWords;
use crate::adapters::mpi::objects::communicators::shape;
use crate::adapters::mpi::objects::freed::{Lifetime, RecentlyFreed};
use crate::adapters::mpi::objects::handle_map::HandleMap;
use crate::adapters::mpi::objects::{comm_numbers, communicators};

/// The cache of translated ranks, and the table of ordinals, are each emptied when they reach this size.
const MAX_REMEMBERED: usize = 1 << 16;

/// Flag: each rank equals that in `MPI_COMM_WORLD`, so none needs translating.
const IN_WORLD_ORDER: u64 = 1;
/// Flag: this process is the only member.
const ALONE: u64 = 1 << 1;
/// Flag: the handle is that of a window.
const WINDOW: u64 = 1 << 2;
/// Flag: the neighbours in the topology are in the event log.
const NEIGHBOURS_LOGGED: u64 = 1 << 3;
/// The bits from here up hold the side of an inter-communicator, which is 1 or 2. They are 0 for anything else.
const SIDE_SHIFT: u32 = 4;

#[derive(Default)]
struct CommRecord {
    /// The number in the event log.
    number: AtomicU32,
    flags: AtomicWords<1>,
    id: AtomicWords<1>,
    /// How many communicators and windows have been made from this one.
    children: AtomicWords<1>,
    lifetime: Lifetime,
}

static RECORDS: HandleMap<CommRecord> = HandleMap::new();
static FREED: RecentlyFreed<CommRecord> = RecentlyFreed::new();

/// A communicator or a window that has an id.
#[derive(Clone, Copy)]
pub struct KnownComm {
    handle: Handle,
    flags: u64,
    record: &'static CommRecord,
}

/// Returns `None` for a communicator or a window that was not seen to be made, or that has members in another
/// `MPI_COMM_WORLD`.
#[inline(always)]
pub fn find(handle: Handle) -> Option<KnownComm> {
    RECORDS.get(handle).map(|record| KnownComm { handle, flags: record.flags.get()[0], record })
}

/// Runs `free`, which frees `handle`. The object is forgotten only after that has succeeded, since the delete callbacks
/// of its attributes may still use it.
pub fn free(mpi: &MpiLibrary, handle: Handle, free: impl FnOnce() -> c_int) -> c_int {
    let (token, Some(record)) = (RECORDS.token(handle), RECORDS.get(handle)) else { return free() };
    let (mut result, number) = (SUCCESS, record.number.load(Ordering::Relaxed));
    record.lifetime.end(|| {
        result = free();
        result == SUCCESS
    });
    FREED.retire(mpi, &RECORDS, token.filter(|_| result == SUCCESS));
    if result == SUCCESS {
        comm_numbers::release(handle, number);
    }
    result
}

/// Drops what is known of an earlier object that had this new handle. The call that frees that one may not have
/// returned yet on another thread.
pub fn forget_predecessor(made: Handle) {
    RECORDS.clear(made);
    communicators::forget_shape(made);
}

/// Returns how often this function has been called with `key` before.
pub fn ordinal(key: u64) -> Result<u64, OutOfMemory> {
    static SEEN: Mutex<Option<FastMap<u64, u64>>> = Mutex::new(None);
    let mut seen = SEEN.lock();
    let seen = seen.get_or_insert_default();
    // Ranks may count differently after the table is emptied. The replay then finds operations that do not match, and
    // leaves them out.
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

    /// Translates a peer's rank to that in `MPI_COMM_WORLD`, or `None` if it has none or another thread has freed the
    /// object. Ranks are translated as they are used, since translating a whole group takes quadratic time in Open MPI.
    #[inline(always)]
    pub fn peer(self, thread: &mut Thread, mpi: &MpiLibrary, rank: u32) -> Option<u32> {
        if self.flags & IN_WORLD_ORDER != 0 { Some(rank) } else { self.translate(thread, mpi, rank) }
    }

    #[inline(never)]
    fn translate(self, thread: &mut Thread, mpi: &MpiLibrary, rank: u32) -> Option<u32> {
        let known = &mut thread.mpi.world_ranks;
        known.get(&(self.id(), rank)).copied().unwrap_or_else(|| {
            on_own_stack(|| {
                let group = match self.flags {
                    flags if flags & WINDOW != 0 => GroupOf::Window,
                    flags if flags >> SIDE_SHIFT != 0 => GroupOf::RemoteSide,
                    _ => GroupOf::Comm,
                };
                let peer = self.record.lifetime.while_it_lasts(|| world_rank(mpi, group, self.handle, rank))?;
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

    /// Logs the neighbours in the communicator's topology, which it must have, unless that has been done. Returns
    /// `false` if they are not known, because another thread has freed the communicator.
    #[cold]
    pub fn introduce_neighbours(self, thread: &mut Thread, mpi: &MpiLibrary) -> Result<bool, OutOfMemory> {
        if self.flags & NEIGHBOURS_LOGGED == 0 {
            if !try_on_own_stack(|| self.log_neighbours(thread, mpi, self.number()))? {
                return Ok(false);
            }
            self.record.flags.set([self.flags | NEIGHBOURS_LOGGED]);
        }
        Ok(true)
    }

    /// Returns whether all neighbours have been logged.
    fn log_neighbours(self, thread: &mut Thread, mpi: &MpiLibrary, comm_number: u32) -> Result<bool, OutOfMemory> {
        let ask = || keeping_errno(|| communicators::neighbours(mpi, self.handle));
        let Some(neighbours) = self.record.lifetime.while_it_lasts(ask) else { return Ok(false) };
        for (rank, is_source) in neighbours? {
            let Some(peer) = self.peer(thread, mpi, rank) else { return Ok(false) };
            thread.log(Event::Neighbour { comm: comm_number, peer, is_source });
        }
        Ok(true)
    }

    /// Counts one more child of this communicator, and returns the hash that its id is based on.
    fn next_child(self) -> u64 {
        let [children] = self.record.children.get();
        self.record.children.set([children + 1]);
        stable_hash([self.id(), children])
    }
}

/// Translates `rank`, in a group of `handle`, to the rank in `MPI_COMM_WORLD`.
fn world_rank(mpi: &MpiLibrary, group_of: GroupOf, handle: Handle, rank: u32) -> Option<u32> {
    let mut ranks = [rank as c_int];
    mpi.with_group_from(group_of, handle, |group| {
        // Another thread may have freed the object and got its handle for a smaller one. A rank outside that would be
        // an error, and end the program.
        // SAFETY: the function takes a group and gives an `int`.
        let size = unsafe { mpi.ask(mpi.functions.group_size, group) };
        (0..size).contains(&ranks[0]).then(|| mpi.translate(group, &mut ranks))?
    })??;
    ranks[0].try_into().ok()
}

/// Enters `handle` with its id, and logs that. `like` is a communicator with the same members in the same order, which
/// is asked for the rank and the size.
fn define(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    handle: Handle,
    like: Handle,
    id: u64,
    mut flags: u64,
) -> Result<(), OutOfMemory> {
    let shape = shape(mpi, like)?;
    let size = (shape.size + if shape.is_inter { shape.peers } else { 0 }) as u32;
    flags |= if size == 1 { ALONE } else { 0 };
    let number = comm_numbers::take(handle)?;
    RECORDS.insert(handle, |record| {
        record.number.store(number, Ordering::Relaxed);
        record.id.set([id]);
        record.children.set([0]);
        record.lifetime.begin();
        record.flags.set([flags & !NEIGHBOURS_LOGGED]);
    })?;
    thread.log(Event::Communicator {
        comm: number,
        id,
        rank: shape.rank as u32,
        size,
        side: (flags >> SIDE_SHIFT) as u8,
    });
    Ok(())
}

/// Gives `MPI_COMM_WORLD` and `MPI_COMM_SELF` their ids.
pub fn define_predefined(thread: &mut Thread, mpi: &MpiLibrary) -> Result<(), OutOfMemory> {
    define(thread, mpi, mpi.comm_world, mpi.comm_world, stable_hash([0]), IN_WORLD_ORDER)?;
    define(thread, mpi, mpi.comm_self, mpi.comm_self, stable_hash([1, shape(mpi, mpi.comm_world)?.rank as u64]), 0)
}

/// Logs that the members of `comm` have made a communicator together, which is a collective operation.
fn log_creation(thread: &mut Thread, comm: Handle) {
    if thread.is_logging() {
        match find(comm) {
            Some(known_comm) if known_comm.is_alone() => {}
            Some(known_comm) => {
                let what = Collective::without_data(CollectivePattern::NewCommunicator);
                thread.log(Event::Collective { request: None, comm: known_comm.number(), what });
            }
            None => thread.log_rare(Event::Foreign),
        }
    }
}

/// Gives an id to `made`, which has the members of `parent` in the same order. It is a window if `pattern` is
/// `NewWindow`, and otherwise a duplicate. The caller logs the collective operation.
pub fn note_copy(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    parent: Handle,
    made: Handle,
    pattern: CollectivePattern,
) -> Result<(), OutOfMemory> {
    if let Some(known_comm) = find(parent) {
        let window = if pattern == CollectivePattern::NewWindow { WINDOW } else { 0 };
        define(thread, mpi, made, parent, known_comm.next_child(), known_comm.flags | window)?;
    }
    Ok(())
}

/// Gives a persistent collective operation an id as if it were a communicator of its own, and returns its number. Such
/// operations match in the order in which they were made, whenever they are started. `None` if another thread has
/// freed `comm`, and too little is known of it.
pub fn for_persistent(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    comm: Handle,
    request: Handle,
    pattern: CollectivePattern,
) -> Result<Option<u32>, OutOfMemory> {
    let Some(parent) = find(comm) else { return Ok(None) };
    define(thread, mpi, request, comm, parent.next_child(), parent.flags)?;
    let number = find(request).expect("it has just been defined").number();
    RECORDS.clear(request);
    let is_complete = pattern != CollectivePattern::Neighbours || parent.log_neighbours(thread, mpi, number)?;
    Ok(is_complete.then_some(number))
}

/// Takes values that stand for the local group and, in an inter-communicator, for the remote one. Returns a hash on
/// which both groups agree, and the local group's side as flags.
fn symmetric_hash(own: u64, remote: Option<u64>) -> (u64, u64) {
    remote.map_or((own, 0), |remote| {
        (stable_hash([own.min(remote), own.max(remote)]), (1 + u64::from(own > remote)) << SIDE_SHIFT)
    })
}

/// Notes a call that all members of `parent` have made, such as `MPI_Comm_split`. This process has got `made`, which
/// may be `MPI_COMM_NULL`, and others may have got other communicators.
pub fn note_derived(thread: &mut Thread, mpi: &MpiLibrary, parent: Handle, made: Handle) -> Result<(), OutOfMemory> {
    communicators::learn(mpi, made, made)?;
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
    define(thread, mpi, made, made, stable_hash([child_id, leaders]), side)
}

/// Gives an id to a communicator that has no common parent, from its members and `tag`. One with a member outside
/// `MPI_COMM_WORLD` gets none.
pub fn note_created_by_members(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    tag: u64,
    made: Handle,
) -> Result<(), OutOfMemory> {
    communicators::learn(mpi, made, made)?;
    if made == mpi.comm_null || !thread.is_logging() {
        return Ok(());
    }
    let members = |group_of| {
        let ranks = mpi.with_group_from(group_of, made, |group| mpi.members(group))??;
        ranks.iter().all(|&rank| rank >= 0).then(|| stable_hash(ranks.into_iter().map(|rank| rank as u64)))
    };
    let remote = shape(mpi, made)?.is_inter.then(|| members(GroupOf::RemoteSide));
    let Some(own) = members(GroupOf::Comm).filter(|_| remote != Some(None)) else { return Ok(()) };
    let (members, side) = symmetric_hash(own, remote.flatten());
    let key = stable_hash([members, tag]);
    define(thread, mpi, made, made, stable_hash([key, ordinal(key)?]), side)?;
    log_creation(thread, made);
    Ok(())
}
