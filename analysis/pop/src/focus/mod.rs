//! The *focus of analysis*, as POP calls it: the call paths, ranks and period that a report covers.
//!
//! `request` has the types in which the user asks for a focus. `patterns` finds the call paths that a name, glob or
//! path stands for, and `mask` combines those into a flag for each cnode.

pub(crate) mod mask;
pub(crate) mod patterns;
pub(crate) mod request;
