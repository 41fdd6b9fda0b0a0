//! One-sided communication (MPI 5.0, chapter 12). Operations and bytes count at the origin.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use popmeter_eventlog::{Collective, CollectivePattern, Event, Rma};
use popmeter_metrics::Count;
use popmeter_primitives::OutOfMemory;
use popmeter_profile::NodeMetrics;

use crate::adapters::mpi::calls::communicators;
use crate::adapters::mpi::library::arguments::{Handles, Ints};
use crate::adapters::mpi::library::datatypes::Data;
use crate::adapters::mpi::library::handle::{Handle, SUCCESS};
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::library::watch::{Watch, Watches};
use crate::adapters::mpi::objects::atomic_words::AtomicWords;
use crate::adapters::mpi::objects::comm_ids;
use crate::adapters::mpi::objects::communicators::shape;
use crate::adapters::mpi::objects::freed::RecentlyFreed;
use crate::adapters::mpi::objects::handle_map::HandleMap;
use crate::adapters::mpi::traffic::counts::{AtStart, Traffic};
use crate::adapters::mpi::traffic::partners::Partners;
use crate::adapters::mpi::wrapper::{CallContext, forward};

/// What is needed to count the pairs of processes that synchronise on a window.
#[derive(Default)]
struct WindowState {
    /// The size of the window's group.
    size: AtomicWords<1>,
    /// The number of partners in the epoch that the last fence has opened, or 0 if it has opened none.
    fenced: AtomicWords<1>,
    /// For each [`EpochSide`], the size of the group that `MPI_Win_start` or `MPI_Win_post` was last given.
    sides: [AtomicWords<1>; 2],
}

static WINDOWS: HandleMap<WindowState> = HandleMap::new();
static FREED_WINDOWS: RecentlyFreed<WindowState> = RecentlyFreed::new();

/// The ranks in the world of a group's members, or `None` if there was no memory for them.
type GroupMembers = Option<Vec<c_int>>;

/// The groups of the calls that are opening an epoch.
static GROUPS: Watches<GroupMembers> = Watches::new();

/// This process's part in an epoch of general active target synchronisation.
#[derive(Clone, Copy)]
pub enum EpochSide {
    /// An access epoch, from `MPI_Win_start` to `MPI_Win_complete`.
    Origin,
    /// An exposure epoch, from `MPI_Win_post` to `MPI_Win_wait`.
    Target,
}

/// Returns the state of a window. One that was not seen to be made gets the size 0.
fn window(win: Handle) -> Result<&'static WindowState, OutOfMemory> {
    WINDOWS.get(win).map_or_else(|| add(win, 0), Ok)
}

fn add(win: Handle, size: usize) -> Result<&'static WindowState, OutOfMemory> {
    WINDOWS.insert(win, |window| {
        window.size.set([size as u64]);
        for partners in window.sides.iter().chain([&window.fenced]) {
            partners.set([0]);
        }
    })
}

pub fn create(cx: CallContext, comm: Handle, made: Handles) -> c_int {
    communicators::create(cx, made, &|thread, _, made| {
        add(made, shape(cx.mpi, comm)?.size)?;
        comm_ids::note_copy(thread, cx.mpi, comm, made, CollectivePattern::NewWindow)?;
        Traffic::without_data(comm, CollectivePattern::NewWindow).partners.log(thread, cx.mpi, None)
    })
}

pub fn free(cx: CallContext, win: Handles) -> c_int {
    let Some(win) = win.input() else { return cx.timed() };
    let token = WINDOWS.token(win);
    let number = comm_ids::find(win).map(|known_comm| known_comm.number());
    let result = comm_ids::free(cx.mpi, win, || {
        cx.counts(|thread, _| {
            let what = Collective::without_data(CollectivePattern::FreeWindow);
            thread.log(number.map_or(Event::Foreign, |number| Event::Collective { request: None, comm: number, what }));
            Ok(())
        })
    });
    FREED_WINDOWS.retire(cx.mpi, &WINDOWS, token.filter(|_| result == SUCCESS));
    result
}

/// Counts one call of active target synchronisation, which closes an epoch with so many partners.
fn count_synchronisation(metrics: &NodeMetrics, [partners]: [u64; 1]) {
    metrics.add(Count::RmaActiveSyncs, 1);
    metrics.add(Count::RmaPairSyncs, partners);
}

pub fn fence(cx: CallContext, assertions: i64, win: Handle) -> c_int {
    cx.counts(|thread, metrics| {
        let window = window(win)?;
        let unless = |mode: c_int, partners| if assertions as c_int & mode == 0 { partners } else { [0] };
        let partners = unless(cx.mpi.abi.mode_noprecede, window.fenced.get());
        count_synchronisation(metrics, partners);
        window.fenced.set(unless(cx.mpi.abi.mode_nosucceed, window.size.get()));
        let what = Collective { receives: partners != [0], ..Collective::without_data(CollectivePattern::Fence) };
        let fence =
            |known_comm: comm_ids::KnownComm| Event::Collective { request: None, comm: known_comm.number(), what };
        thread.log(comm_ids::find(win).map_or(Event::Foreign, fence));
        Ok(())
    })
}

