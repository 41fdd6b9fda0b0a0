//! What the threads of one process share during a measurement.
//!
//! At most one `Recorder` runs at a time (`process`). It owns the call tree (`call_tree`), the table of locations and
//! the full pages of the event log, and it knows where each thread publishes its totals. `reading` turns all of that
//! into a `Recording`, from any thread and while the others run on.

pub(crate) mod call_tree;
mod pool;
pub(crate) mod process;
mod reading;
