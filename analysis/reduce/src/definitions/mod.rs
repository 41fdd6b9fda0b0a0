//! Step 4 of the reduction: unifies the ranks' definitions, which are all that describes a profile but its values.
//!
//! Each rank makes the `Definitions` of itself alone (`job.rs`). They are merged on the way up the tree of ranks, so
//! that rank 0 has those of the job. Rank 0 then numbers the call paths as the profile will, the numbers travel back
//! down, and each rank turns its values into cells for the stream (`unify.rs`). `setup.rs` words how a rank was set
//! up, which is one part of its definitions.

mod gpus;
pub mod job;
mod setup;
pub mod unify;
