//! x86-64, with the System V ABI.

pub mod calls;
pub mod processor;
pub mod thread_word;
