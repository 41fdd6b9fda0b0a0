//! One-sided communication (MPI 5.0, chapter 12). Operations and bytes count at the origin.

use std::ffi::c_int;

use popmeter_callpath::{OutOfMemory, StableMap};
use popmeter_profile::{Count, Tally};

use crate::arguments::{Data, Handle, Handles, Ints};
use crate::calls::communicators::shape;
use crate::context::Context;
use crate::library::Mpi;
use crate::traffic::{Start, Traffic};
use crate::words::Words;

/// The size of a window's group, and the number of partners in each kind of epoch that is open on it.
#[derive(Default)]
struct Window {
    size: Words<1>,
    fenced: Words<1>,
    sides: [Words<1>; 2],
}

static WINDOWS: StableMap<Window> = StableMap::new();

#[derive(Clone, Copy)]
pub enum Side {
    Origin,
    Target,
}

fn window(win: Handle) -> Result<&'static Window, OutOfMemory> {
    WINDOWS.get_or_insert_with([win.0], Window::default)
}

pub fn create(cx: Context, comm: Handle, made: Handles) -> c_int {
    cx.counts(|_| {
        // SAFETY: the call has succeeded, and so has set the handle.
        let window = window(unsafe { made.get(0) })?;
        window.size.set([shape(cx.mpi, comm)?.size as u64]);
        window.fenced.set([0]);
        Ok(())
    })
}

fn count_synchronisation(tally: &Tally, [partners]: [u64; 1]) {
    tally.add(Count::RmaActiveSyncs, 1);
    tally.add(Count::RmaPairSyncs, partners);
}

pub fn fence(cx: Context, assertions: i64, win: Handle) -> c_int {
    cx.counts(|tally| {
        let window = window(win)?;
        let unless = |mode: c_int, partners| if assertions as c_int & mode == 0 { partners } else { [0] };
        count_synchronisation(tally, unless(cx.mpi.abi.mode_noprecede, window.fenced.get()));
        window.fenced.set(unless(cx.mpi.abi.mode_nosucceed, window.size.get()));
        Ok(())
    })
}

pub fn open_epoch(cx: Context, side: Side, group: Handle, win: Handle) -> c_int {
    cx.counts(|tally| {
        count_synchronisation(tally, [0]);
        // SAFETY: the call has accepted the group.
        window(win)?.sides[side as usize].set([unsafe { cx.mpi.ask(cx.mpi.functions.group_size, group) } as u64]);
        Ok(())
    })
}

pub fn close_epoch(cx: Context, side: Side, win: Handle, closed: Option<Ints>) -> c_int {
    cx.counts(|tally| {
        // SAFETY: the call has succeeded, and so has set the flag.
        let closed = closed.is_none_or(|flag| unsafe { flag.get(0) } != 0);
        count_synchronisation(tally, if closed { window(win)?.sides[side as usize].get() } else { [0] });
        tally.add(Count::EmptyPolls, (!closed).into());
        Ok(())
    })
}

pub fn access(mpi: &Mpi, kind: Count, put: Data, got: Data, target: i64) -> Traffic {
    if target == i64::from(mpi.abi.proc_null) {
        return Traffic::NONE;
    }
    Traffic::starting(Start::Rma { kind, put: mpi.bytes(put), got: mpi.bytes(got) })
}

/// With `MPI_NO_OP`, the origin's data is not significant.
pub fn fetch(mpi: &Mpi, op: Handle, put: Data, got: Data, target: i64) -> Traffic {
    access(mpi, Count::Atomics, if op == mpi.no_op { Data::NONE } else { put }, got, target)
}
