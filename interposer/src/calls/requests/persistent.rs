//! Requests that are made once and started many times.

use std::ffi::c_int;

use popmeter_eventlog::{Codec, Event, MAX_EVENT_BYTES};
use popmeter_primitives::{OutOfMemory, StableMap};
use popmeter_profile::{Thread, leave_and};

use super::{REQUEST_WORDS, REQUESTS, Request, Slot, slot};
use crate::arguments::{Handle, Handles};
use crate::calls::circles;
use crate::context::{Context, SUCCESS};
use crate::library::Mpi;
use crate::route::Route;
use crate::words::Words;

/// Room for the event that each start logs.
const EVENT_WORDS: usize = 4;
static START_EVENTS: StableMap<Words<EVENT_WORDS>> = StableMap::new();

/// Keeps the one event that each start of a persistent request logs. All zeros is none.
#[inline(never)]
pub(super) fn prepare(thread: &mut Thread, mpi: &Mpi, handle: Handle, route: Route) -> Result<(), OutOfMemory> {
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
    let result = cx.run(visit);
    leave_and(visit, false, |thread| {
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
    });
    result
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
