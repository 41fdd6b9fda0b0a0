//! What Linux and glibc do differently on aarch64.

use std::ffi::CStr;
use std::mem::offset_of;

use crate::common::{Interruption, SignalFrame};

/// The name that Linux has for [`crate::cycles`] in its list of clock sources.
pub const CYCLE_CLOCK_SOURCE: &str = "arch_sys_counter";
/// The version of Linux from which the signals of CPU timers are sent only on the way back to user space.
pub const KERNEL_WITH_SAFE_TIMERS: [u32; 2] = [5, 16];
/// The bits of a perf event's `config1` that ask for reading it from user space. The kernel grants that only if
/// `kernel.perf_user_access` is 1.
pub const PERF_USER_ACCESS: u64 = 1 << 1;
/// The symbol version of glibc's present functions for condition variables.
pub const CONDITION_VARIABLE_VERSION: &CStr = c"GLIBC_2.17";
/// The field `e_machine` of an ELF file for this processor.
pub const ELF_MACHINE: u16 = libc::EM_AARCH64;
/// The relocation types that store a symbol's address in a pointer: `R_AARCH64_ABS64`, `R_AARCH64_GLOB_DAT` and
/// `R_AARCH64_JUMP_SLOT`.
pub const POINTER_RELOCATIONS: [u32; 3] = [257, 1025, 1026];

/// The code to which signal handlers return, and their frame, if no unwind table describes those. The code is the vDSO's
/// `mov x8, #139; svc #0`, and the frame is a `siginfo_t` and a `ucontext_t`.
pub const SIGNAL_RETURN: Option<([u8; 8], SignalFrame)> = {
    const fn in_frame(in_context: usize) -> i32 {
        (size_of::<libc::siginfo_t>() + offset_of!(libc::ucontext_t, uc_mcontext) + in_context) as i32
    }
    let registers = offset_of!(libc::mcontext_t, regs);
    let frame = SignalFrame {
        instruction: in_frame(offset_of!(libc::mcontext_t, pc)),
        stack_pointer: in_frame(offset_of!(libc::mcontext_t, sp)),
        registers: [in_frame(registers + 8 * 30), in_frame(registers + 8 * 29)],
    };
    Some((0xd400_0001_d280_1168_u64.to_le_bytes(), frame))
};

impl Interruption {
    pub fn of(context: &libc::ucontext_t) -> Self {
        let saved = &context.uc_mcontext;
        Self {
            instruction: saved.pc as usize,
            stack_pointer: saved.sp as usize,
            registers: [30, 29].map(|number| std::ptr::from_ref(&saved.regs[number]) as usize),
        }
    }
}
