//! Keeps blocks of bytes within the user's budget: in memory while that lasts, and then in a temporary file.
//!
//! The store holds the blocks of the event log, and later the replay's working data. `blocks` does the accounting,
//! `spill` owns the file, and `error` explains to the user why a block found no room.

mod blocks;
mod error;
mod spill;

pub use blocks::{BlockStore, Budget, StoreUsage, StoredBytes};
pub use error::StoreFull;
