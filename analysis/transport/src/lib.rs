//! Messages between ranks, for code that runs unchanged over MPI and over a simulator.
//!
//! Protocols are plain `async` functions over [`Transport`]. [`block_on`] drives one rank of a real job, and
//! [`simulate`] drives every rank of an imagined one.
#![forbid(unsafe_code)]

mod executor;
mod simulator;
mod tree;

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};

pub use executor::block_on;
pub use simulator::{Simulated, Simulation, simulate};
pub use tree::Tree;

/// Why a rank could not do its part. Any message may carry one in place of its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("rank {rank}: {reason}")]
pub struct Failure {
    pub rank: u32,
    pub reason: String,
}

pub type Outcome<T> = Result<T, Failure>;

/// Ordered messages between pairs of ranks.
#[expect(async_fn_in_trait, reason = "futures stay on the thread that made them")]
pub trait Transport {
    fn rank(&self) -> u32;
    fn size(&self) -> u32;
    /// Completes only once `to` receives the message, so that a fast sender cannot fill a slow receiver's memory.
    async fn send(&self, to: u32, message: Vec<u8>) -> Outcome<()>;
    async fn receive(&self, from: u32) -> Outcome<Vec<u8>>;
}

/// Messages that any rank may send at any time, apart from the ordered ones. Those of one sender stay in order.
#[expect(async_fn_in_trait, reason = "futures stay on the thread that made them")]
pub trait Mailbox: Transport {
    /// Returns at once. It is for the protocol to bound what is under way.
    fn post(&self, to: u32, message: Vec<u8>) -> Outcome<()>;
    /// A message that has arrived, and its sender.
    async fn collect(&self) -> Outcome<Option<(u32, Vec<u8>)>>;
    /// Like `collect`, but `None` only after a lull: a silence that is long for a network, such as a second.
    async fn await_post(&self) -> Outcome<Option<(u32, Vec<u8>)>>;
}

/// Runs a local step of a protocol on `rank`. A panic becomes a failure, so that the rank can go on relaying.
pub fn attempt<T>(rank: u32, step: impl FnOnce() -> T) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(step)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Failure { rank, reason: format!("internal error: {}", text.unwrap_or("no description")) }
    })
}
