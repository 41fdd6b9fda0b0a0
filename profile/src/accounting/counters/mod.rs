//! Reads a thread's hardware counters at the start and the end of its computations, as far as that is cheap.
//!
//! Where the computations after a call path are too short to read them all, a random part of them is read, and the
//! counts are scaled up. That is stratified sampling: short and long computations are scaled separately, and the first
//! few, which include the warm-up, stand only for themselves.
//!
//! The counts are the program's own. A reading is the last thing that popmeter does before it returns to the program, and
//! the first when it is entered again. The few instructions that remain between two readings are the same each time. They
//! are counted at start-up, around an empty computation, and subtracted.
//!
//! `reader` decides when to read, and `totals` has the sums.

mod reader;
#[cfg(test)]
mod tests;
mod totals;

pub(crate) use reader::CounterReader;
pub(crate) use reader::EntryKind;
pub use reader::OwnCounts;
pub(crate) use totals::{CounterTotals, EventRates, PathCounters};
