//! x

pub(crate) mod call_paths;
pub(crate) mod json;
pub mod units;
pub(crate) mod wrapping;
