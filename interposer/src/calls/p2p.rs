//! Point-to-point traffic (MPI 5.0, chapters 3 and 4). Nothing is counted to or from `MPI_PROC_NULL`.
//!
//! That is judged from the arguments: MPICH 4.0 reports source 0 for a non-blocking receive from it.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::arguments::{Data, Handles};
use crate::library::Mpi;
use crate::traffic::{Finish, Start, Traffic};

/// Set once a receive has been counted at its posted size.
pub static POSTED_SIZE_USED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn send(mpi: &Mpi, data: Data, to: i64) -> Traffic {
    if to == i64::from(mpi.abi.proc_null) { Traffic::NONE } else { Traffic::starting(Start::Send(mpi.bytes(data))) }
}

#[inline(always)]
pub fn receive(mpi: &Mpi, from: i64) -> Traffic {
    if from == i64::from(mpi.abi.proc_null) { Traffic::NONE } else { Traffic::finishing(Finish::Receive) }
}

/// To be asked before the call, which overwrites the handle.
pub fn receive_matched(mpi: &Mpi, message: Handles) -> Traffic {
    if message.input() == Some(mpi.message_no_proc) { Traffic::NONE } else { Traffic::finishing(Finish::Receive) }
}

/// `MPI_Isendrecv`.
pub fn exchange(mpi: &Mpi, outgoing: Data, to: i64, incoming: Data, from: i64) -> Traffic {
    let mut traffic = send(mpi, outgoing, to).and(receive(mpi, from));
    if !mpi.abi.reports_isendrecv && matches!(traffic.finish, Finish::Receive) {
        POSTED_SIZE_USED.store(true, Ordering::Relaxed);
        traffic.finish = Finish::ReceiveOf(mpi.bytes(incoming));
    }
    traffic
}
