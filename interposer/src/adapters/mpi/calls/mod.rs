//! What each kind of MPI call counts and logs, written once per kind. The rows of `api/meanings.txt` call these
//! functions.
//!
//! A function either returns the `Traffic` of a call that has succeeded, or takes the `CallContext` and makes the call
//! itself, where it has to do something before it.

pub mod collectives;
pub mod communicators;
pub mod completion;
pub mod files;
pub mod frees;
pub mod grids;
pub mod p2p;
pub mod pcontrol;
pub mod persistent;
pub mod requests;
pub mod rma;
