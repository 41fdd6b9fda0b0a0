//! The entry points of libgomp's ABI, which LLVM's runtime also offers, and the lock routines.
//!
//! `exports` lists the interposed functions, each with its handler. `parallel` handles the start and the end of a team,
//! `tasks` the creation of tasks, and `handlers` everything else. `forward` makes the real call.

pub mod exports;
pub mod forward;
mod handlers;
pub mod imports;
mod parallel;
pub mod tasks;
