//! x

pub(crate) mod call_tree;
pub(crate) mod locations;
pub(crate) mod metrics;
pub(crate) mod profile;
mod remapping;
mod stored_rows;
