//! What Linux and glibc do differently on x86-64.

use std::ffi::CStr;

use crate::common::{Interruption, SignalFrame};

/// The name that Linux has for [`crate::cycles`] in its list of clock sources.
pub const CYCLE_CLOCK_SOURCE: &str = "tsc";
/// The version of Linux from which the signals of CPU timers are sent only on the way back to user space.
pub const KERNEL_WITH_SAFE_TIMERS: [u32; 2] = [5, 10];
/// The bits of a perf event's `config1` that ask for reading it from user space. None are needed.
pub const PERF_USER_ACCESS: u64 = 0;
/// The symbol version of glibc's present functions for condition variables.
pub const CONDITION_VARIABLE_VERSION: &CStr = c"GLIBC_2.3.2";
/// The field `e_machine` of an ELF file for this processor.
pub const ELF_MACHINE: u16 = libc::EM_X86_64;
/// The relocation types that store a symbol's address in a pointer: `R_X86_64_64`, `R_X86_64_GLOB_DAT` and
/// `R_X86_64_JUMP_SLOT`.
pub const POINTER_RELOCATIONS: [u32; 3] = [1, 6, 7];
/// The code to which signal handlers return, and their frame, if no unwind table describes those. Here glibc's does.
pub const SIGNAL_RETURN: Option<([u8; 8], SignalFrame)> = None;

impl Interruption {
    pub fn of(context: &libc::ucontext_t) -> Self {
        let register = |index: i32| &context.uc_mcontext.gregs[index as usize];
        Self {
            instruction: *register(libc::REG_RIP) as usize,
            stack_pointer: *register(libc::REG_RSP) as usize,
            registers: [libc::REG_RBX, libc::REG_RBP].map(|index| std::ptr::from_ref(register(index)) as usize),
        }
    }
}
