//! Everything that depends on the processor: the calling convention, entry code in assembly, register numbers, and
//! single instructions such as the one that reads the cycle counter.
//!
//! `x86_64` and `aarch64` have the same items, and `common` and `instruction` have the types that both use. A port to another processor adds
//! such a module. It can begin without a cycle counter and without unwind rules: the system's clock and the C runtime's
//! unwinder replace those, as they do with `POPMETER_PORTABLE=on`.

mod common;
mod instruction;
pub use common::*;
pub use instruction::*;

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::{benchmarks::*, calls::*, decoding::*, linux::*, machine_code::*, processor::*, thread_word::*};

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::{benchmarks::*, calls::*, decoding::*, linux::*, machine_code::*, processor::*, thread_word::*};

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("popmeter has no module for this processor in support/arch/src");
