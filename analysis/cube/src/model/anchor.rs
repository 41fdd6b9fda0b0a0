//! The three trees of a profile. Each is a list in pre-order whose entries name their parent by index.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::row::ValueType;

/// The definitions of a profile: all that is not a value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Anchor {
    pub attributes: BTreeMap<String, String>,
    pub metrics: Vec<MetricDefinition>,
    pub regions: Vec<Region>,
    pub cnodes: Vec<Cnode>,
    pub system: Vec<SystemNode>,
    /// The location groups, sorted by the system node that holds each.
    pub groups: Vec<Group>,
    /// One location for each column of a row. The writer needs them sorted by their group.
    pub locations: Vec<Location>,
    pub topologies: Vec<Topology>,
}

/// The definition of a metric in a file. A metric's values include those of its child metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetricDefinition {
    pub parent: Option<usize>,
    /// The unique name, by which tools find the metric.
    pub name: String,
    /// The name that is shown to people.
    pub title: String,
    /// Usually `sec`, `occ` (occurrences) or `bytes`.
    pub unit: String,
    pub description: String,
    pub value_type: ValueType,
    pub storage: Storage,
}

/// How a metric's values are stored along the call tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    /// A cnode's row has its own values, without those of its callees.
    #[default]
    Exclusive,
    /// A cnode's row includes the values of all its callees.
    Inclusive,
    /// The metric has no values to read: it is given by a formula, is switched off, or has an unknown value type.
    Absent,
}

/// A piece of code: a function, an MPI call, an OpenMP construct.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub mangled_name: String,
    /// Score-P's name for the programming model, such as `mpi` or `openmp`.
    pub paradigm: String,
    /// Score-P's name for what the region does, such as `function`, `barrier` or `artificial`.
    pub role: String,
    pub description: String,
    pub file: String,
    pub line: Option<u32>,
    /// The file name of the shared object that holds the function, such as `libc.so.6`. It is empty for a function of
    /// the executable, for a region that is no function, and if the profile does not say. It has no part in deciding
    /// whether two regions are the same.
    pub library: String,
}

/// A line of source code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub file: String,
    pub line: u32,
}

/// A node of the call tree, which stands for the call path from the root to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cnode {
    pub parent: Option<usize>,
    pub region: usize,
    /// The line from which the parent calls the region.
    pub site: Option<Site>,
}

/// A part of the machine, such as the whole cluster or one host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SystemNode {
    pub parent: Option<usize>,
    pub name: String,
    pub class: String,
}

/// A location group, which is usually a process. `node` is the index of its host in the system tree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub node: usize,
    pub name: String,
    pub rank: u32,
    pub kind: String,
}

/// What one column of values was measured on, which is usually a thread. `rank` is its number within its group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location {
    pub group: usize,
    pub name: String,
    pub rank: u32,
    pub kind: String,
}

/// A Cartesian grid on which locations are placed.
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
