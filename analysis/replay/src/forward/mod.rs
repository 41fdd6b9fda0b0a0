//! The forward pass: all ranks go through the run together, one *chunk* of time after another.
//!
//! Scalasca replays each message with a blocking message of its own. Here the ranks instead agree on a time, the
//! *horizon*, at which the busiest of them has taken a fixed number of steps, and replay all that happens up to there
//! in a few batched rounds. (A typical call is three steps: entering it, starting an operation, and leaving it.) That
//! works because whatever a call has waited for began before the call ended. So all that is needed to analyse the calls
//! that end in a chunk has been announced in that chunk or an earlier one.
//!
//! `ForwardPass::replay_chunk` (`pass`) does the following for each chunk. Phases 1 to 4 each end with a delivery of
//! all messages.
//!
//! 1. **Announce.** Read the log up to the horizon (`steps`), and follow each thread through its calls (`dispatch`).
//!    Each operation that starts (`start`, `rma_origin`) is announced to the rank that can match it.
//! 2. **Match.** Pair the announcements, and reply to the ranks that need to know (`crate::matching`).
//! 3. **Find the waits.** Every operation now knows its partner, so go through the chunk's calls again
//!    (`crate::waits`). Tell each rank that was waited for until when.
//! 4. **Report the waits.** Send each wait's causer what the waiting thread did beforehand (`crate::delay`).
//! 5. **Charge the delays** on the causers, and save the chunk for the backward pass.
//! 6. **Re-time** the chunk on the ideal networks (`crate::ideal`).
//!
//! Only operations that are still active outlast a chunk, so memory does not grow with the number of calls.

mod dispatch;
mod open_call;
pub mod pass;
mod rma_origin;
mod start;
mod steps;

pub use steps::{LogStep, NEVER_COMPLETED, StepReader};
