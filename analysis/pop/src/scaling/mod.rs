//! POP's scaling table, which compares the reports on a series of runs.
//!
//! The *size* of a run is its numbers of ranks and threads. Runs of one size are *repeats*, and the size with the
//! fewest threads is the *reference*. A [`ScalingTable`] has a column for each size and a row for each metric. It holds
//! every figure that its text, Markdown, CSV and JSON forms show, so code that draws it needs no formula. Times are in
//! seconds.
//!
//! `runs` has the input and `table` the result. `build` makes one from the other: `size` groups and averages the
//! repeats, `rows` and `factors` compute the cells, `checks` holds them against thresholds, `losses` ranks those that
//! lose time, with the wording of `causes`, and `caveats` adds warnings and notes. `text` and `export` print the table,
//! and `verdict` the sentences below it.

mod build;
mod causes;
mod caveats;
mod checks;
mod devices;
mod export;
mod factors;
mod losses;
mod rows;
mod runs;
mod size;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod verdict;

pub use runs::{ProblemGrowth, ScalingError, ScalingRun};
pub use size::label;
pub use table::{
    CheckOutcome, FunctionGrowth, Grade, RepeatRange, RowUnit, ScalingCell, ScalingCheck, ScalingColumn, ScalingLoss,
    ScalingRow, ScalingTable,
};
