//! A profile in memory: the anchor, which defines the metrics, call paths and locations, and the rows of values.

mod anchor;
mod row;

pub use anchor::{
    Anchor, Cnode, Dimension, Group, Location, MetricDefinition, Region, Site, Storage, SystemNode, Topology,
};
pub(crate) use row::ByteOrder;
pub use row::{Row, ValueType};
