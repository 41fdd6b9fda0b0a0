//! One clock for the whole job: that of rank 0's host, in nanoseconds.
//!
//! Waits are differences between timestamps of different ranks, so all must be on one clock. At the start and at the
//! end of the run, `offset` measures how far each host's clock is from rank 0's. A straight line between those two
//! points corrects a constant drift.
//!
//! Over hours, the drift changes with the temperature, and that line can be off by milliseconds. So `wander` looks at
//! the program's own messages in windows all over the run. None can have arrived before it was sent, which bounds the
//! offset between two hosts from both sides, and `bounds` finds offsets that keep to those bounds.

mod bounds;
pub mod offset;
pub mod wander;
