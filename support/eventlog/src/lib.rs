//! The event log: what the recorder writes while the program runs, and what the replay reads when it ends.
//!
//! Each thread appends [`Event`]s to a log of its own. A [`Codec`] encodes them into a block of bytes, and a full block
//! goes to the process's [`BlockStore`], which keeps blocks in memory and then on disk. Each block can be decoded
//! alone, so the replay can read the blocks in either order. The format is never stored beyond the run, and may change
//! freely.
//!
//! - `event` says what is logged.
//! - `codec` encodes it. That code runs in every MPI call, so measure before and after changing it.
//! - `store` keeps blocks within the user's budget.
//! - `log` lists the blocks of each thread of a process.
#![forbid(unsafe_code)]

mod codec;
mod event;
mod log;
mod store;

pub use codec::{Codec, MAX_EVENT_BYTES};
pub use event::{Collective, CollectivePattern, Event, RequestId, Rma, SendMode, TeamEvent};
pub use log::{Block, LOG_SHARE_OF_DISK, Log, ThreadLog};
pub use store::{BlockStore, Budget, StoreFull, StoredBytes};
