//! All that depends on the processor. A port adds a module like `x86_64`.
//!
//! It can begin without a cycle counter and without unwind rules: the system's clock and the C runtime's unwinder stand
//! in for those, as they do with `POPMETER_PORTABLE=on`.

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::{calls::*, processor::*, thread_word::*};

#[cfg(not(target_arch = "x86_64"))]
compile_error!("popmeter has no module for this processor in arch/src");
