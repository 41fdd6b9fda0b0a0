//! What the meters of the job's nodes have counted over the whole run: energy, and traffic to and from memory.

use popmeter_cube::Anchor;
use serde::{Deserialize, Serialize};

use crate::convention::attribute;

/// Each figure, or the end of the sentence "It needs ...".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub energy: Result<Energy, String>,
    pub memory_traffic: Result<MemoryTraffic, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Energy {
    /// The sum over all nodes.
    pub joules: f64,
    /// The mean power of a node.
    pub watts: f64,
    /// What has used the energy, and who has counted it.
    pub source: String,
    /// Whether the job has left cores of some node free, so that the figures may include other jobs.
    pub may_be_shared: bool,
}

/// The bytes per second that a node's memory controllers have read and written, as means over the nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryTraffic {
    pub bytes_per_second: f64,
    pub by_socket: Vec<f64>,
    pub may_be_shared: bool,
}

impl NodeRecord {
    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("a record has no map")
    }

    pub(crate) fn of(anchor: &Anchor) -> Option<Self> {
        serde_json::from_str(anchor.attributes.get(attribute::NODES)?).ok()
    }
}
