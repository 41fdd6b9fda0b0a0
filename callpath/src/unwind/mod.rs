//! Stack unwinding.
//!
//! A walk starts at the innermost frame, and applies one unwind rule per frame to get to that frame's caller (`step`).
//! It reads the stack through `stack_memory`, which never faults, since unwind tables can be wrong. There are two
//! users:
//!
//! - `walker` unwinds from a measured call. It may allocate and take locks. Its results go into the `cache`, so that
//!   most calls need no walk at all. Those with Python's frames go into the `python_cache`.
//! - `sample_walk` unwinds from the handler of the sampling signal, where it may not ask the loader. `samples` stores
//!   its results.
//!
//! Both follow frame pointers through code that is in no file, and put Python's frames among the native ones.
//!
//! `signal_handlers` tells whether the thread is running one of the program's signal handlers. `runtime_unwinder` wraps
//! the C runtime's slow but portable unwinder, for `POPMETER_PORTABLE=on`.

pub(crate) mod cache;
pub(crate) mod python_cache;
mod runtime_unwinder;
pub(crate) mod sample_walk;
pub(crate) mod samples;
pub(crate) mod signal_handlers;
mod stack_memory;
pub(crate) mod step;
pub(crate) mod walker;
