//! What is remembered about a request, from the call that makes it to the one that completes it.
//!
//! Open MPI and MPICH give all sends that are complete at once one shared handle. That does no harm, since sends are
//! counted when they start.

use std::ffi::c_int;

use popmeter_eventlog::{Event, RequestId, SendMode};
use popmeter_metrics::{Count, SizeClass};
use popmeter_primitives::{OutOfMemory, StableMap};
use popmeter_profile::{NodeMetrics, Thread};

use crate::adapters::mpi::library::arguments::StatusFields;
use crate::adapters::mpi::library::handle::{Handle, SUCCESS};
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::objects::atomic_words::AtomicWords;
use crate::adapters::mpi::objects::handle_map::HandleMap;
use crate::adapters::mpi::traffic::counts::{AtCompletion, AtStart, Traffic, count_sends};
use crate::adapters::mpi::traffic::persistent;

pub const REQUEST_WORDS: usize = 5;
/// Where the [`RequestState`] of a handle is stored. A first word of 0 means that there is none.
pub type RequestSlot = AtomicWords<REQUEST_WORDS>;

/// The requests whose handles come from MPI's pools. Those handles recur, so entries need never be removed.
pub static REQUESTS: StableMap<RequestSlot> = StableMap::new();
/// The requests of file operations. Their handles can come from the heap and be new each time, so their entries are
/// removed.
static FILE_REQUESTS: HandleMap<RequestSlot> = HandleMap::new();

/// Whether a request is used once, or can be started many times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Persistence {
    Once,
    Persistent,
}

/// Flag: the request has been started, and has not completed.
const ACTIVE: u64 = 1;
const PERSISTENT: u64 = 1 << 1;
const SENDS: u64 = 1 << 2;
const COLLECTIVE: u64 = 1 << 3;
/// Flag: the event log has the start of a send, of a collective operation or of a matched receive under the request's
/// id.
const LOGGED: u64 = 1 << 4;
/// Flag: the event log has a posted receive under the id after the request's.
const LOGGED_RECEIVE: u64 = 1 << 5;
/// Flag: the receive was posted with `MPI_ANY_SOURCE` or `MPI_ANY_TAG`.
const WILDCARD: u64 = 1 << 6;
const FILE: u64 = 1 << 7;
const CANCEL_ASKED: u64 = 1 << 8;
/// Flag: the program has seen the request complete, through `MPI_Request_get_status`. For a receive, `sent` then holds
/// the source and the tag, and `received` the size.
const SEEN_COMPLETE: u64 = 1 << 9;
/// Flag: the status that the program has seen says that the request was cancelled.
const SEEN_CANCELLED: u64 = 1 << 10;
/// These bits hold the index of a collective operation's [`SizeClass`].
const SIZE_SHIFT: u32 = 11;
const SIZE_MASK: u64 = 0xf;
/// The bits from here up say what to count at completion. They are 0 for nothing, or one of the four values below.
const FINISH_SHIFT: u32 = 15;
const FINISH_RECEIVE: u64 = 1;
const FINISH_RECEIVE_OF: u64 = 2;
const FINISH_INDIVIDUAL_READ: u64 = 3;
const FINISH_COLLECTIVE_READ: u64 = 4;

/// A request, in the form in which a slot stores it. All zeros is a request with nothing to count.
#[derive(Clone, Copy)]
pub struct RequestState {
    pub flags: u64,
    /// The bytes that each start sends.
    sent: u64,
    /// The bytes that a collective operation receives, or that were posted for a receive whose status will not tell.
    received: u64,
    /// The address of the `NodeMetrics` that have counted the request's start, or 0.
    started_at: u64,
    /// The id in the event log of the latest start.
    pub id: RequestId,
}

impl From<[u64; REQUEST_WORDS]> for RequestState {
    #[inline(always)]
    fn from([flags, sent, received, started_at, id]: [u64; REQUEST_WORDS]) -> Self {
        Self { flags, sent, received, started_at, id }
    }
}

impl RequestState {
    #[inline(always)]
    fn new(persistence: Persistence, Traffic { start, finish, .. }: Traffic) -> Self {
        let (kind, sent, received) = match start {
            AtStart::Send(bytes) => (SENDS, bytes, 0),
            AtStart::Collective { sent, received, size } => {
                (COLLECTIVE | (size.index() as u64) << SIZE_SHIFT, sent, received)
            }
            AtStart::FileWrite { .. } | AtStart::Event(Count::IndividualReads | Count::CollectiveReads) => (FILE, 0, 0),
            // These have no persistent form, so all that they add has been counted when the request was made.
            AtStart::Nothing | AtStart::Rma { .. } | AtStart::Event(_) => (0, 0, 0),
        };
        let (finish, received) = match finish {
            AtCompletion::Nothing => (0, received),
            AtCompletion::Receive => (FINISH_RECEIVE, 0),
            AtCompletion::ReceiveOf(bytes) => (FINISH_RECEIVE_OF, bytes),
            AtCompletion::IndividualRead => (FINISH_INDIVIDUAL_READ, 0),
            AtCompletion::CollectiveRead => (FINISH_COLLECTIVE_READ, 0),
        };
        let persistence = if persistence == Persistence::Persistent { PERSISTENT } else { 0 };
        Self { flags: persistence | kind | finish << FINISH_SHIFT, sent, received, started_at: 0, id: 0 }
    }

