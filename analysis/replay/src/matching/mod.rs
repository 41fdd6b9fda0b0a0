//! Finds each operation's *partner*: the call, usually on another rank, that it may have waited for.
//!
//! An operation is a `PendingOperation` (`operation`) on its own rank, from its start until a call completes it. It
//! comes from a `pool`, and is matched on the one rank that gets the announcements of all sides:
//!
//! | Operation | Matched on | Its partner is |
//! |---|---|---|
//! | A receive or a probe | the receiver (`p2p`) | the start of the send |
//! | A send | the receiver (`p2p`) | the posting of the receive |
//! | A collective call | the instance's coordinator (`collectives`) | the last entry of a member that it depends on |
//! | A passive-target call | the target (`rma_target`) | a conflicting unlock, or the target's next MPI call |
//!
//! That rank writes the partner into the operation if the operation is its own, and otherwise sends a reply. It also
//! adds the edges along which ideal times will flow (`crate::ideal`). The `Matcher` (`matcher`) holds one rank's state
//! for all of this, and routes the messages. Whether a call has in fact waited for its partner is decided in
//! `crate::waits`.
//!
//! Very many operations can be pending for very many chunks. So the work in a chunk never goes through all of them, but
//! only through those that have changed in it.

pub mod collectives;
pub mod matcher;
pub mod operation;
pub mod p2p;
pub mod pool;
pub mod rma_target;
