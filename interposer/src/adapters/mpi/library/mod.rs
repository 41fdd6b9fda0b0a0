//! The MPI library in this process, for which popmeter has no header and no link.
//!
//! `abi` holds what the headers of the known ABIs would have told a compiler, and `family` finds out which of them a
//! library has. `instance` defines `Mpi`, the identified library, with the calls that popmeter makes on its own
//! account. `arguments` reads a call's arguments by that ABI. `datatypes` gives the sizes of a call's datatypes,
//! and `watch` gets such answers even if another thread frees the object meanwhile. `handle` has the few
//! types that they all use.

pub mod abi;
pub mod arguments;
pub mod datatypes;
pub mod family;
pub mod handle;
pub mod instance;
pub mod watch;
