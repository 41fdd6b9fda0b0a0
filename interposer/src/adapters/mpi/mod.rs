//! MPI.
//!
//! Both `MPI_X` and `PMPI_X` are exported, since every Fortran binding ends in one of the two. Each forwards to the
//! next definition of its own name. Arguments pass through as machine words, and are read through a description of the
//! ABI that is chosen in `MPI_Init`. To add a call, add a row to `api/meanings.txt`.
//!
//! Each module uses only those that are listed after it:
//!
//! - `adapter` is MPI's part in the life cycle.
//! - `exports` turns the rows of that table into entry points.
//! - `calls` says what each kind of call counts and logs.
//! - `job` has the calls that start and end a measurement, and popmeter's own communication between ranks.
//! - `wrapper` is the frame around every measured call: enter, make the real call, count, leave.
//! - `traffic` describes what an operation transfers and with whom, and follows requests to their completion.
//! - `objects` keeps what is known about communicators and windows.
//! - `library` identifies the MPI library, and reads arguments according to its ABI.

mod adapter;
mod calls;
mod exports;
mod job;
mod library;
mod objects;
mod traffic;
mod wrapper;

pub use adapter::MpiAdapter;
