//! Everything that depends on the processor: the calling convention, entry code in assembly, register numbers, and
//! single instructions such as the one that reads the cycle counter.
//!
//! A port to another processor adds a module like `x86_64`, with the same items. It can begin without a cycle counter
//! and without unwind rules: the system's clock and the C runtime's unwinder replace those, as they do with
//! `POPMETER_PORTABLE=on`.

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::{calls::*, processor::*, thread_word::*};

#[cfg(not(target_arch = "x86_64"))]
compile_error!("popmeter has no module for this processor in support/arch/src");
