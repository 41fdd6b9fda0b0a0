//! The call tree of one process, as a list of nodes that each name their parent. Code is still known by its address.

use popmeter_metrics::{CallClass, TimeClass};
use serde::{Deserialize, Serialize};

use crate::{Address, Operation};

/// The index of a [`Node`] in [`Recording::nodes`](crate::Recording::nodes). It identifies a call path.
pub type NodeId = u32;
pub const ROOT: NodeId = 0;

/// The most times that one function occurs in a call path. Deeper recursion is folded into the last occurrence.
pub const MAX_REPEATS: usize = 8;
/// The most frames in a call path. The middle of a longer path is left out.
pub const MAX_DEPTH: usize = 160;

/// The last step of a call path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Frame {
    /// The frame of the node [`ROOT`], and of no other.
    Root,
    /// A function of the program that unwinding has found, with the address at which it was executing.
    Code(Address),
    /// A measured call, such as `MPI_Send`, or a region that is known by its name.
    Call(#[serde(deserialize_with = "Operation::stored")] &'static Operation),
    /// An OpenMP construct or an instrumented function, which is known by a code address: that of its body, or of the
    /// call that created it.
    Construct(#[serde(deserialize_with = "Operation::stored")] &'static Operation, Address),
    Marker(Marker),
    /// The leaf below the innermost frame of a sampled stack.
    Sample,
}

/// An artificial frame that stands for frames which are not known or not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Marker {
    /// Stands for the outer frames of a stack that could not be unwound to its end.
    UnknownCallers,
    /// Stands for the middle of a path that is longer than [`MAX_DEPTH`].
    OmittedFrames,
    /// Stands for all new frames below its parent that came after the tree had reached its memory limit.
    Pooled,
}

/// One call path: the path of `parent`, followed by `frame`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    /// The parent always has a lower id than its child. The root is its own parent.
    pub parent: NodeId,
    pub frame: Frame,
}

impl Frame {
    /// The code address that the frame is known by, if any.
    pub fn address(self) -> Option<Address> {
        match self {
            Self::Code(address) | Self::Construct(_, address) => Some(address),
            Self::Root | Self::Call(_) | Self::Marker(_) | Self::Sample => None,
        }
    }

    /// The measured call or construct, if this frame is one.
    pub fn operation(self) -> Option<&'static Operation> {
        match self {
            Self::Call(operation) | Self::Construct(operation, _) => Some(operation),
            Self::Root | Self::Code(_) | Self::Marker(_) | Self::Sample => None,
        }
    }
}

/// Returns two time classes: that of the computation which follows the call path `node`, and that of the time inside
/// its call. Both are `Stopped` where the program has stopped the measurement.
pub fn time_classes(nodes: &[Node], node: NodeId) -> [TimeClass; 2] {
    let class = |node: NodeId| nodes[node as usize].frame.operation().map(|operation| operation.class);
    let mut ancestry = std::iter::successors(Some(node), |&node| (node != ROOT).then(|| nodes[node as usize].parent));
    if ancestry.any(|node| class(node) == Some(CallClass::Stopped)) {
        return [TimeClass::Stopped; 2];
    }
    [TimeClass::Useful, class(node).map_or(TimeClass::Useful, CallClass::time_class)]
}
