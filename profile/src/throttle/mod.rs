//! Bounds what it costs to measure calls that a program makes very often.
//!
//! Timing a call takes tens of nanoseconds, and finding a new call path takes microseconds. That is many times the length
//! of a buffered `fputc`, an uncontended lock or a tiny task. So each thread adds up what such calls have cost, and compares
//! that with a share of the time for which it has run (`budget`). Beyond that share it *throttles* its busiest call sites: it
//! times a random part of their calls, and leaves the others *untimed* (`sites`).
//!
//! An untimed call is still counted, with its bytes, at the call path of the last timed call from its site. So total counts
//! stay exact. The recorder sees its time as computation at first. Samples that interrupt untimed calls then tell how much
//! of the computation to move to them, and `sleeps` adds the time in which they have blocked.
//!
//! The thread passes in all times, from `thread/throttling.rs`.

pub(crate) mod budget;
pub(crate) mod sites;
pub(crate) mod sleeps;
pub(crate) mod state;
