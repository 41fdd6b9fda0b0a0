//! x

pub(crate) mod efficiencies;
#[cfg(test)]
pub(crate) mod examples;
pub(crate) mod hybrid;
#[cfg(test)]
mod hybrid_tests;
pub(crate) mod ideal_runtime;
pub(crate) mod location_sums;
pub(crate) mod standard;
pub(crate) mod teams;
pub(crate) mod time_split;
