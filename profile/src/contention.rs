//! Lock contention: the time from asking for a lock until its holder releases it.
//!
//! Holders leave the time of their release in a table of fixed size, since a program may have millions of locks.
//! If two locks that are in use at once share a cell, some of their waiting goes unseen.

use popmeter_metrics::Count;

use crate::shared::Sum;
use crate::{Thread, Visit};

/// In place of a time while the lock is held. A runtime may report a release only after the next thread has the lock.
const HELD: u64 = u64::MAX;

#[repr(align(64))]
struct Cell {
    lock: Sum,
    holder: Sum,
    released: Sum,
}

static CELLS: [Cell; 1024] = [const { Cell { lock: Sum::ZERO, holder: Sum::ZERO, released: Sum::ZERO } }; 1024];

fn cell(lock: u64) -> &'static Cell {
    &CELLS[(lock.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize]
}

/// Leaves `visit`, in which the thread has got `lock`.
pub fn note_acquisition(thread: &mut Thread, visit: Visit, lock: u64) {
    let (cell, asked, holder) = (cell(lock), thread.entered(), u64::from(thread.slot));
    thread.leave(visit);
    if cell.lock.get() == lock && cell.holder.get() != holder {
        visit.tally().add(Count::Waiting, cell.released.get().min(thread.entered()).saturating_sub(asked));
    }
    cell.lock.set(lock);
    cell.holder.set(holder);
    cell.released.set(HELD);
}

pub fn note_release(thread: &Thread, lock: u64) {
    let cell = cell(lock);
    if cell.lock.get() == lock && cell.holder.get() == u64::from(thread.slot) {
        cell.released.set(thread.now());
    }
}
