//! The parts of a report besides the efficiencies.
//!
//! Most files here have the public types of one part, and a *fold* that computes them. A fold is made from a profile's
//! definitions, says which metrics it `uses`, is given their rows one at a time through `add`, and has its result at
//! the end. In those methods, `metric` is an index into the profile's metrics, and `values` has one value for each
//! location. No fold keeps the rows, so memory grows with the locations plus the call paths, and not with their
//! product.
//!
//! `path_sums` has the sums per call path that several sections and the advice share. `replay_record` has what a
//! profile stores of its replay outside the metrics, and `node_record` the same for the meters of its nodes.

pub(crate) mod counters;
pub(crate) mod devices;
pub(crate) mod hidden_losses;
pub(crate) mod hot_functions;
pub(crate) mod hot_spots;
pub(crate) mod instruction_mix;
pub(crate) mod io;
pub(crate) mod library_times;
pub(crate) mod machine;
pub(crate) mod mpi_functions;
pub(crate) mod node_record;
pub(crate) mod path_sums;
pub(crate) mod replay_record;
pub(crate) mod setup;
pub(crate) mod slices;
pub(crate) mod source_lines;
pub(crate) mod subtrees;
pub(crate) mod waits;
