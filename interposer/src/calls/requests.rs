//! What is remembered about a request, from the call that makes it to the one that completes it.
//!
//! Sends are counted when they start, so it does no harm that both MPI families give finished sends one shared handle.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::{OutOfMemory, StableMap};
use popmeter_profile::{Tally, Thread};

use crate::arguments::{Handle, Handles, Outcome};
use crate::context::Context;
use crate::traffic::{Finish, Start, Traffic, count_sends};
use crate::words::Words;

pub const REQUEST_WORDS: usize = 4;
pub type Slot = Words<REQUEST_WORDS>;

/// Set once a receive has been freed without its size being seen.
pub static FREED_ACTIVE_RECEIVE: AtomicBool = AtomicBool::new(false);

static REQUESTS: StableMap<Slot> = StableMap::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Once,
    Persistent,
}

const ACTIVE: u64 = 1;
const PERSISTENT: u64 = 1 << 1;
const SENDS: u64 = 1 << 2;
const COLLECTIVE: u64 = 1 << 3;
const FINISH_SHIFT: u32 = 4;

/// A request in the form in which it is stored. All zeros is one with nothing to count.
#[derive(Clone, Copy)]
pub struct Request {
    flags: u64,
    sent: u64,
    received: u64,
    /// The address of the tally that counted its start, or 0.
    started_at: u64,
}

impl From<[u64; REQUEST_WORDS]> for Request {
    #[inline(always)]
    fn from([flags, sent, received, started_at]: [u64; REQUEST_WORDS]) -> Self {
        Self { flags, sent, received, started_at }
    }
}

impl Request {
    #[inline(always)]
    fn new(life: Life, Traffic { start, finish }: Traffic) -> Self {
        let (kind, sent, received) = match start {
            Start::Send(bytes) => (SENDS, bytes, 0),
            Start::Collective { sent, received } => (COLLECTIVE, sent, received),
            _ => (0, 0, 0),
        };
        let (finish, received) = match finish {
            Finish::Nothing => (0, received),
            Finish::Receive => (1, 0),
            Finish::ReceiveOf(bytes) => (2, bytes),
            Finish::IndividualRead => (3, 0),
            Finish::CollectiveRead => (4, 0),
        };
        let life = if life == Life::Persistent { PERSISTENT } else { 0 };
        Self { flags: life | kind | finish << FINISH_SHIFT, sent, received, started_at: 0 }
    }

    #[inline(always)]
    fn traffic(self) -> Traffic {
        let start = match self.flags & (SENDS | COLLECTIVE) {
            SENDS => Start::Send(self.sent),
            COLLECTIVE => Start::Collective { sent: self.sent, received: self.received },
            _ => Start::Nothing,
        };
        let finish = match self.flags >> FINISH_SHIFT {
            1 => Finish::Receive,
            2 => Finish::ReceiveOf(self.received),
            3 => Finish::IndividualRead,
            4 => Finish::CollectiveRead,
            _ => Finish::Nothing,
        };
        Traffic { start, finish }
    }

    #[inline(always)]
    fn started(self, tally: &'static Tally) -> Self {
        Self { flags: self.flags | ACTIVE, started_at: std::ptr::from_ref(tally) as u64, ..self }
    }

    #[inline(always)]
    pub fn words(self) -> [u64; REQUEST_WORDS] {
        [self.flags, self.sent, self.received, self.started_at]
    }

    pub fn is_persistent(self) -> bool {
        self.flags & PERSISTENT != 0
    }

    /// Empties `slot`, or makes it inactive if the request is persistent.
    #[inline(always)]
    pub fn retire(self, slot: &Slot) {
        slot.set_first(if self.is_persistent() { self.flags & !ACTIVE } else { 0 });
    }

    /// Counts the completion of this request, if it was active.
    #[inline(always)]
    pub fn count_completion(self, thread: &Thread, tally: &Tally, status: Outcome) {
        if self.flags & ACTIVE == 0 {
            return;
        }
        match self.traffic() {
            Traffic { start: Start::Send(bytes), finish: Finish::Nothing } if status.cancelled => {
                self.take_back(thread, bytes)
            }
            traffic => traffic.finish.count(tally, || status),
        }
    }

    #[cold]
    fn take_back(self, thread: &Thread, bytes: u64) {
        // SAFETY: the word is zero or set by `started`, and tallies are never freed.
        let started_at = unsafe { (self.started_at as *const Tally).as_ref() };
        // Only its own thread may write to a tally.
        if let Some(tally) = started_at.filter(|tally| thread.owns(tally)) {
            count_sends(tally, bytes, -1);
        }
    }
}

#[inline(always)]
pub fn slot(handle: Handle) -> Option<&'static Slot> {
    REQUESTS.get([handle.0])
}

/// Notes a new request. Even one with nothing to count is noted, as it replaces whatever had its handle.
#[inline(always)]
pub fn add(handle: Handle, life: Life, traffic: Traffic, tally: &'static Tally) -> Result<(), OutOfMemory> {
    let mut request = Request::new(life, traffic);
    if life == Life::Once {
        traffic.start.count(tally);
        request = request.started(tally);
    }
    REQUESTS.get_or_insert_with([handle.0], Slot::default)?.set(request.words());
    Ok(())
}

/// `MPI_Start` and `MPI_Startall`.
pub fn start(cx: Context, count: i64, requests: Handles) -> c_int {
    let Some(visit) = cx.enter() else { return crate::context::forward(cx.call) };
    // Open MPI may give a restarted request another handle, so the slots are emptied first and filled afterwards.
    let count = if requests.is_null() { 0 } else { count.max(0) as usize };
    let taken = crate::calls::completion::scratch(count * REQUEST_WORDS).map(|mut scratch| {
        for (index, words) in scratch.as_chunks_mut().0[..count].iter_mut().enumerate() {
            // SAFETY: the program has passed `count` requests.
            let slot = slot(unsafe { requests.get(index) });
            *words = slot.map(Slot::get).unwrap_or_default();
            slot.inspect(|slot| slot.set_first(0));
        }
        scratch
    });
    cx.run(visit, |thread, result| {
        let Some(scratch) = taken else { return Ok(()) };
        for (index, &words) in scratch.as_chunks().0[..count].iter().enumerate() {
            let mut request = Request::from(words);
            if result == crate::context::SUCCESS {
                request.traffic().start.count(visit.tally());
                request = request.started(visit.tally());
            }
            // SAFETY: as above.
            REQUESTS.get_or_insert_with([unsafe { requests.get(index) }.0], Slot::default)?.set(request.words());
        }
        thread.scratch = scratch;
        Ok(())
    })
}

/// Forgets the request first: once it is freed, another thread may get its handle.
pub fn free(cx: Context, request: Handles) -> c_int {
    if let Some(slot) = request.input().and_then(slot) {
        let request = Request::from(slot.get());
        if request.flags & ACTIVE != 0 && !matches!(request.traffic().finish, Finish::Nothing) {
            FREED_ACTIVE_RECEIVE.store(true, Ordering::Relaxed);
        }
        slot.set_first(0);
    }
    cx.counts(|_| Ok(()))
}