/// To be called before a group is freed.
pub fn before_group_free(mpi: &MpiLibrary, group: Handle) {
    GROUPS.before_free(group, |group| mpi.members(group));
}

/// A watch that ends when the call returns.
struct WatchedGroup(&'static Watch<GroupMembers>);

impl Drop for WatchedGroup {
    fn drop(&mut self) {
        self.0.end();
    }
}

/// `MPI_Win_start` and `MPI_Win_post`.
pub fn open_epoch(cx: CallContext, side: EpochSide, group: Handle, win: Handle) -> c_int {
    let watched = cx.mpi.concurrent.load(Ordering::Relaxed).then(|| GROUPS.begin(group)).flatten().map(WatchedGroup);
    cx.counts(|thread, metrics| {
        count_synchronisation(metrics, [0]);
        let known_comm = comm_ids::find(win).filter(|_| thread.is_logging());
        let members = match &watched {
            Some(WatchedGroup(watch)) => Some(watch.answer(|group| cx.mpi.members(group), Option::take)),
            None => known_comm.map(|_| cx.mpi.members(group)),
        };
        let members = members.map(|members| members.ok_or(OutOfMemory)).transpose()?;
        // SAFETY: the call has accepted the group, and no other thread can have freed it if it is not watched.
        let ask_size = || unsafe { cx.mpi.ask(cx.mpi.functions.group_size, group) } as usize;
        window(win)?.sides[side as usize].set([members.as_ref().map_or_else(ask_size, Vec::len) as u64]);
        if let Some((known_comm, members)) = known_comm.zip(members) {
            let action = match side {
                EpochSide::Origin => Rma::Start,
                EpochSide::Target => Rma::Post,
            };
            for peer in members {
                thread.log(Event::Rma { comm: known_comm.number(), action, peer: peer.try_into().ok() });
            }
        }
        Ok(())
    })
}

/// `MPI_Win_complete`, `MPI_Win_wait` and `MPI_Win_test`. The last has the flag `closed`.
pub fn close_epoch(cx: CallContext, side: EpochSide, win: Handle, closed: Option<Ints>) -> c_int {
    let Some(visit) = cx.enter() else { return forward(cx.call) };
    let result = cx.run();
    // SAFETY: the call has succeeded, and so has set the flag.
    let is_open = result == SUCCESS && closed.is_some_and(|flag| unsafe { flag.get(0) } == 0);
    popmeter_profile::leave_and(visit, is_open, |thread| {
        if result != SUCCESS {
            return Ok(());
        }
        count_synchronisation(visit.metrics(), if is_open { [0] } else { window(win)?.sides[side as usize].get() });
        let action = match side {
            EpochSide::Origin => Rma::Complete,
            EpochSide::Target => Rma::Wait,
        };
        if is_open { Ok(()) } else { Partners::Rma(win, action, None).log(thread, cx.mpi, None) }
    });
    result
}

/// A call that synchronises a passive-target epoch with one target, or with all.
pub fn passive(mpi: &MpiLibrary, action: Rma, target: Option<i64>, win: Handle) -> Traffic {
    let is_null = target == Some(mpi.abi.proc_null.into());
    Traffic::event(Count::RmaPassiveSyncs).with_partners(if is_null {
        Partners::None
    } else {
        Partners::Rma(win, action, target)
    })
}

pub fn lock(mpi: &MpiLibrary, kind: i64, target: i64, win: Handle) -> Traffic {
    let is_exclusive = kind == i64::from(mpi.abi.lock_exclusive);
    passive(mpi, if is_exclusive { Rma::LockExclusive } else { Rma::LockShared }, Some(target), win)
}

/// A put, a get or an atomic operation, which adds one to the count `kind`.
pub fn access(mpi: &MpiLibrary, kind: Count, put: Data, got: Data, target: i64, win: Handle) -> Traffic {
    if target == i64::from(mpi.abi.proc_null) {
        return Traffic::NONE;
    }
    let partners = Partners::Rma(win, Rma::Access, Some(target));
    Traffic::starting(AtStart::Rma { kind, put: put.bytes(mpi), got: got.bytes(mpi) }).with_partners(partners)
}

/// An atomic operation that fetches data. With `MPI_NO_OP`, the origin's data is not significant.
pub fn fetch(mpi: &MpiLibrary, op: Handle, put: Data, got: Data, target: i64, win: Handle) -> Traffic {
    access(mpi, Count::Atomics, if op == mpi.no_op { Data::NONE } else { put }, got, target, win)
}
