//! Pieces: what ranks leave on disk when they cannot take part in a reduction, and how a profile is made from that.
//!
//! A *piece* is the snapshot of one rank: its input to the reduction, as a JSON file. Ranks save one periodically, and
//! when they abort or get SIGTERM. All pieces of a run are in one directory. The `popmeter` command later merges them,
//! by running the usual reduction on simulated ranks. A piece has no event log, so such a profile has no wait states.
//!
//! `format` defines the file, `saving` is the side of the measured program, and `merging` that of the command.

mod format;
mod merging;
mod saving;

pub use merging::{find, merge};
pub use saving::PiecePath;
