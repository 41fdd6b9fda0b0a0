//! Turns the recorded call tree, whose nodes are code addresses, into a tree of named regions.
//!
//! A *node* (`NodeId`) belongs to a rank's recording. A *path* (`PathId`) belongs to a `NamedCallTree`, and becomes a
//! call path of the profile. A *region* is Cube's word for anything that can be on a call path: a function, an MPI
//! call, an OpenMP construct. One node may give no region (a frame inside MPI) or several (inlined functions), and
//! many nodes may give the same path (calls from different lines of one function).
//!
//! In the order in which they are used:
//!
//! - `frame_filter` decides which frames are the program's own code;
//! - `naming` finds the functions at those addresses, which is step 2 of the reduction and the only exchange here;
//! - `named_nodes` gives each node its regions, with the definitions in `regions`;
//! - `resolver` strings those together into the path of a call, a sample or an interval of computation, and uses
//!   `repeats` where a stack was recorded twice;
//! - `tree` holds the paths, and merges the trees of different ranks.

pub mod frame_filter;
mod named_nodes;
pub mod naming;
pub mod regions;
mod repeats;
pub mod resolver;
pub mod tree;
