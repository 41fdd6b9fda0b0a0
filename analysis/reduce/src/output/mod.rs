//! Rank 0's part of step 5: writes the profile and the summary from the job's definitions and the stream of values.
//!
//! `writer` collects one row at a time, and hands it both to the Cube file and to the computation of the report, so the
//! whole profile is never in memory. The other files prepare what it writes:
//!
//! - `metric_tree`, `system_tree` and `attributes` make those parts of Cube's definitions (its *anchor*);
//! - `notes` words what the reader should know about the measurement;
//! - `imbalance` derives the metrics that need a whole row;
//! - `replay_record` converts the replay's overview to the form in which the profile stores it;
//! - `node_record` sums up the nodes' energy and memory traffic;
//! - `destination` chooses the directory, and sees to it that no earlier result is overwritten.

mod attributes;
pub mod destination;
mod imbalance;
mod metric_tree;
mod node_record;
mod notes;
mod replay_record;
mod system_tree;
pub mod writer;
