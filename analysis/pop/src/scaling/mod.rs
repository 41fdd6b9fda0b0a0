//! x

mod build;
mod caveats;
mod checks;
mod export;
mod factors;
mod rows;
mod runs;
mod size;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use runs::{ProblemGrowth, ScalingError, ScalingRun};
pub use size::label;
pub use table::{
    CheckOutcome, FunctionGrowth, Grade, RepeatRange, RowUnit, ScalingCell, ScalingCheck, ScalingColumn, ScalingRow,
    ScalingTable,
};

// Former names.
pub use {ProblemGrowth as Problem, ScalingRun as Run, ScalingTable as Table};
