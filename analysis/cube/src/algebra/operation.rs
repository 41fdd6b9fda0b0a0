//! The operations of the algebra, and how a result records which one has made it.

use crate::model::Anchor;

/// The attribute that holds the [`AlgebraOperation::name`] of a result.
pub const OPERATION_ATTRIBUTE: &str = "algebra.operation";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlgebraOperation {
    Diff,
    Mean,
    Merge,
    Cut,
}

impl AlgebraOperation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Diff => "diff",
            Self::Mean => "mean",
            Self::Merge => "merge",
            Self::Cut => "cut",
        }
    }
}

/// Whether a profile's values are differences, from which no efficiency follows.
pub fn is_difference(anchor: &Anchor) -> bool {
    anchor.attributes.get(OPERATION_ATTRIBUTE).is_some_and(|name| name == AlgebraOperation::Diff.name())
}
