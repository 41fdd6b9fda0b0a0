//! The port to aarch64, with the ABI AAPCS64. `calls` has the calling convention and the entry code, `processor` wraps
//! single instructions, and `machine_code` recognises some in the program. `thread_word` is thread-local storage in
//! assembly, and `linux` has what the system does differently here.
//!
//! `decoding` classifies the instructions of whole functions after a run, and `benchmarks` has the kernels of `popmeter peaks`.

pub mod benchmarks;
pub mod calls;
pub mod decoding;
pub mod linux;
pub mod machine_code;
pub mod processor;
pub mod thread_word;
