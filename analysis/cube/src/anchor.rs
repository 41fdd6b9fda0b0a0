//! The three trees of a profile. Each is a list in pre-order whose entries name their parent by index.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ValueType;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Anchor {
    pub attributes: BTreeMap<String, String>,
    pub metrics: Vec<Metric>,
    pub regions: Vec<Region>,
    pub cnodes: Vec<Cnode>,
    pub system: Vec<SystemNode>,
    /// In the order of their system nodes.
    pub groups: Vec<Group>,
    /// One per column of a row. To be written, they must be in the order of their groups.
    pub locations: Vec<Location>,
    pub topologies: Vec<Topology>,
}

/// A metric's values include those of its child metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metric {
    pub parent: Option<usize>,
    pub name: String,
    pub title: String,
    pub unit: String,
    pub description: String,
    pub value_type: ValueType,
    pub storage: Storage,
}

/// How a metric's values are stored along the call tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    Exclusive,
    Inclusive,
    /// Given by a formula, switched off, or of a type that cannot be read.
    Absent,
}

/// A piece of code: a function, an MPI call, an OpenMP construct.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub mangled_name: String,
    pub paradigm: String,
    pub role: String,
    pub description: String,
    pub file: String,
    pub line: Option<u32>,
}

/// A line of source code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cnode {
    pub parent: Option<usize>,
    pub region: usize,
    /// Where the parent calls it.
    pub site: Option<Site>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SystemNode {
    pub parent: Option<usize>,
    pub name: String,
    pub class: String,
}

/// Usually a process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub node: usize,
    pub name: String,
    pub rank: u32,
    pub kind: String,
}

/// Usually a thread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location {
    pub group: usize,
    pub name: String,
    pub rank: u32,
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    pub name: String,
    pub dimensions: Vec<Dimension>,
    /// A location and its position in each dimension.
    pub coordinates: Vec<(usize, Vec<u32>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dimension {
    pub name: String,
    pub size: u32,
    pub periodic: bool,
}

impl Anchor {
    /// The index of the metric with this unique name.
    pub fn metric(&self, name: &str) -> Option<usize> {
        self.metrics.iter().position(|metric| metric.name == name)
    }

    pub fn region_of(&self, cnode: usize) -> &Region {
        &self.regions[self.cnodes[cnode].region]
    }

    /// The cnodes from the root down to `cnode`.
    pub fn path(&self, cnode: usize) -> Vec<usize> {
        let mut path: Vec<_> = std::iter::successors(Some(cnode), |&cnode| self.cnodes[cnode].parent).collect();
        path.reverse();
        path
    }

    /// The children of each cnode.
    pub fn children(&self) -> Vec<Vec<usize>> {
        let mut children = vec![Vec::new(); self.cnodes.len()];
        for (index, cnode) in self.cnodes.iter().enumerate() {
            if let Some(parent) = cnode.parent {
                children[parent].push(index);
            }
        }
        children
    }
}
