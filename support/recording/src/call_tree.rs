//! The call tree of one process, as a list of nodes that each name their parent. Code is still known by its address.

use popmeter_metrics::{CallClass, TimeClass};
use serde::{Deserialize, Serialize};

use crate::{Address, Operation};

/// The index of a [`Node`] in the list.
pub type NodeId = u32;
pub const ROOT: NodeId = 0;

/// How often a function may occur in one path. Deeper recursion is folded into the last occurrence.
pub const MAX_REPEATS: usize = 8;
/// The longest path. Of a longer one, the middle is left out.
pub const MAX_DEPTH: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Frame {
    Root,
    Code(Address),
    Call(#[serde(deserialize_with = "Operation::stored")] &'static Operation),
    /// An OpenMP construct that is known by its code: the outlined body, or the call that created it.
    Construct(#[serde(deserialize_with = "Operation::stored")] &'static Operation, Address),
    Marker(Marker),
    /// Ends the path of a sample.
    Sample,
}

/// Stands for frames that are not known or not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Marker {
    /// The walk did not reach the outermost frame.
    UnknownCallers,
    /// The middle of a path longer than [`MAX_DEPTH`].
    OmittedFrames,
    /// Paths that came after the tree was full.
    Pooled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    /// Always an earlier node, except at the root.
    pub parent: NodeId,
    pub frame: Frame,
}

impl Frame {
    /// The measured call or construct, if this frame is one.
    pub fn operation(self) -> Option<&'static Operation> {
        match self {
            Self::Call(operation) | Self::Construct(operation, _) => Some(operation),
            Self::Root | Self::Code(_) | Self::Marker(_) | Self::Sample => None,
        }
    }
}

/// The time classes of the computation that follows the call path `node`, and of the time inside its call.
pub fn time_classes(nodes: &[Node], node: NodeId) -> [TimeClass; 2] {
    let class = |node: NodeId| nodes[node as usize].frame.operation().map(|operation| operation.class);
    let mut ancestry = std::iter::successors(Some(node), |&node| (node != ROOT).then(|| nodes[node as usize].parent));
    if ancestry.any(|node| class(node) == Some(CallClass::Stopped)) {
        return [TimeClass::Stopped; 2];
    }
    [TimeClass::Useful, class(node).map_or(TimeClass::Useful, CallClass::time_class)]
}
