//! Windows: the short stretches of a run that are replayed if the whole run cannot be.
//!
//! The event log has chosen them (see `sampling` in `popmeter-eventlog`). Each is a *cell*, whose results count, with a
//! margin on each side. The ranks must agree on which to take and where each begins (`plan`), and must learn which
//! messages were under way at that moment (`alignment`). A window is then replayed like a whole run.

pub mod alignment;
pub mod plan;
