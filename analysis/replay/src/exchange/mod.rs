//! How the ranks of a replay communicate, such that none is ever left waiting.
//!
//! The replay sends a few tiny messages for each call of the program. All messages for one rank are therefore appended
//! to one *batch* (`batches`), and only batches travel. An `Exchange` (`rounds`) moves them in one of two ways:
//!
//! - In a *round*, every rank runs a `local` step that fills its send buffers, and then `deliver_all` returns once all
//!   batches of all ranks have arrived. No rank needs to know who will send to it.
//! - In *message-driven* work (`run_to_completion`), each message can trigger further ones, and each rank knows by
//!   itself when it is done. Ideal times and the backward pass work like this, since their chains can be of any length.
//!   In a small job, one rank does all of that work in memory instead (`driven`), and only rounds are needed.
//!
//! A rank that fails skips all its further local steps, but still goes on to the next `allreduce` or `deliver_all`.
//! There all ranks learn of the failure, and leave together.

pub mod batches;
pub mod driven;
pub mod rounds;
