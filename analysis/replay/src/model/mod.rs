//! The types that all passes share. Nothing here communicates.
//!
//! A rank brings a `ReplayInput` (`input`) and gets back its `Findings` (`findings`), which grow in `RankTotals`
//! (`totals`) meanwhile. As in Cube, each result is a number for one metric, one call path and one thread:
//!
//! - The metric is a `Measure`.
//! - The call path is an *activity* (`activity`): a call, or the computation between two calls. The log names calls by
//!   their *node* in the recorder's call tree.
//! - The thread is a *location*, an index within its rank. Location 0 is the master, and its OpenMP workers follow.
//!
//! All times are nanoseconds on the clock of rank 0 (see `clocks/`), unless they are called ticks. The *measurement
//! window* is the part of the run that is measured. It ends with the *closing call*, normally `MPI_Finalize`.

pub mod activity;
pub mod call;
pub mod context;
pub mod findings;
pub mod hash;
pub mod in_place;
pub mod input;
pub mod per_network;
pub mod timebase;
pub mod totals;
