//! Turns numbers, call paths and sentences into text. Nothing here knows of reports.
//!
//! Names come from files that anyone may have written, so text for a terminal passes through
//! [`popmeter_cube::storable`], which replaces control characters. `wrapping` does that for sentences, and `json`
//! escapes them instead.

pub mod call_paths;
pub(crate) mod json;
pub(crate) mod markdown;
pub mod names;
pub mod units;
pub(crate) mod wrapping;
