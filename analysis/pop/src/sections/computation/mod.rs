//! The sections on the useful time: in which functions, libraries and lines it is spent, and how well the processor
//! runs it.

pub(crate) mod counters;
pub(crate) mod hidden_losses;
pub(crate) mod hot_functions;
pub(crate) mod hot_spots;
pub(crate) mod instruction_mix;
pub(crate) mod library_times;
pub(crate) mod source_lines;
