//! The port to x86-64, with the System V ABI. `calls` has the calling convention and the entry code, `processor` wraps
//! single instructions, and `thread_word` is thread-local storage in assembly.

pub mod calls;
pub mod processor;
pub mod thread_word;
