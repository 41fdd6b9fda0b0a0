//! x

pub(crate) mod counters;
pub(crate) mod hot_spots;
pub(crate) mod io;
pub(crate) mod machine;
pub(crate) mod path_sums;
pub(crate) mod replay_record;
pub(crate) mod slices;
pub(crate) mod waits;
