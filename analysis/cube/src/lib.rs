//! The Cube 4 profile format (`.cubex`).
//!
//! A profile is an array of values over three trees: metrics, call paths (*cnodes*) and locations. The [`Anchor`]
//! defines the trees. Values travel one [`Row`] at a time, so neither [`Writer`] nor [`Reader`] holds a whole profile.
#![forbid(unsafe_code)]

pub mod algebra;
mod anchor;
mod anchor_reader;
mod anchor_writer;
mod archive;
mod layout;
pub mod limits;
mod reader;
mod row;
mod writer;

pub use anchor::{Anchor, Cnode, Dimension, Group, Location, Metric, Region, Site, Storage, SystemNode, Topology};
pub use anchor_writer::{is_unprintable, storable};
pub use reader::Reader;
pub use row::{Row, ValueType};
pub use writer::Writer;

const ANCHOR_MEMBER: &str = "anchor.xml";
const INDEX_MARKER: &[u8] = b"CUBEX.INDEX";
const DATA_MARKER: &[u8] = b"CUBEX.DATA";
const SPARSE_INDEX: u8 = 1;

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("it is not a Cube 4 profile ({0})")]
    Foreign(&'static str),
    #[error("it is cut short ({0})")]
    Cut(String),
    #[error("it is damaged ({0})")]
    Damaged(String),
    #[error("it uses a feature that cannot be read ({0})")]
    Unsupported(String),
    #[error("it is beyond the reader's limits ({0})")]
    TooLarge(String),
}

fn damaged(what: impl ToString) -> Error {
    Error::Damaged(what.to_string())
}
