//! `libpopmeter.so`: the exported MPI, file and region entry points, and the transport over MPI.
//!
//! It links no MPI library. Arguments pass through as machine words, and are read through a description of the ABI
//! that is found in the process. Both `MPI_X` and `PMPI_X` are exported, since every Fortran binding ends in one of
//! the two; each forwards to the next definition of its own name.

mod abi;
mod arguments;
mod calls;
mod context;
mod files;
mod filter;
mod functions;
mod host;
mod library;
mod life;
mod link;
mod marks;
mod measurement;
mod process;
mod route;
mod setup;
mod signals;
mod table;
mod traffic;
mod words;
mod world;
