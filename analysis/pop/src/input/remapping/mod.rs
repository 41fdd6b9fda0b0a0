//! Shows the profiles of Score-P and Scalasca with the metrics of popmeter's own.
//!
//! A raw profile of Score-P stores little more than `time` and `visits`. Cube's remapper derives the metric tree from
//! those by the kind of each region, so that the time in `MPI_Send` becomes point-to-point time, for example. This
//! module does the same while the file is read, one row at a time:
//!
//! - `shown` lists the metrics to show, and the rule by which each is derived.
//! - `classes` says which metric gets the time of a region.
//! - `plan` chooses a `formula` for each metric, once per file, by what the file has.
//! - `evaluate` computes the row of such a formula at a cnode.

mod classes;
pub(super) mod evaluate;
pub(super) mod formula;
pub(super) mod plan;
mod shown;
