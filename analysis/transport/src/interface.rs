//! What a transport must provide, and how a failure is passed from rank to rank.

use std::panic::{AssertUnwindSafe, catch_unwind};

use popmeter_primitives::describe_panic;
use serde::{Deserialize, Serialize};

/// Why a rank could not do its part. Any message may carry a failure in place of its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("rank {rank}: {reason}")]
pub struct Failure {
    pub rank: u32,
    pub reason: String,
}

/// The result of a step of a protocol, which may be the failure of any rank.
pub type Outcome<T> = Result<T, Failure>;

/// Blocking point-to-point messages. Those from one rank to another arrive in the order in which they were sent.
#[expect(async_fn_in_trait, reason = "futures stay on the thread that made them")]
pub trait Transport {
    fn rank(&self) -> u32;
    fn size(&self) -> u32;
    /// Sends synchronously, like `MPI_Ssend`: the send completes only once `to` receives the message, so that a fast
    /// sender cannot fill a slow receiver's memory.
    async fn send(&self, to: u32, message: Vec<u8>) -> Outcome<()>;
    async fn receive(&self, from: u32) -> Outcome<Vec<u8>>;
}

/// Non-blocking messages, which are received from any source. The replay needs these, as it cannot know who will send.
///
/// They never match the messages of [`Transport`]. Those from one sender stay in order.
#[expect(async_fn_in_trait, reason = "futures stay on the thread that made them")]
pub trait NonblockingTransport: Transport {
    /// Starts a send and returns at once, like `MPI_Isend`. The protocol must bound how much is in flight.
    fn start_send(&self, to: u32, message: Vec<u8>) -> Outcome<()>;
    /// Returns the sender and the content of a message that has arrived, or `None` at once if there is none.
    async fn try_receive_any(&self) -> Outcome<Option<(u32, Vec<u8>)>>;
    /// Waits for a message from any rank. Returns `None` after a timeout that is long for a network, such as a second.
    async fn receive_any_or_time_out(&self) -> Outcome<Option<(u32, Vec<u8>)>>;
}

/// Runs a local step of a protocol on `rank`. A panic becomes a failure, so that the rank can go on
/// relaying the messages of the others.
pub fn attempt<T>(rank: u32, step: impl FnOnce() -> T) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(step)).map_err(|panic| Failure { rank, reason: describe_panic(&*panic) })
}
