//! The event log: what the recorder writes while the program runs, and what the replay reads when it ends.
//!
//! Each thread appends [`Event`]s to a page of its own, which a [`Codec`] encodes. Full pages go to the process's
//! [`BoundedLog`], which keeps all of them while they fit its budget, and after that only windows that are spread over
//! the run. The format is never stored beyond the run, and may change freely.
//!
//! - `event` says what is logged.
//! - `codec` encodes it. That code runs in every MPI call, so measure before and after changing it.
//! - `store` keeps blocks of bytes in memory, or on disk if the user allows that.
//! - `log` lists the blocks of each thread, which is the form in which the replay reads a log.
//! - `state` follows the log, and knows at any point what a replay needs in order to start there.
//! - `sampling` cuts the log into sections, and decides which of them to keep.
//! - `made_up` writes logs for tests.
#![forbid(unsafe_code)]

mod codec;
mod event;
mod log;
mod made_up;
mod sampling;
mod state;
mod store;

pub use codec::{Codec, MAX_EVENT_BYTES};
pub use event::{Collective, CollectivePattern, Event, RequestId, Rma, SendMode, TeamEvent};
pub use log::{Block, Log, ThreadLog};
pub use made_up::MadeUpLog;
pub use sampling::{BoundedLog, ClockReading, RecordedLog, SamplePoints, Sections, WindowLog};
pub use state::{GroupTally, MessageTally, NEIGHBOUR_TAG, SentTotals, WIN_COMPLETE_TAG, WIN_POST_TAG, tag_group};
pub use store::{BlockStore, Budget, StoreFull, StoreUsage, StoredBytes};
