//! The two signals that popmeter handles, without the program being able to tell.
//!
//! `sample_signal` owns the handler of the sampler's signal, and passes on to the program what is not a sample.
//! `signal_stacks` decides on which stack that handler runs. `termination` catches SIGTERM while the program leaves it
//! at its default. `exports` interposes the C library's functions for actions, masks and alternate stacks, so that the
//! program sees only its own. `action` sets the real actions.

mod action;
pub mod exports;
pub mod sample_signal;
pub mod signal_stacks;
pub mod termination;
