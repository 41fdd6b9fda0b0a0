//! The parts of a report besides the efficiencies.
//!
//! Most files here have the public types of one part, and a *fold* that computes them. A fold is made from a profile's
//! definitions, says which metrics it `uses`, is given their rows one at a time through `add`, and has its result at
//! the end. In those methods, `metric` is an index into the profile's metrics, and `values` has one value for each
//! location. No fold keeps the rows, so memory grows with the locations plus the call paths, and not with their
//! product.
//!
//! `path_sums` has the sums per call path that several sections and the advice share. `node_record` has what a
//! profile stores of its nodes' meters outside the metrics.

pub(crate) mod computation;
pub(crate) mod devices;
pub(crate) mod io;
pub(crate) mod machine;
pub(crate) mod mpi;
pub(crate) mod node_record;
pub(crate) mod path_sums;
pub(crate) mod setup;
pub(crate) mod slices;
pub(crate) mod subtrees;
