//! What is remembered about a request, from the call that makes it to the one that completes it.
//!
//! Sends are counted when they start, so it does no harm that both MPI families give finished sends one shared handle.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::{OutOfMemory, StableMap};
use popmeter_eventlog::{Codec, Event, MAX_EVENT_BYTES, RequestId, SendMode};
use popmeter_profile::{Count, Tally, Thread};

use crate::arguments::{Handle, Handles, Outcome};
use crate::calls::circles;
use crate::calls::registry::Registry;
use crate::context::{Context, SUCCESS};
use crate::library::Mpi;
use crate::route::Route;
use crate::traffic::{Finish, Start, Traffic, count_sends};
use crate::words::Words;

pub const REQUEST_WORDS: usize = 5;
pub type Slot = Words<REQUEST_WORDS>;

/// Room for the event that each start of a persistent request logs.
const EVENT_WORDS: usize = 4;

/// Set once a receive has been freed without its size being seen.
pub static FREED_ACTIVE_RECEIVE: AtomicBool = AtomicBool::new(false);

/// For handles from MPI's pools.
static REQUESTS: StableMap<Slot> = StableMap::new();
static FILE_REQUESTS: Registry<Slot> = Registry::new();
static START_EVENTS: StableMap<Words<EVENT_WORDS>> = StableMap::new();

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

    #[inline(always)]
    fn log_completion(self, thread: &mut Thread, status: Outcome) {
        let is_plain = self.flags & (WILDCARD | FILE) == 0 && !status.cancelled;
        match self.flags & (LOGGED | LOGGED_RECEIVE) {
            logged @ (LOGGED | LOGGED_RECEIVE) if is_plain => {
                thread.log(Event::Completed { request: self.id + u64::from(logged == LOGGED_RECEIVE) });
            }
            0 if is_plain => {}
            _ => self.log_any_completion(thread, status),
        }
    }

    #[inline(never)]
    fn log_any_completion(self, thread: &mut Thread, status: Outcome) {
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
        slot.set_first(if self.is_persistent() { self.flags & !ACTIVE } else { 0 });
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
        prepare(thread, mpi, handle, traffic.route)?;
    }
    match REQUESTS.get([handle.0]) {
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

/// Keeps the one event that each start of a persistent request logs. All zeros is none.
#[inline(never)]
fn prepare(thread: &mut Thread, mpi: &Mpi, handle: Handle, route: Route) -> Result<(), OutOfMemory> {
    let (mut start, mut bytes) = (None, [0; MAX_EVENT_BYTES]);
    route.events(thread, mpi, |_, event| start = Some(event))?;
    if let (Some(Event::Collective { circle, what, .. }), Route::Collective(comm, _)) = (&mut start, route) {
        *circle = circles::for_persistent(thread, mpi, comm, handle, what.pattern)?;
    }
    start.map(|event| Codec::default().encode(event, &mut bytes));
    let words = std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
    START_EVENTS.get_or_insert_with([handle.0], Words::default)?.set(words);
    Ok(())
}

#[inline(never)]
fn unpacked(words: [u64; EVENT_WORDS]) -> Option<Event> {
    (words[0] != 0).then(|| Codec::default().decode(&mut words.map(u64::to_le_bytes).as_flattened()))?
}

/// `MPI_Start` and `MPI_Startall`.
pub fn start(cx: Context, count: i64, requests: Handles) -> c_int {
    const WORDS: usize = REQUEST_WORDS + EVENT_WORDS;
    let Some(visit) = cx.enter() else { return crate::context::forward(cx.call) };
    // Open MPI may give a restarted request another handle, so the slots are emptied first and filled afterwards.
    let count = if requests.is_null() { 0 } else { count.max(0) as usize };
    let taken = crate::calls::completion::scratch(count * WORDS).map(|mut scratch| {
        for (index, words) in scratch.as_chunks_mut::<WORDS>().0[..count].iter_mut().enumerate() {
            // SAFETY: the program has passed `count` requests.
            let handle = unsafe { requests.get(index) };
            let (slot, event) = (slot(handle), START_EVENTS.get([handle.0]));
            words[..REQUEST_WORDS].copy_from_slice(&slot.map(Slot::get).unwrap_or_default());
            words[REQUEST_WORDS..].copy_from_slice(&event.map(Words::get).unwrap_or_default());
            slot.inspect(|slot| slot.set_first(0));
        }
        scratch
    });
    cx.run(visit, |thread, result| {
        thread.log_call();
        let Some(scratch) = taken else { return Ok(()) };
        for (index, words) in scratch.as_chunks::<WORDS>().0[..count].iter().enumerate() {
            let mut request = Request::from(std::array::from_fn(|word| words[word]));
            let event = std::array::from_fn(|word| words[REQUEST_WORDS + word]);
            if result == SUCCESS {
                request.traffic().start.count(visit.tally());
                request = Request { id: thread.new_request(), ..request.started(visit.tally()) };
                unpacked(event).filter(|_| request.is_persistent()).inspect(|&event| request.log_start(thread, event));
            }
            // SAFETY: as above.
            let handle = unsafe { requests.get(index) };
            START_EVENTS.get_or_insert_with([handle.0], Words::default)?.set(event);
            REQUESTS.get_or_insert_with([handle.0], Slot::default)?.set(request.words());
        }
        thread.scratch = scratch;
        Ok(())
    })
}

/// `MPI_Pready` and its kin.
pub fn ready(cx: Context, handle: Handle) -> c_int {
    // Another thread may complete the request as soon as the last partition is ready.
    let (id, event) =
        (slot(handle).map(|slot| Request::from(slot.get()).id), START_EVENTS.get([handle.0]).map(Words::get));
    cx.counts(|thread, _| {
        if let Some(Event::Send { circle, peer, tag, bytes, mode, .. }) =
            event.and_then(unpacked).filter(|_| id.is_some())
        {
            thread.log(Event::Send { request: id, circle, peer, tag, bytes, mode });
        }
        Ok(())
    })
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
