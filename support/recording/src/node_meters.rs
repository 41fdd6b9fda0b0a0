//! What the meters of a whole compute node have counted while one process was measured.

use serde::{Deserialize, Serialize};

/// The readings of one node. Where there is none, the error completes the sentence "It needs ...".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeReadings {
    /// The time between the first and the last reading.
    pub nanos: u64,
    /// For each physical core of the node, its logical CPUs. It is empty if that is not known, or no meter was read.
    pub cores: Vec<Vec<u32>>,
    /// The joules, and a phrase that says what has used them and who has counted them.
    pub energy: Result<(f64, String), String>,
    /// The bytes that the memory controllers of each socket have read and written.
    pub traffic: Result<Vec<f64>, String>,
}
