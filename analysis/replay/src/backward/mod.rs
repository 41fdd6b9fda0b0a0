//! The backward pass: long-term delay costs and the critical path, after Böhme et al.
//!
//! Both depend on what happens later in the run, so they are computed from its end to its start. The pass does not read
//! the event log again. The forward pass has saved each chunk's timelines and waits (`log`), and the ranks visit those
//! chunks together in reverse (`pass`). Within a chunk, two message-driven analyses run side by side:
//!
//! - **Long-term costs** (`costs`). A wait makes its own location late, which can make others wait. A wait's
//!   *propagation factor* is the further waiting that it has caused in that way, for each nanosecond of its own. Once
//!   that is known, the waiter sends it to the causer, which charges it to the same excesses as the short-term cost
//!   (see `delay.rs`), and raises the factors of its own earlier waits.
//! - **The critical path** (`critical_path`). One token walks back along a timeline from the end of the run, and
//!   charges the work that it passes. At the end of a wait, it jumps to the location that caused the wait.
//!
//! A wait's factor depends only on waits that end strictly later, so the ranks cannot wait for each other in a cycle.
//! In a small job, the ranks send their chunks to one of them, which runs both analyses for all.

mod costs;
mod critical_path;
mod encoding;
pub mod log;
mod messages;
pub mod pass;
