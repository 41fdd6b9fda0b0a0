//! Starting persistent requests, and marking partitions as ready (MPI 5.0, section 3.9 and chapter 4).

use std::ffi::c_int;

use popmeter_eventlog::Event;
use popmeter_primitives::OutOfMemory;
use popmeter_profile::{NodeMetrics, Thread, leave_and};

use crate::adapters::mpi::calls::completion;
use crate::adapters::mpi::library::arguments::Handles;
use crate::adapters::mpi::library::handle::{Handle, SUCCESS};
use crate::adapters::mpi::objects::atomic_words::AtomicWords;
use crate::adapters::mpi::traffic::persistent::{EVENT_WORDS, START_EVENTS, unpack_event};
use crate::adapters::mpi::traffic::requests;
use crate::adapters::mpi::traffic::requests::{REQUEST_WORDS, REQUESTS, RequestSlot, RequestState};
use crate::adapters::mpi::wrapper::{CallContext, forward};

/// The number of words that hold a request's state and its start event during a start.
const WORDS: usize = REQUEST_WORDS + EVENT_WORDS;

/// `MPI_Start` and `MPI_Startall`. Open MPI may give a restarted request another handle, so the slots are emptied first
/// and filled afterwards.
pub fn start(cx: CallContext, count: i64, requests: Handles) -> c_int {
    let Some(visit) = cx.enter() else { return forward(cx.call) };
    let count = if requests.is_null() { 0 } else { count.max(0) as usize };
    let taken = take_out(count, requests);
    let result = cx.run();
    leave_and(visit, false, |thread| {
        let Some(scratch) = taken else { return Ok(()) };
        for (index, words) in scratch.as_chunks::<WORDS>().0[..count].iter().enumerate() {
            thread.reserve_log(1);
            // SAFETY: the program has passed `count` requests.
            put_back(thread, unsafe { requests.get(index) }, words, (result == SUCCESS).then(|| visit.metrics()))?;
        }
        thread.mpi.scratch = scratch;
        Ok(())
    });
    result
}

/// Empties the slots of the first `count` requests, and returns what they held in the thread's scratch space.
#[inline(never)]
fn take_out(count: usize, requests: Handles) -> Option<Vec<u64>> {
    let mut scratch = completion::scratch(count * WORDS)?;
    for (index, words) in scratch.as_chunks_mut::<WORDS>().0[..count].iter_mut().enumerate() {
        // SAFETY: the program has passed `count` requests.
        let handle = unsafe { requests.get(index) };
        let slot = requests::slot(handle);
        let event = START_EVENTS.get([handle.0]);
        words[..REQUEST_WORDS].copy_from_slice(&slot.map(RequestSlot::get).unwrap_or_default());
        words[REQUEST_WORDS..].copy_from_slice(&event.map(AtomicWords::get).unwrap_or_default());
        if let Some(slot) = slot {
            slot.set_first(0);
        }
    }
    Some(scratch)
}

/// Stores a request under its present `handle`. If it has been started, that is logged and counted in `started_in`.
#[inline(never)]
fn put_back(
    thread: &mut Thread,
    handle: Handle,
    words: &[u64; WORDS],
    started_in: Option<&'static NodeMetrics>,
) -> Result<(), OutOfMemory> {
    let mut request = RequestState::from(std::array::from_fn(|word| words[word]));
    let event = std::array::from_fn(|word| words[REQUEST_WORDS + word]);
    if let Some(metrics) = started_in {
        request = request.restart(thread, metrics, || unpack_event(event));
    }
    START_EVENTS.get_or_insert_with([handle.0], AtomicWords::default)?.set(event);
    REQUESTS.get_or_insert_with([handle.0], RequestSlot::default)?.set(request.words());
    Ok(())
}

/// `MPI_Pready` and its variants. Each logs the send again, and the replay takes the last as the start of the message.
pub fn ready(cx: CallContext, handle: Handle) -> c_int {
    // The request is read before the call, since another thread may complete it as soon as the last partition is ready.
    let id = requests::slot(handle).map(|slot| RequestState::from(slot.get()).id);
    let words = START_EVENTS.get([handle.0]).map(AtomicWords::get);
    cx.counts(|thread, _| {
        if let Some(mut event) = words.and_then(unpack_event)
            && let Event::Send { request, .. } = &mut event
            && id.is_some()
        {
            *request = id;
            thread.log(event);
        }
        Ok(())
    })
}