    /// The counts that are stored in the request. Its partners are not.
    #[inline(always)]
    fn traffic(self) -> Traffic {
        let start = match self.flags & (SENDS | COLLECTIVE) {
            SENDS => AtStart::Send(self.sent),
            COLLECTIVE => {
                let size = SizeClass::ALL[(self.flags >> SIZE_SHIFT & SIZE_MASK) as usize];
                AtStart::Collective { sent: self.sent, received: self.received, size }
            }
            _ => AtStart::Nothing,
        };
        let finish = match self.flags >> FINISH_SHIFT {
            FINISH_RECEIVE => AtCompletion::Receive,
            FINISH_RECEIVE_OF => AtCompletion::ReceiveOf(self.received),
            FINISH_INDIVIDUAL_READ => AtCompletion::IndividualRead,
            FINISH_COLLECTIVE_READ => AtCompletion::CollectiveRead,
            _ => AtCompletion::Nothing,
        };
        Traffic { start, ..Traffic::finishing(finish) }
    }

    /// The request after a start that `metrics` have counted.
    #[inline(always)]
    fn started(self, metrics: &'static NodeMetrics) -> Self {
        let flags = self.flags & !(CANCEL_ASKED | SEEN_COMPLETE | SEEN_CANCELLED) | ACTIVE;
        Self { flags, started_at: std::ptr::from_ref(metrics) as u64, ..self }
    }

    #[inline(always)]
    pub fn words(self) -> [u64; REQUEST_WORDS] {
        [self.flags, self.sent, self.received, self.started_at, self.id]
    }

    /// Logs an event that starts this request, under its id, and notes that in the flags.
    #[inline(always)]
    fn log_start(&mut self, thread: &mut Thread, mut event: Event) {
        match &mut event {
            Event::Send { request, .. } | Event::Collective { request, .. } | Event::MatchedReceive { request, .. } => {
                *request = Some(self.id);
                self.flags |= LOGGED;
            }
            Event::Receive { request, source, tag, .. } => {
                let wildcard = if source.is_none() || tag.is_none() { WILDCARD } else { 0 };
                *request = Some(self.id + 1);
                self.flags |= LOGGED_RECEIVE | wildcard;
            }
            _ => {}
        }
        // A partitioned send is logged later, when its partitions are marked as ready.
        if !matches!(event, Event::Send { mode: SendMode::Partitions, .. }) {
            thread.log(event);
        }
    }

    fn log_completion(self, thread: &mut Thread, status: StatusFields) {
        let has_status = !matches!(self.traffic().finish, AtCompletion::ReceiveOf(_)) && self.flags & COLLECTIVE == 0;
        for (flag, request) in
            [(LOGGED, self.id), (LOGGED_RECEIVE, self.id + 1)].into_iter().filter(|(flag, _)| self.flags & flag != 0)
        {
            thread.log_rare(if has_status && status.cancelled {
                Event::Cancelled { request }
            } else if has_status && flag == LOGGED_RECEIVE && self.flags & WILDCARD != 0 {
                Event::WildcardCompleted { request, source: status.source as u32, tag: u64::from(status.tag as u32) }
            } else {
                Event::Completed { request }
            });
        }
        if self.flags & FILE != 0 {
            thread.log_rare(Event::FileAccess);
        }
    }

    /// Counts and logs a start of this persistent request, and returns the request as it is afterwards. `event` gives
    /// what [`persistent::prepare`] has kept for it.
    #[inline(always)]
    pub fn restart(
        self,
        thread: &mut Thread,
        metrics: &'static NodeMetrics,
        event: impl FnOnce() -> Option<Event>,
    ) -> Self {
        self.traffic().start.count(metrics);
        let mut request = Self { id: thread.new_request(), ..self.started(metrics) };
        if let Some(event) = event()
            && request.is_persistent()
        {
            request.log_start(thread, event);
        }
        request
    }

    /// Whether the request is receiving or reading, and the program has not seen its status.
    pub fn awaits_data(self) -> bool {
        self.flags & (ACTIVE | SEEN_COMPLETE) == ACTIVE && !matches!(self.traffic().finish, AtCompletion::Nothing)
    }

