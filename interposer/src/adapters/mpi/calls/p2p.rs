//! Point-to-point traffic (MPI 5.0, chapters 3 and 4).
//!
//! Nothing is counted or logged for a message to or from `MPI_PROC_NULL`. That is judged from the arguments and not
//! from the status, since MPICH 4.0 reports source 0 for a nonblocking receive from it.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_eventlog::{Event, SendMode};
use popmeter_primitives::{OutOfMemory, StableMap};
use popmeter_profile::Thread;

use crate::adapters::mpi::library::arguments::{Handles, Ints, STATUS_WORDS, StatusArgument, StatusPointer};
use crate::adapters::mpi::library::datatypes::Data;
use crate::adapters::mpi::library::handle::Handle;
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::objects::atomic_words::AtomicWords;
use crate::adapters::mpi::objects::comm_ids;
use crate::adapters::mpi::traffic::counts::{AtCompletion, AtStart, Traffic};
use crate::adapters::mpi::traffic::partners::{MessageEnvelope, Outgoing, Partners};
use crate::adapters::mpi::wrapper::{CallContext, HotPath};

/// Set once a receive has been counted at the size that was posted, because its status does not tell the real one.
pub static POSTED_SIZE_USED: AtomicBool = AtomicBool::new(false);

/// For each `MPI_Message` that a matching probe has returned: its id in the event log, or 0 if it is not logged.
static MESSAGES: StableMap<AtomicWords<1>> = StableMap::new();

#[inline(always)]
pub fn send(mpi: &MpiLibrary, data: Data, to: i64, tag: i64, comm: Handle, mode: SendMode) -> Traffic {
    if to == i64::from(mpi.abi.proc_null) {
        popmeter_arch::cold_path();
        return Traffic::NONE;
    }
    let outgoing = Outgoing { envelope: MessageEnvelope { comm, peer: to, tag }, bytes: data.bytes(mpi), mode };
    Traffic::starting(AtStart::Send(outgoing.bytes)).with_partners(Partners::Messages(Some(outgoing), None))
}

#[inline(always)]
pub fn receive(mpi: &MpiLibrary, from: i64, tag: i64, comm: Handle) -> Traffic {
    if from == i64::from(mpi.abi.proc_null) {
        popmeter_arch::cold_path();
        return Traffic::NONE;
    }
    Traffic::finishing(AtCompletion::Receive)
        .with_partners(Partners::Messages(None, Some(MessageEnvelope { comm, peer: from, tag })))
}

pub fn receive_partitions(mpi: &MpiLibrary, from: i64, tag: i64, comm: Handle) -> Traffic {
    let traffic = receive(mpi, from, tag, comm);
    if let Partners::Messages(_, Some(envelope)) = traffic.partners {
        traffic.with_partners(Partners::PartitionsFrom(envelope))
    } else {
        traffic
    }
}

/// The traffic of `MPI_Mrecv` or `MPI_Imrecv`. To be called before the real call, which overwrites the message's
/// handle.
pub fn receive_matched(mpi: &MpiLibrary, message: Handles) -> Traffic {
    let Some(message) = message.input().filter(|&message| message != mpi.message_no_proc) else { return Traffic::NONE };
    let request = MESSAGES.get([message.0]).map(|request| request.get()[0]).filter(|&request| request != 0);
    Traffic::finishing(AtCompletion::Receive).with_partners(request.map_or(Partners::None, Partners::Matched))
}

/// Combines the two halves of `MPI_Isendrecv`. `posted` describes its receive buffer.
pub fn exchange(mpi: &MpiLibrary, outgoing: Traffic, incoming: Traffic, posted: Data) -> Traffic {
    let mut traffic = outgoing.and(incoming);
    if !mpi.abi.reports_isendrecv && matches!(traffic.finish, AtCompletion::Receive) {
        POSTED_SIZE_USED.store(true, Ordering::Relaxed);
        traffic.finish = AtCompletion::ReceiveOf(posted.bytes(mpi));
    }
    traffic
}

/// Measures a probe. A nonblocking one has the flag `found`, and a matching one has `message`.
pub fn probe(
    cx: CallContext,
    from: i64,
    comm: Handle,
    found: Option<Ints>,
    message: Option<Handles>,
    status: StatusArgument,
) -> c_int {
    let mut room = [0; STATUS_WORDS];
    // SAFETY: the call has one status, and `room` outlives it.
    let status = unsafe { status.observe(cx.call, &cx.mpi.abi, room.as_mut_ptr()) };
    // SAFETY: this runs only if the call has found a message, and so has set its results.
    cx.polls_and(found, &move |thread, _| unsafe { log_probe(thread, cx.mpi, from, comm, message, status) })
}

/// Measures `MPI_Iprobe`. The message that it finds is logged only at the end of a polling loop, which has waited for
/// it.
///
/// `arguments` reads the source, the communicator, the flag and the status. It is called again after the real call, so
/// that they need no registers during it.
#[inline(always)]
pub fn iprobe(cx: CallContext, arguments: impl Fn(CallContext) -> (i64, Handle, Ints, StatusArgument) + Copy) -> c_int {
    let (_, _, found, status) = arguments(cx);
    let mut room = MaybeUninit::<[u64; STATUS_WORDS]>::uninit();
    // SAFETY: the call has one status, and `room` outlives it.
    unsafe { status.observe(cx.call, &cx.mpi.abi, room.as_mut_ptr().cast()) };
    let call = cx.call;
    HotPath(cx).polls(found, move |thread| {
        let Some(cx) = CallContext::of(call) else { return Ok(()) };
        let (from, comm, _, status) = arguments(cx);
        // SAFETY: this runs only if the call has found a message, and so has set its status.
        unsafe { log_probe(thread, cx.mpi, from, comm, None, status.observed(&cx.mpi.abi)) }
    })
}

/// Logs the message that a probe has found.
///
/// # Safety
/// The probe must have set `status` and `message`.
#[inline(always)]
unsafe fn log_probe(
    thread: &mut Thread,
    mpi: &MpiLibrary,
    from: i64,
    comm: Handle,
    message: Option<Handles>,
    status: StatusPointer,
) -> Result<(), OutOfMemory> {
    if from == i64::from(mpi.abi.proc_null) {
        return Ok(());
    }
    // SAFETY: the caller vouches that the probe has set its results.
    let (status, message) = unsafe { (status.get(0), message.map(|message| message.get(0))) };
    let Some(comm_number) = comm_ids::find(comm).map(|known_comm| known_comm.number()) else {
        if let Some(number) = message.and_then(|message| MESSAGES.get([message.0])) {
            number.set([0]);
        }
        thread.log_rare(Event::Foreign);
        return Ok(());
    };
    let (source, tag) = (status.source as u32, status.tag as u64);
    let number = thread.new_request();
    if let Some(message) = message {
        MESSAGES.get_or_insert_with([message.0], AtomicWords::default)?.set([number]);
    }
    if from == i64::from(mpi.abi.any_source) {
        thread.log_rare(Event::AnySource);
    }
    thread.log(Event::Probe { comm: comm_number, source, tag, message: message.map(|_| number) });
    Ok(())
}
