//! Time that samples have found in untimed calls, and that has yet to be moved there from the computation.
//!
//! A sample stands for a whole sampling period, which is far more than the present computation has lasted. So its time is
//! taken from the computations that follow, which hold the next untimed calls.

use crate::accounting::path_node::PathNode;

/// How many call paths can have pending time.
const PENDING_PATHS: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct PendingTime {
    pub path: &'static PathNode,
    pub ticks: u64,
    /// The part of `ticks` that was spent waiting for another thread.
    pub waiting: u64,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct PendingTimes {
    /// How many of the entries are in use, from the first on. The fast path reads only this, so it is the first field.
    count: u8,
    entries: [Option<PendingTime>; PENDING_PATHS],
}

impl PendingTimes {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// If too many call paths have pending time already, this goes to the last of them. Of what was pending there before, at
    /// most `longest_backlog` ticks are kept.
    pub fn add(&mut self, time: PendingTime, longest_backlog: u64) {
        let is_alike = |other: &PendingTime| std::ptr::eq(other.path, time.path);
        let index = self.entries.iter().flatten().position(is_alike);
        let index = index.unwrap_or(usize::from(self.count).min(PENDING_PATHS - 1));
        let entry = self.entries[index].get_or_insert(PendingTime { ticks: 0, waiting: 0, ..time });
        entry.ticks = entry.ticks.min(longest_backlog) + time.ticks;
        entry.waiting = entry.waiting.min(longest_backlog);
        entry.waiting += if std::ptr::eq(entry.path, time.path) { time.waiting } else { 0 };
        self.count = self.count.max(index as u8 + 1);
    }

    /// Takes up to `most` ticks of the last entry.
    pub fn take(&mut self, most: u64) -> Option<PendingTime> {
        let last = self.entries.get_mut(usize::from(self.count.checked_sub(1)?)).filter(|_| most > 0)?;
        let time = last.take()?;
        let taken = PendingTime { ticks: time.ticks.min(most), waiting: time.waiting.min(most), ..time };
        if time.ticks > most {
            *last = Some(PendingTime { ticks: time.ticks - most, waiting: time.waiting - taken.waiting, ..time });
        } else {
            self.count -= 1;
        }
        Some(taken)
    }
}