    /// Counts and logs what is known of the end of a request that the program has freed instead of waiting for it.
    pub fn count_free(self, thread: &mut Thread, metrics: &NodeMetrics) {
        const CANCELLED_RECEIVE: u64 = ACTIVE | CANCEL_ASKED | LOGGED_RECEIVE;
        if self.flags & SEEN_COMPLETE != 0 {
            let (source, tag) = ((self.sent >> 32) as c_int, self.sent as c_int);
            let cancelled = self.flags & SEEN_CANCELLED != 0;
            let status = StatusFields { source, tag, error: SUCCESS, cancelled, bytes: self.received };
            self.count_completion(thread, metrics, status);
        } else if self.flags & CANCELLED_RECEIVE == CANCELLED_RECEIVE {
            // If the receive has got a message after all, the replay finds that its channel lacks a receive.
            thread.log(Event::Cancelled { request: self.id + 1 });
        }
    }

    pub fn is_persistent(self) -> bool {
        self.flags & PERSISTENT != 0
    }

    /// Empties `slot`, or makes it inactive if the request is persistent.
    #[inline(always)]
    pub fn retire(self, slot: &RequestSlot) {
        slot.set_first(retired(self.flags));
    }

    /// Removes the entry of a file request, once MPI has freed it. Another request may have its handle by then, and is
    /// left alone.
    #[inline(always)]
    pub fn release(self, handle: Handle) {
        if self.flags & FILE != 0 {
            FILE_REQUESTS.remove_if(handle, |slot| Self::from(slot.get()).id == self.id);
        }
    }

    /// Counts and logs the completion of this request, if it was active.
    #[inline(always)]
    pub fn count_completion(self, thread: &mut Thread, metrics: &NodeMetrics, status: StatusFields) {
        if status.cancelled || !count_if_plain(self.flags, self.id, thread, metrics, || status) {
            self.count_any_completion(thread, metrics, status);
        }
    }

    #[inline(never)]
    fn count_any_completion(self, thread: &mut Thread, metrics: &NodeMetrics, status: StatusFields) {
        if self.flags & ACTIVE == 0 {
            return;
        }
        self.log_completion(thread, status);
        match self.traffic() {
            Traffic { start: AtStart::Send(bytes), finish: AtCompletion::Nothing, .. } if status.cancelled => {
                self.uncount_cancelled_send(thread, bytes)
            }
            traffic => traffic.finish.count(metrics, status),
        }
    }

    /// Takes a cancelled send out of the counts of the call that has started it.
    #[cold]
    fn uncount_cancelled_send(self, thread: &Thread, bytes: u64) {
        // SAFETY: the word is zero or was set by `started`, and metrics are never freed.
        let started_at = unsafe { (self.started_at as *const NodeMetrics).as_ref() };
        // Only their own thread may write to metrics, so a send that another thread has started stays counted.
        if let Some(metrics) = started_at.filter(|metrics| thread.owns(metrics)) {
            count_sends(metrics, bytes, -1);
        }
    }
}

/// The fast path of a completion. If the request is a logged send, or a logged receive without wildcards, it counts and
/// logs the completion and returns `true`. The request must not have been cancelled.
#[inline(always)]
fn count_if_plain(
    flags: u64,
    id: RequestId,
    thread: &mut Thread,
    metrics: &NodeMetrics,
    status: impl FnOnce() -> StatusFields,
) -> bool {
    const SEND: u64 = ACTIVE | SENDS | LOGGED;
    const RECEIVE: u64 = ACTIVE | FINISH_RECEIVE << FINISH_SHIFT | LOGGED_RECEIVE;
    let request = match flags & !PERSISTENT {
        SEND => id,
        RECEIVE => {
            AtCompletion::Receive.count(metrics, StatusFields { cancelled: false, ..status() });
            id + 1
        }
        _ => return false,
    };
    thread.log(Event::Completed { request });
    true
}

/// Does the work of [`RequestState::retire`] and [`RequestState::count_completion`] for a plain send or receive, of
/// whose slot it reads only two words. Returns `false`, and changes nothing, for any other request.
///
/// It must not be used while threads may call MPI at once, since the slot then does not tell of a cancellation.
#[inline(always)]
pub fn complete_if_plain(
    handle: Handle,
    thread: &mut Thread,
    metrics: &NodeMetrics,
    status: impl FnOnce() -> StatusFields,
) -> bool {
    let Some(slot) = REQUESTS.get([handle.0]) else { return false };
    let flags = slot.word(0);
    if flags == 0 {
        return true;
    }
    let is_plain = count_if_plain(flags, slot.word(REQUEST_WORDS - 1), thread, metrics, status);
    if is_plain {
        slot.set_first(retired(flags));
    }
    is_plain
}

