//! `libpopmeter.so`: the exported MPI, file and region entry points, and the transport over MPI.
//!
//! It links no MPI library. Arguments pass through as machine words, and are read through a description of the ABI
//! that is found in the process. Both `MPI_X` and `PMPI_X` are exported, since every Fortran binding ends in one of
//! the two; each forwards to the next definition of its own name.

mod abi;
mod allocator;
mod arguments;
mod calls;
mod context;
mod fault;
mod files;
mod filter;
mod functions;
mod host;
mod launcher;
mod library;
mod life;
mod link;
mod marks;
mod measurement;
mod process;
mod roll_call;
mod route;
mod saver;
mod setup;
mod signals;
mod table;
mod termination;
mod traffic;
mod words;
mod world;
