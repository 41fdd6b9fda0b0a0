//! What each kind of MPI call means, written once per kind.

pub mod circles;
pub mod collectives;
pub mod communicators;
pub mod completion;
pub mod files;
pub mod p2p;
mod registry;
pub mod requests;
pub mod rma;