/// Whether a request that a test has reported as complete was null or inactive, given its handle before and after the
/// test. Completion changes the handle of any request but a persistent one.
#[inline(always)]
pub fn was_idle(before: Handle, after: Handle) -> bool {
    before == after && slot(before).is_none_or(|slot| slot.word(0) & ACTIVE == 0)
}

/// The flags of a request after its completion.
#[inline(always)]
fn retired(flags: u64) -> u64 {
    if flags & PERSISTENT != 0 { flags & !ACTIVE } else { 0 }
}

#[inline(always)]
pub fn slot(handle: Handle) -> Option<&'static RequestSlot> {
    REQUESTS.get([handle.0]).or_else(|| FILE_REQUESTS.get(handle))
}

/// Notes a new persistent request. Nothing is counted or logged until it is started.
pub fn prepare(thread: &mut Thread, mpi: &MpiLibrary, handle: Handle, traffic: Traffic) -> Result<(), OutOfMemory> {
    persistent::prepare(thread, mpi, handle, traffic.partners)?;
    add_under_new_handle(handle, RequestState::new(Persistence::Persistent, traffic))
}

/// Notes a new request that is not persistent, and counts and logs its start. Even a request with nothing to count
/// replaces whatever had its handle.
#[inline(always)]
pub fn add(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    handle: Handle,
    traffic: Traffic,
    metrics: &'static NodeMetrics,
) -> Result<(), OutOfMemory> {
    store(mpi, handle, start(thread, mpi, traffic, metrics)?)
}

/// The first half of [`add`], which counts and logs.
#[inline(always)]
pub fn start(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    traffic: Traffic,
    metrics: &'static NodeMetrics,
) -> Result<RequestState, OutOfMemory> {
    traffic.start.count(metrics);
    let mut request =
        RequestState { id: thread.new_request(), ..RequestState::new(Persistence::Once, traffic).started(metrics) };
    traffic.partners.events(
        thread,
        mpi,
        #[inline(always)]
        |thread, event| request.log_start(thread, event),
    )?;
    Ok(request)
}

/// The second half of [`add`], which puts the request into the slot of its handle.
#[inline(always)]
pub fn store(mpi: &MpiLibrary, handle: Handle, request: RequestState) -> Result<(), OutOfMemory> {
    let only_sends = request.flags & SENDS != 0 && request.flags >> FINISH_SHIFT == 0;
    match REQUESTS.get([handle.0]) {
        // A send with the shared handle of completed requests is not stored. Its completion would tell nothing, and
        // threads would compete for the slot.
        Some(_) if only_sends && mpi.completed_send_handles.contains(&handle.0) => {}
        Some(slot) => slot.set(request.words()),
        None => add_under_new_handle(handle, request)?,
    }
    Ok(())
}

/// Stores a request whose handle may have no permanent slot. Generalised, one-sided and file requests can come from the heap
/// with ever new handles, so they must not each get one.
#[cold]
#[inline(never)]
fn add_under_new_handle(handle: Handle, request: RequestState) -> Result<(), OutOfMemory> {
    match request.flags {
        ACTIVE => FILE_REQUESTS.clear(handle),
        flags if flags & FILE != 0 => _ = FILE_REQUESTS.insert(handle, |slot| slot.set(request.words()))?,
        _ => REQUESTS.get_or_insert_with([handle.0], RequestSlot::default)?.set(request.words()),
    }
    Ok(())
}

/// Notes in a request's slot that the program has asked to cancel it.
pub fn note_cancel(slot: &RequestSlot) {
    slot.set_first(slot.get()[0] | CANCEL_ASKED);
}

/// Keeps the status of a complete request, in case the program frees it instead of waiting for it.
pub fn note_status(handle: Handle, status: StatusFields) {
    let Some(slot) = slot(handle) else { return };
    let mut request = RequestState::from(slot.get());
    match request.traffic() {
        _ if request.flags & ACTIVE == 0 => return,
        Traffic {
            finish: AtCompletion::Receive | AtCompletion::IndividualRead | AtCompletion::CollectiveRead, ..
        } => {
            request.sent = u64::from(status.source as u32) << 32 | u64::from(status.tag as u32);
            request.received = status.bytes;
        }
        Traffic { finish: AtCompletion::ReceiveOf(_), .. } => {}
        // A send is noted only if it was cancelled, since completed sends may share their handle.
        Traffic { start: AtStart::Send(_), .. } if status.cancelled => {}
        _ => return,
    }
    request.flags |= SEEN_COMPLETE | if status.cancelled { SEEN_CANCELLED } else { 0 };
    slot.set(request.words());
}
