//! Wrappers for single aarch64 instructions.

use std::arch::asm;

use crate::common::ProcessorModel;

/// Reads the generic timer. It runs at a fixed rate from 25 MHz to 1 GHz, so a short call can take no tick at all.
#[inline(always)]
pub fn cycles() -> u64 {
    let ticks;
    // SAFETY: Linux lets user space read this register, or emulates that.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags)) };
    ticks
}

/// Whether the register with this index holds a plain count. All 32 do.
pub fn is_plain_counter(index: u32) -> bool {
    index < 32
}

/// Reads the hardware performance counter with this index. The last of the 32 is the cycle counter.
///
/// # Safety
/// The kernel must have said that user space may read this counter. Otherwise the instruction faults.
pub unsafe fn event_counter(index: u32) -> u64 {
    let count;
    // The number of the register is a part of the instruction, so this jumps into a table with one entry for each.
    // SAFETY: the jump stays inside the table, and the caller vouches that the counter may be read.
    unsafe {
        asm!(
            "adr {count}, 2f; add {count}, {count}, {index}, lsl #3; br {count}",
            "2: .irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30",
            "mrs {count}, pmevcntr\\number\\()_el0; b 3f",
            ".endr",
            "mrs {count}, pmccntr_el0",
            "3:",
            count = out(reg) count,
            index = in(reg) u64::from(index % 32),
            options(nostack, preserves_flags),
        );
    }
    count
}

fn has_capability(bit: libc::c_ulong) -> bool {
    // SAFETY: the call takes only a number.
    unsafe { libc::getauxval(libc::AT_HWCAP) & bit != 0 }
}

/// The implementer and the part number of the core that the thread is running on.
pub fn model() -> ProcessorModel {
    if !has_capability(libc::HWCAP_CPUID) {
        return ProcessorModel::Unknown;
    }
    let id: u64;
    // SAFETY: the kernel has said that it emulates this instruction.
    unsafe { asm!("mrs {}, midr_el1", out(reg) id, options(nomem, nostack, preserves_flags)) };
    ProcessorModel::Arm { implementer: (id >> 24 & 0xff) as u32, part: (id >> 4 & 0xfff) as u32 }
}

/// A name for the processor, such as `Arm Neoverse V2`. It has none of its own.
pub fn model_name() -> Option<String> {
    let ProcessorModel::Arm { implementer, part } = model() else { return None };
    Some(match (implementer, part) {
        (0x41, 0xd0c) => "Arm Neoverse N1".into(),
        (0x41, 0xd40) => "Arm Neoverse V1".into(),
        (0x41, 0xd49) => "Arm Neoverse N2".into(),
        (0x41, 0xd4f) => "Arm Neoverse V2".into(),
        (0x41, 0xd84) => "Arm Neoverse V3".into(),
        (0x46, 0x001) => "Fujitsu A64FX".into(),
        _ => format!("aarch64, implementer {implementer:#04x}, part {part:#05x}"),
    })
}

/// The length of the calling thread's SVE vectors in 64-bit words, if the processor has those. This is async-signal-safe.
pub fn vector_length() -> Option<u64> {
    const GET_LENGTH: libc::c_int = 51;
    // The instruction `cntd` would tell it too, but the kernel would then save all vector registers from now on.
    // SAFETY: the call takes no pointer, and changes nothing.
    let bytes = u64::try_from(unsafe { libc::prctl(GET_LENGTH, 0, 0, 0, 0) }).ok()?;
    Some((bytes & 0xffff) / 8)
}

/// Starts to fetch the cache line of `place` for writing, so that a later store does not wait for another core.
#[inline(always)]
pub fn prepare_to_write<T>(place: &T) {
    // SAFETY: a prefetch is only a hint. It changes no memory and cannot fault.
    unsafe { asm!("prfm pstl1keep, [{}]", in(reg) place, options(nostack, preserves_flags, readonly)) };
}

/// Runs `work` in the floating-point state that Rust assumes, and then restores the thread's own. The program may have
/// enabled floating-point traps or changed the rounding mode, and must not see exception flags that popmeter has
/// raised.
pub fn with_default_floating_point<T>(work: impl FnOnce() -> T) -> T {
    let (control, status): (u64, u64);
    // SAFETY: zero is the default of the control register.
    unsafe { asm!("mrs {}, fpcr; mrs {}, fpsr; msr fpcr, xzr", out(reg) control, out(reg) status, options(nostack)) };
    let result = work();
    // SAFETY: this restores the values that were saved above.
    unsafe { asm!("msr fpcr, {}; msr fpsr, {}", in(reg) control, in(reg) status, options(nostack)) };
    result
}
