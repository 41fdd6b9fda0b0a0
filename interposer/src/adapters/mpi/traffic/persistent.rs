//! The event that each start of a persistent request logs. It is worked out once, from the arguments of the call that
//! makes the request.

use popmeter_eventlog::{Codec, Event, MAX_EVENT_BYTES};
use popmeter_primitives::{OutOfMemory, StableMap};
use popmeter_profile::Thread;

use crate::adapters::mpi::library::handle::Handle;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::objects::atomic_words::AtomicWords;
use crate::adapters::mpi::objects::comm_ids;
use crate::adapters::mpi::traffic::partners::Partners;

/// The number of words that hold one encoded event.
pub const EVENT_WORDS: usize = 4;
/// The encoded event of each persistent request, by its handle. All zeros means that there is none.
pub static START_EVENTS: StableMap<AtomicWords<EVENT_WORDS>> = StableMap::new();

/// Works out and keeps the event for a new persistent request.
pub(super) fn prepare(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    handle: Handle,
    partners: Partners,
) -> Result<(), OutOfMemory> {
    let mut start = None;
    let mut bytes = [0; MAX_EVENT_BYTES];
    partners.events(thread, mpi, |_, event| start = Some(event))?;
    if let (Some(Event::Collective { comm: comm_number, what, .. }), Partners::Collective(comm, _)) =
        (&mut start, partners)
    {
        match comm_ids::for_persistent(thread, mpi, comm, handle, what.pattern)? {
            Some(number) => *comm_number = number,
            None => start = Some(Event::Foreign),
        }
    }
    if let Some(event) = start {
        Codec::default().encode(event, &mut bytes);
    }
    let words = std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
    START_EVENTS.get_or_insert_with([handle.0], AtomicWords::default)?.set(words);
    Ok(())
}

/// Decodes an entry of [`START_EVENTS`].
#[inline(never)]
pub fn unpack_event(words: [u64; EVENT_WORDS]) -> Option<Event> {
    if words[0] == 0 {
        return None;
    }
    Codec::default().decode(&mut words.map(u64::to_le_bytes).as_flattened())
}
