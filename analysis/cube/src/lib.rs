//! The Cube 4 profile format (`.cubex`), which Score-P and Scalasca write too. This crate knows nothing of popmeter.
//!
//! A profile is an array of values over three trees: metrics, call paths (*cnodes*) and locations (usually threads).
//! The [`Anchor`] defines the trees. A [`Row`] has the values of one metric at one cnode, one for each location. Values
//! are written and read row by row, so neither [`Writer`] nor [`Reader`] ever holds a whole profile. [`algebra`] makes
//! new profiles from existing ones.
//!
//! # Example
//!
//! This writes a profile in which two threads spend time in `main`, and reads it back.
//!
//! ```
//! use std::io::Cursor;
//!
//! use popmeter_cube::{Anchor, Cnode, Group, Location, MetricDefinition, Reader, Region, Row, SystemNode, Writer};
//!
//! let thread = |rank| Location { group: 0, name: format!("Thread {rank}"), rank, kind: "thread".into() };
//! let anchor = Anchor {
//!     metrics: vec![MetricDefinition { name: "time".into(), unit: "sec".into(), ..MetricDefinition::default() }],
//!     regions: vec![Region { name: "main".into(), ..Region::default() }],
//!     cnodes: vec![Cnode { parent: None, region: 0, site: None }],
//!     system: vec![SystemNode { parent: None, name: "node01".into(), class: "node".into() }],
//!     groups: vec![Group { node: 0, name: "MPI Rank 0".into(), rank: 0, kind: "process".into() }],
//!     locations: vec![thread(0), thread(1)],
//!     ..Anchor::default()
//! };
//! let (time, main) = (0, 0);
//! let mut writer = Writer::new(Cursor::new(Vec::new()));
//! writer.row(&anchor, time, main, &Row::Real(vec![1.5, 0.5]))?;
//! let file = writer.finish(&anchor)?;
//!
//! let (anchor, mut reader) = Reader::open(file)?;
//! let time = anchor.metric("time").expect("it was written above");
//! let mut totals = Vec::new();
//! reader.rows(&anchor, time, |cnode, row| totals.push((&*anchor.region_of(cnode).name, row.reals().sum())))?;
//! assert_eq!(totals, [("main", 2.0)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

pub mod algebra;
mod error;
mod format;
pub mod limits;
mod model;
mod reader;
mod writer;

pub use error::Error;
pub use format::anchor_writer::{is_unprintable, storable};
pub use model::{
    Anchor, Cnode, Dimension, Group, Location, MetricDefinition, Region, Row, Site, Storage, SystemNode, Topology,
    ValueType,
};
pub use reader::Reader;
pub use writer::Writer;
