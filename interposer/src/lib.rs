//! `libpopmeter.so`: the exported MPI, file and region entry points, and the transport over MPI.
//!
//! It links no MPI library. Arguments pass through as machine words, and are read through a description of the ABI
//! that is found in the process. Both `MPI_X` and `PMPI_X` are exported, since every Fortran binding ends in one of
//! the two; each forwards to the next definition of its own name.

mod abi;
mod arguments;
mod background;
mod calibration;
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

/// Not `malloc`: the program may have put its own in its place, or may be inside it when it calls popmeter or gets SIGTERM.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;
