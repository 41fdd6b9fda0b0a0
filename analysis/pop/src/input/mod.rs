//! Reads a Cube profile and interprets its definitions.
//!
//! A profile has a value for each metric, call path and location. Its [`popmeter_cube::Anchor`] defines those three
//! dimensions, and `metrics`, `call_tree` and `locations` each answer the questions about one of them. A
//! [`profile::Profile`] is an open file. If Score-P or Scalasca has written the file, `remapping` derives the metrics
//! that popmeter would have stored, so that no other code needs to tell the tools apart to find a metric.
//! `line_table` is the table of source lines that popmeter stores beside the metrics.

pub(crate) mod call_tree;
pub(crate) mod libraries;
pub(crate) mod line_table;
pub(crate) mod locations;
pub(crate) mod metrics;
pub(crate) mod profile;
mod remapping;
mod stored_rows;
