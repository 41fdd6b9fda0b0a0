//! What ranks send each other in the backward pass.

use borsh::{BorshDeserialize, BorshSerialize};

/// A message about the chunk that all ranks are in.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum BackwardMessage {
    /// The sender's wait `number`, which the receiver has caused, has led to `factor` times its length in further
    /// waiting.
    Propagation { number: u32, factor: f64 },
    /// The critical path goes on backwards from `time` on this location of the receiver.
    PathContinues { location: u32, time: u64 },
    /// The critical path has reached the start of the chunk, so no rank need wait for it any more. Each rank passes
    /// this on to its other neighbours in a tree of the ranks.
    PathLeftChunk,
}
