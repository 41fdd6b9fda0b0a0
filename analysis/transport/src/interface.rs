//! What a transport must provide, and how a failure is passed from rank to rank.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;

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

/// An operation of a [`Transport`] that may have to wait for another rank.
pub type TransportFuture<'a, T> = Pin<Box<dyn Future<Output = Outcome<T>> + 'a>>;

/// Point-to-point messages of two kinds, which never match each other. Within a kind, those from one rank to another
/// arrive in the order in which they were sent.
///
/// - `send` and `receive` block, and name the partner.
/// - The others do not block, and receive from any source. The replay needs them, as it cannot know who will send.
///
/// Protocols take a `dyn Transport`. They are large, and generic ones would be compiled again for each transport.
pub trait Transport {
    fn rank(&self) -> u32;
    fn size(&self) -> u32;
    /// Sends synchronously, like `MPI_Ssend`: the send completes only once `to` receives the message, so that a fast
    /// sender cannot fill a slow receiver's memory.
    fn send(&self, to: u32, message: Vec<u8>) -> TransportFuture<'_, ()>;
    fn receive(&self, from: u32) -> TransportFuture<'_, Vec<u8>>;
    /// Starts a send and returns at once, like `MPI_Isend`. The protocol must bound how much is in flight.
    fn start_send(&self, to: u32, message: Vec<u8>) -> Outcome<()>;
    /// Returns the sender and the content of a message that has arrived, or `None` at once if there is none.
    fn try_receive_any(&self) -> TransportFuture<'_, Option<(u32, Vec<u8>)>>;
    /// Waits for a message from any rank. Returns `None` after a timeout that is long for a network, such as a second.
    fn receive_any_or_time_out(&self) -> TransportFuture<'_, Option<(u32, Vec<u8>)>>;
}

/// Runs a local step of a protocol on `rank`. A panic becomes a failure, so that the rank can go on
/// relaying the messages of the others.
pub fn attempt<T>(rank: u32, step: impl FnOnce() -> T) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(step)).map_err(|panic| Failure { rank, reason: describe_panic(&*panic) })
}
