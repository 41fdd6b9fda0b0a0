//! Point-to-point traffic (MPI 5.0, chapters 3 and 4). Nothing is counted or logged to or from `MPI_PROC_NULL`.
//!
//! That is judged from the arguments: MPICH 4.0 reports source 0 for a non-blocking receive from it.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_eventlog::{Event, SendMode};
use popmeter_primitives::StableMap;

use crate::arguments::{Data, Handle, Handles, Ints, STATUS_WORDS, StatusArgument};
use crate::calls::circles;
use crate::context::Context;
use crate::library::Mpi;
use crate::route::{Envelope, Outgoing, Route};
use crate::traffic::{Finish, Start, Traffic};
use crate::words::Words;

/// Set once a receive has been counted at its posted size.
pub static POSTED_SIZE_USED: AtomicBool = AtomicBool::new(false);

/// For each message that a probe has taken: its number in the log, or 0.
static MESSAGES: StableMap<Words<1>> = StableMap::new();

#[inline(always)]
pub fn send(mpi: &Mpi, data: Data, to: i64, tag: i64, comm: Handle, mode: SendMode) -> Traffic {
    if to == i64::from(mpi.abi.proc_null) {
        std::hint::cold_path();
        return Traffic::NONE;
    }
    let outgoing = Outgoing { envelope: Envelope { comm, peer: to, tag }, bytes: mpi.bytes(data), mode };
    Traffic::starting(Start::Send(outgoing.bytes)).along(Route::Messages(Some(outgoing), None))
}

#[inline(always)]
pub fn receive(mpi: &Mpi, from: i64, tag: i64, comm: Handle) -> Traffic {
    if from == i64::from(mpi.abi.proc_null) {
        std::hint::cold_path();
        return Traffic::NONE;
    }
    Traffic::finishing(Finish::Receive).along(Route::Messages(None, Some(Envelope { comm, peer: from, tag })))
}

pub fn receive_partitions(mpi: &Mpi, from: i64, tag: i64, comm: Handle) -> Traffic {
    let traffic = receive(mpi, from, tag, comm);
    if let Route::Messages(_, Some(envelope)) = traffic.route {
        traffic.along(Route::PartitionsFrom(envelope))
    } else {
        traffic
    }
}

/// To be asked before the call, which overwrites the handle.
pub fn receive_matched(mpi: &Mpi, message: Handles) -> Traffic {
    let Some(message) = message.input().filter(|&message| message != mpi.message_no_proc) else { return Traffic::NONE };
    let request = MESSAGES.get([message.0]).map(|request| request.get()[0]).filter(|&request| request != 0);
    Traffic::finishing(Finish::Receive).along(request.map_or(Route::None, Route::Matched))
}

/// `MPI_Isendrecv`, from the traffic of its two halves.
pub fn exchange(mpi: &Mpi, outgoing: Traffic, incoming: Traffic, posted: Data) -> Traffic {
    let mut traffic = outgoing.and(incoming);
    if !mpi.abi.reports_isendrecv && matches!(traffic.finish, Finish::Receive) {
        POSTED_SIZE_USED.store(true, Ordering::Relaxed);
        traffic.finish = Finish::ReceiveOf(mpi.bytes(posted));
    }
    traffic
}

/// A probe that blocks unless it has `found`, and that takes the message if it has `message`.
pub fn probe(
    cx: Context,
    from: i64,
    comm: Handle,
    found: Option<Ints>,
    message: Option<Handles>,
    status: StatusArgument,
) -> c_int {
    let mut room = [0; STATUS_WORDS];
    // SAFETY: the call has one status, and `room` outlives it.
    let status = unsafe { status.observe(cx, room.as_mut_ptr()) };
    cx.polls_and(found, &move |thread, _| {
        if from == i64::from(cx.mpi.abi.proc_null) {
            return Ok(());
        }
        // SAFETY: the call has found a message, and so has set its results.
        let (status, message) = unsafe { (status.get(0), message.map(|message| message.get(0))) };
        let Some(circle) = circles::find(comm).map(|circle| circle.number()) else {
            message.and_then(|message| MESSAGES.get([message.0])).inspect(|number| number.set([0]));
            thread.log_rare(Event::Foreign);
            return Ok(());
        };
        let (source, tag, number) = (status.source as u32, status.tag as u64, thread.new_request());
        if let Some(message) = message {
            MESSAGES.get_or_insert_with([message.0], Words::default)?.set([number]);
        }
        thread.log(Event::Probe { circle, source, tag, message: message.map(|_| number) });
        Ok(())
    })
}
