//! Counts events with Linux's `perf_event_open`.
//!
//! `event` turns the names that the `perf` command uses into the kernel's numbers. `groups` opens events for the
//! calling thread, and reads them with one system call per group. Where that is faster, it reads the processor's
//! counter registers directly through `rdpmc`. `descriptor` holds an open event, and `timer` makes one that sends a
//! signal.

pub mod descriptor;
pub mod event;
pub mod groups;
mod rdpmc;
pub mod timer;
