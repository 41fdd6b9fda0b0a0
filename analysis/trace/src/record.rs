//! The calls of one rank in one window.
//!
//! The calls of all threads are in one list, in the order of their entries. A [`Record::Call`] comes first, and the records up
//! to the next say what that call did. Wildcards have been resolved, and cancelled requests removed.
//!
//! Sends, receives and collective calls are *operations*, and are numbered from 0 in the order of the list. So are channels,
//! and so are communicators.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    /// `delay` is the time since the entry into the previous call of the list, or since the start of the window.
    Call {
        thread: u32,
        node: u32,
        delay: u64,
        length: u64,
    },
    /// Defines the next channel, which is all messages with one communicator, source, destination and tag. `key` is the same on
    /// both sides. The window's receive number n matches its send number n - `under_way`, which only the receiver states.
    Channel {
        key: u64,
        under_way: i64,
    },
    /// Defines the next communicator. So many collective operations were started on it before the window.
    Communicator {
        key: u64,
        rank: u32,
        earlier: u64,
    },
    Send {
        channel: u32,
        bytes: u64,
        mode: SendMode,
        is_blocking: bool,
    },
    Receive {
        channel: u32,
        is_blocking: bool,
    },
    /// The call has found the message that the channel's next receive gets.
    Probe {
        channel: u32,
    },
    /// `bytes` is the size of the larger of the rank's two buffers.
    Collective {
        communicator: u32,
        pattern: Pattern,
        is_root: bool,
        bytes: u64,
        is_blocking: bool,
    },
    /// The call has completed an operation that does not block. 1 stands for the latest operation.
    Complete {
        operations_ago: u32,
    },
    /// The call may have waited for a partner that the trace does not name, as in a one-sided epoch.
    UnknownPartner,
    /// The thread has started an OpenMP team. A `team` number is used again only after its region has ended.
    Fork {
        team: u32,
    },
    /// The thread has started on the body of the team's region.
    Begin {
        team: u32,
    },
    /// The call was a barrier of the thread's innermost team.
    TeamBarrier,
    /// The thread has reached the barrier that closes the region.
    Arrive,
    /// The thread that forked the team has left the region.
    Join,
    /// The call has taken whichever message came first, and would take another if that came sooner.
    Wildcard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SendMode {
    Standard,
    Synchronous,
    Buffered,
}

/// Who depends on whom in a collective operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    /// Each member depends on all others, and gets no data.
    Barrier,
    /// The same with data, as in `MPI_Allreduce` and `MPI_Alltoall`.
    AllToAll,
    OneToAll,
    AllToOne,
    Scan,
    /// The member has neither sent nor received data, and so need not have waited.
    Empty,
    /// The call that ends the measurement.
    Finalize,
}

impl Record {
    /// Appends its encoding to `bytes`.
    pub fn write(&self, bytes: &mut Vec<u8>) {
        *bytes = postcard::to_extend(self, std::mem::take(bytes)).expect("a vector takes any record");
    }

    /// Takes one record off the front of `bytes`.
    pub fn read(bytes: &mut &[u8]) -> Result<Self, crate::Error> {
        let (record, rest) =
            postcard::take_from_bytes(bytes).or(Err(crate::Error::Damaged("a call cannot be read")))?;
        *bytes = rest;
        Ok(record)
    }
}
