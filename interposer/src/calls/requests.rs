//! What is remembered about a request, from the call that makes it to the one that completes it.
//!
//! Sends are counted when they start, so it does no harm that both MPI families give finished sends one shared handle.

pub mod persistent;

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_eventlog::{Event, RequestId, SendMode};
use popmeter_metrics::Count;
use popmeter_primitives::{OutOfMemory, StableMap};
use popmeter_profile::{Tally, Thread};

use crate::arguments::{Handle, Handles, Outcome};
use crate::calls::registry::Registry;
use crate::context::{Context, SUCCESS};
use crate::library::Mpi;
use crate::traffic::{Finish, Start, Traffic, count_sends};
use crate::words::Words;

pub const REQUEST_WORDS: usize = 5;
pub type Slot = Words<REQUEST_WORDS>;

/// Set once a receive has been freed without its size being seen.
pub static FREED_ACTIVE_RECEIVE: AtomicBool = AtomicBool::new(false);

/// For handles from MPI's pools.
static REQUESTS: StableMap<Slot> = StableMap::new();
static FILE_REQUESTS: Registry<Slot> = Registry::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Once,
    Persistent,
}

const ACTIVE: u64 = 1;
const PERSISTENT: u64 = 1 << 1;
const SENDS: u64 = 1 << 2;
const COLLECTIVE: u64 = 1 << 3;
/// The log has a start under the request's id, and a receive under the next.
const LOGGED: u64 = 1 << 4;
const LOGGED_RECEIVE: u64 = 1 << 5;
const WILDCARD: u64 = 1 << 6;
const FILE: u64 = 1 << 7;
const CANCEL_ASKED: u64 = 1 << 8;
/// What the program has seen of its end. For a receive, `sent` then holds the source and tag, and `received` the size.
const SEEN_COMPLETE: u64 = 1 << 9;
const SEEN_CANCELLED: u64 = 1 << 10;
const FINISH_SHIFT: u32 = 11;

/// A request in the form in which it is stored. All zeros is one with nothing to count.
#[derive(Clone, Copy)]
pub struct Request {
    flags: u64,
    sent: u64,
    received: u64,
    /// The address of the tally that counted its start, or 0.
    started_at: u64,
    id: RequestId,
}

impl From<[u64; REQUEST_WORDS]> for Request {
    #[inline(always)]
    fn from([flags, sent, received, started_at, id]: [u64; REQUEST_WORDS]) -> Self {
        Self { flags, sent, received, started_at, id }
    }
}

