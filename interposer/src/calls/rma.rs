//! One-sided communication (MPI 5.0, chapter 12). Operations and bytes count at the origin.

use std::ffi::c_int;

use popmeter_eventlog::{Collective, Event, Pattern, Rma};
use popmeter_metrics::Count;
use popmeter_primitives::OutOfMemory;
use popmeter_profile::Tally;

use crate::arguments::{Data, Handle, Handles, Ints};
use crate::calls::circles;
use crate::calls::communicators::shape;
use crate::calls::registry::Registry;
use crate::context::{Context, SUCCESS};
use crate::library::Mpi;
use crate::route::Route;
use crate::traffic::{Start, Traffic};
use crate::words::Words;

/// The size of a window's group, and the number of partners in each kind of epoch that is open on it.
#[derive(Default)]
struct Window {
    size: Words<1>,
    fenced: Words<1>,
    sides: [Words<1>; 2],
}

static WINDOWS: Registry<Window> = Registry::new();

#[derive(Clone, Copy)]
pub enum Side {
    Origin,
    Target,
}

fn window(win: Handle) -> Result<&'static Window, OutOfMemory> {
    WINDOWS.get(win).map_or_else(|| add(win, 0), Ok)
}

fn add(win: Handle, size: usize) -> Result<&'static Window, OutOfMemory> {
    WINDOWS.insert(win, |window, _| {
        window.size.set([size as u64]);
        window.sides.iter().chain([&window.fenced]).for_each(|partners| partners.set([0]));
    })
}

pub fn create(cx: Context, comm: Handle, made: Handles) -> c_int {
    cx.counts(|thread, _| {
        // SAFETY: the call has succeeded, and so has set the handle.
        let made = unsafe { made.get(0) };
        add(made, shape(cx.mpi, comm)?.size)?;
        circles::copy(thread, cx.mpi, comm, made, Pattern::NewWindow)?.route.log(thread, cx.mpi, None)
    })
}

pub fn free(cx: Context, win: Handles) -> c_int {
    let Some(win) = win.input() else { return cx.timed() };
    let (ticket, circle) = (WINDOWS.ticket(win), circles::find(win).map(|circle| circle.number()));
    let result = circles::free(win, || {
        cx.counts(|thread, _| {
            let what = Collective::without_data(Pattern::FreeWindow);
            thread.log(circle.map_or(Event::Foreign, |circle| Event::Collective { request: None, circle, what }));
            Ok(())
        })
    });
    WINDOWS.remove(ticket.filter(|_| result == SUCCESS));
    result
}

fn count_synchronisation(tally: &Tally, [partners]: [u64; 1]) {
    tally.add(Count::RmaActiveSyncs, 1);
    tally.add(Count::RmaPairSyncs, partners);
}

pub fn fence(cx: Context, assertions: i64, win: Handle) -> c_int {
    cx.counts(|thread, tally| {
        let window = window(win)?;
        let unless = |mode: c_int, partners| if assertions as c_int & mode == 0 { partners } else { [0] };
        let partners = unless(cx.mpi.abi.mode_noprecede, window.fenced.get());
        count_synchronisation(tally, partners);
        window.fenced.set(unless(cx.mpi.abi.mode_nosucceed, window.size.get()));
        let what = Collective { receives: partners != [0], ..Collective::without_data(Pattern::Fence) };
        let fence = |circle: circles::Circle| Event::Collective { request: None, circle: circle.number(), what };
        thread.log(circles::find(win).map_or(Event::Foreign, fence));
        Ok(())
    })
}

pub fn open_epoch(cx: Context, side: Side, group: Handle, win: Handle) -> c_int {
    cx.counts(|thread, tally| {
        count_synchronisation(tally, [0]);
        // SAFETY: the call has accepted the group.
        window(win)?.sides[side as usize].set([unsafe { cx.mpi.ask(cx.mpi.functions.group_size, group) } as u64]);
        if let Some(circle) = circles::find(win).filter(|_| thread.is_logging()) {
            let action = [Rma::Start, Rma::Post][side as usize];
            for peer in cx.mpi.members(group).ok_or(OutOfMemory)? {
                thread.log(Event::Rma { circle: circle.number(), action, peer: peer.try_into().ok() });
            }
        }
        Ok(())
    })
}

pub fn close_epoch(cx: Context, side: Side, win: Handle, closed: Option<Ints>) -> c_int {
    let Some(visit) = cx.enter() else { return crate::context::forward(cx.call) };
    let result = cx.run(visit);
    // SAFETY: the call has succeeded, and so has set the flag.
    let is_open = result == SUCCESS && closed.is_some_and(|flag| unsafe { flag.get(0) } == 0);
    popmeter_profile::leave_and(visit, is_open, |thread| {
        if result != SUCCESS {
            return Ok(());
        }
        count_synchronisation(visit.tally(), if is_open { [0] } else { window(win)?.sides[side as usize].get() });
        let route = Route::Rma(win, [Rma::Complete, Rma::Wait][side as usize], None);
        if is_open { Ok(()) } else { route.log(thread, cx.mpi, None) }
    });
    result
}

/// A call that synchronises a passive-target epoch with one target, or with all.
pub fn passive(mpi: &Mpi, action: Rma, target: Option<i64>, win: Handle) -> Traffic {
    let is_null = target == Some(mpi.abi.proc_null.into());
    Traffic::event(Count::RmaPassiveSyncs).along(if is_null { Route::None } else { Route::Rma(win, action, target) })
}

pub fn lock(mpi: &Mpi, kind: i64, target: i64, win: Handle) -> Traffic {
    let is_exclusive = kind == i64::from(mpi.abi.lock_exclusive);
    passive(mpi, if is_exclusive { Rma::LockExclusive } else { Rma::LockShared }, Some(target), win)
}

pub fn access(mpi: &Mpi, kind: Count, put: Data, got: Data, target: i64, win: Handle) -> Traffic {
    if target == i64::from(mpi.abi.proc_null) {
        return Traffic::NONE;
    }
    let route = Route::Rma(win, Rma::Access, Some(target));
    Traffic::starting(Start::Rma { kind, put: mpi.bytes(put), got: mpi.bytes(got) }).along(route)
}

/// With `MPI_NO_OP`, the origin's data is not significant.
pub fn fetch(mpi: &Mpi, op: Handle, put: Data, got: Data, target: i64, win: Handle) -> Traffic {
    access(mpi, Count::Atomics, if op == mpi.no_op { Data::NONE } else { put }, got, target, win)
}