impl Request {
    #[inline(always)]
    fn new(life: Life, Traffic { start, finish, .. }: Traffic) -> Self {
        let (kind, sent, received) = match start {
            Start::Send(bytes) => (SENDS, bytes, 0),
            Start::Collective { sent, received } => (COLLECTIVE, sent, received),
            Start::FileWrite { .. } | Start::Event(Count::IndividualReads | Count::CollectiveReads) => (FILE, 0, 0),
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
        Self { flags: life | kind | finish << FINISH_SHIFT, sent, received, started_at: 0, id: 0 }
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
        Traffic { start, ..Traffic::finishing(finish) }
    }

    #[inline(always)]
    fn started(self, tally: &'static Tally) -> Self {
        let flags = self.flags & !(CANCEL_ASKED | SEEN_COMPLETE | SEEN_CANCELLED) | ACTIVE;
        Self { flags, started_at: std::ptr::from_ref(tally) as u64, ..self }
    }

    #[inline(always)]
    pub fn words(self) -> [u64; REQUEST_WORDS] {
        [self.flags, self.sent, self.received, self.started_at, self.id]
    }

    /// Logs the start of one of its parts.
    #[inline(always)]
    fn log_start(&mut self, thread: &mut Thread, mut event: Event) {
        match &mut event {
            Event::Send { request, .. } | Event::Collective { request, .. } | Event::Claim { request, .. } => {
                (*request, self.flags) = (Some(self.id), self.flags | LOGGED);
            }
            Event::Receive { request, source, tag, .. } => {
                let wildcard = if source.is_none() || tag.is_none() { WILDCARD } else { 0 };
                (*request, self.flags) = (Some(self.id + 1), self.flags | LOGGED_RECEIVE | wildcard);
            }
            _ => {}
        }
        // Partitions go out only when they are ready.
        if !matches!(event, Event::Send { mode: SendMode::Partitions, .. }) {
            thread.log(event);
        }
    }

    fn log_completion(self, thread: &mut Thread, status: Outcome) {
        let has_status = !matches!(self.traffic().finish, Finish::ReceiveOf(_)) && self.flags & COLLECTIVE == 0;
        for (flag, request) in
            [(LOGGED, self.id), (LOGGED_RECEIVE, self.id + 1)].into_iter().filter(|(flag, _)| self.flags & flag != 0)
        {
            thread.log_rare(if has_status && status.cancelled {
                Event::Cancelled { request }
            } else if has_status && flag == LOGGED_RECEIVE && self.flags & WILDCARD != 0 {
                Event::Arrived { request, source: status.source as u32, tag: u64::from(status.tag as u32) }
            } else {
                Event::Completed { request }
            });
        }
        if self.flags & FILE != 0 {
            thread.log_rare(Event::FileAccess);
        }
    }

    pub fn is_persistent(self) -> bool {
        self.flags & PERSISTENT != 0
    }

    /// Empties `slot`, or makes it inactive if the request is persistent.
    #[inline(always)]
    pub fn retire(self, slot: &Slot) {
        slot.set_first(retired(self.flags));
    }

    /// To be called once MPI has freed it. Its handle may be another request's by then.
    #[inline(always)]
    pub fn release(self, handle: Handle) {
        if self.flags & FILE != 0 {
            FILE_REQUESTS.remove_if(handle, |slot| Self::from(slot.get()).id == self.id);
        }
    }

    /// Counts and logs the completion of this request, if it was active.
    #[inline(always)]
    pub fn count_completion(self, thread: &mut Thread, tally: &Tally, status: Outcome) {
        if status.cancelled || !count_if_plain(self.flags, self.id, thread, tally, || status) {
            self.count_any_completion(thread, tally, status);
        }
    }

    #[inline(never)]
    fn count_any_completion(self, thread: &mut Thread, tally: &Tally, status: Outcome) {
        if self.flags & ACTIVE == 0 {
            return;
        }
        self.log_completion(thread, status);
        match self.traffic() {
            Traffic { start: Start::Send(bytes), finish: Finish::Nothing, .. } if status.cancelled => {
                self.take_back(thread, bytes)
            }
            traffic => traffic.finish.count(tally, status),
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

/// Counts and logs the completion of a send, or of a receive from a known source. Returns whether it was one.
/// Neither may have been cancelled.
#[inline(always)]
fn count_if_plain(
    flags: u64,
    id: RequestId,
    thread: &mut Thread,
    tally: &Tally,
    status: impl FnOnce() -> Outcome,
) -> bool {
    const SEND: u64 = ACTIVE | SENDS | LOGGED;
    const RECEIVE: u64 = ACTIVE | 1 << FINISH_SHIFT | LOGGED_RECEIVE;
    let request = match flags & !PERSISTENT {
        SEND => id,
        RECEIVE => {
            Finish::Receive.count(tally, Outcome { cancelled: false, ..status() });
            id + 1
        }
        _ => return false,
    };
    thread.log(Event::Completed { request });
    true
}

/// Like `retire` and `count_completion` for the usual request, of which it reads only two words. Returns whether it was
/// one. It is not for threads that call MPI at once: only without them does the slot tell of a cancellation.
#[inline(always)]
pub fn complete_if_plain(handle: Handle, thread: &mut Thread, tally: &Tally, status: impl FnOnce() -> Outcome) -> bool {
    let Some(slot) = REQUESTS.get([handle.0]) else { return false };
    let flags = slot.word(0);
    if flags == 0 {
        return true;
    }
    let is_plain = count_if_plain(flags, slot.word(REQUEST_WORDS - 1), thread, tally, status);
    if is_plain {
        slot.set_first(retired(flags));
    }
    is_plain
}

#[inline(always)]
fn retired(flags: u64) -> u64 {
    if flags & PERSISTENT != 0 { flags & !ACTIVE } else { 0 }
}

#[inline(always)]
pub fn slot(handle: Handle) -> Option<&'static Slot> {
    REQUESTS.get([handle.0]).or_else(|| FILE_REQUESTS.get(handle))
}

/// Notes a new request. Even one with nothing to count replaces whatever had its handle.
#[inline(always)]
pub fn add(
    thread: &mut Thread,
    mpi: &Mpi,
    handle: Handle,
    life: Life,
    traffic: Traffic,
    tally: &'static Tally,
) -> Result<(), OutOfMemory> {
    let mut request = Request::new(life, traffic);
    if life == Life::Once {
        traffic.start.count(tally);
        request = Request { id: thread.new_request(), ..request.started(tally) };
        traffic.route.events(
            thread,
            mpi,
            #[inline(always)]
            |thread, event| request.log_start(thread, event),
        )?;
    } else {
        persistent::prepare(thread, mpi, handle, traffic.route)?;
    }
    match REQUESTS.get([handle.0]) {
        // Its completion would tell nothing, and threads would fight over the slot.
        Some(_)
            if matches!(traffic, Traffic { start: Start::Send(_), finish: Finish::Nothing, .. })
                && mpi.finished.contains(&handle.0) => {}
        Some(slot) => slot.set(request.words()),
        None => add_under_new_handle(handle, request)?,
    }
    Ok(())
}

/// Generalised, one-sided and file requests can come from the heap, with ever new handles.
#[cold]
#[inline(never)]
fn add_under_new_handle(handle: Handle, request: Request) -> Result<(), OutOfMemory> {
    match request.flags {
        ACTIVE => FILE_REQUESTS.clear(handle),
        flags if flags & FILE != 0 => _ = FILE_REQUESTS.insert(handle, |slot, _| slot.set(request.words()))?,
        _ => REQUESTS.get_or_insert_with([handle.0], Slot::default)?.set(request.words()),
    }
    Ok(())
}

pub fn cancel(cx: Context, request: Handles) -> c_int {
    // Where threads call MPI at once, another may be completing the request, and its slot is not ours to write.
    let slot = request.input().and_then(slot).filter(|_| !cx.mpi.concurrent.load(Ordering::Relaxed));
    slot.inspect(|slot| slot.set_first(slot.get()[0] | CANCEL_ASKED));
    cx.timed()
}

/// Keeps the status of a complete request, in case that is freed and not waited for.
pub fn note_outcome(handle: Handle, status: Outcome) {
    let Some(slot) = slot(handle) else { return };
    let mut request = Request::from(slot.get());
    match request.traffic() {
        _ if request.flags & ACTIVE == 0 => return,
        Traffic { finish: Finish::Receive | Finish::IndividualRead | Finish::CollectiveRead, .. } => {
            request.sent = u64::from(status.source as u32) << 32 | u64::from(status.tag as u32);
            request.received = status.bytes;
        }
        Traffic { finish: Finish::ReceiveOf(_), .. } => {}
        // Finished sends share their handle.
        Traffic { start: Start::Send(_), .. } if status.cancelled => {}
        _ => return,
    }
    request.flags |= SEEN_COMPLETE | if status.cancelled { SEEN_CANCELLED } else { 0 };
    slot.set(request.words());
}

/// Forgets the request first: once it is freed, another thread may get its handle.
pub fn free(cx: Context, request: Handles) -> c_int {
    let handle = request.input();
    let slot = handle.and_then(slot);
    let request = Request::from(slot.map(Slot::get).unwrap_or_default());
    slot.inspect(|slot| slot.set_first(0));
    if request.flags & (ACTIVE | SEEN_COMPLETE) == ACTIVE && !matches!(request.traffic().finish, Finish::Nothing) {
        FREED_ACTIVE_RECEIVE.store(true, Ordering::Relaxed);
    }
    let result = cx.counts(|thread, tally| {
        if request.flags & SEEN_COMPLETE != 0 {
            let (source, tag) = ((request.sent >> 32) as c_int, request.sent as c_int);
            let cancelled = request.flags & SEEN_CANCELLED != 0;
            let status = Outcome { source, tag, error: SUCCESS, cancelled, bytes: request.received };
            request.count_completion(thread, tally, status);
        } else if !request.flags & (ACTIVE | CANCEL_ASKED | LOGGED_RECEIVE) == 0 {
            // If it has got a message after all, the replay finds that its channel lacks a receive.
            thread.log(Event::Cancelled { request: request.id + 1 });
        }
        Ok(())
    });
    match result {
        SUCCESS => handle.into_iter().for_each(|handle| request.release(handle)),
        _ => _ = slot.inspect(|slot| slot.set_first(request.flags)),
    }
    result
}
