//! Wrappers for single x86-64 instructions.

use std::arch::asm;

use crate::common::ProcessorModel;

/// Reads the time-stamp counter.
#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Whether the register with this index holds a plain count. That of Intel's top-down events holds packed fractions.
pub fn is_plain_counter(index: u32) -> bool {
    const TOP_DOWN_METRICS: u32 = 1 << 29;
    index & TOP_DOWN_METRICS == 0
}

/// Reads the hardware performance counter with this index.
///
/// # Safety
/// The kernel must have said that user space may read this counter. Otherwise the instruction faults.
pub unsafe fn event_counter(index: u32) -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: the caller vouches that the counter may be read.
    unsafe { asm!("rdpmc", in("ecx") index, out("eax") low, out("edx") high, options(nostack)) };
    u64::from(high) << 32 | u64::from(low)
}

/// The processor's vendor, family and model, from `cpuid`.
pub fn model() -> ProcessorModel {
    let [vendor, signature] = [0, 1].map(std::arch::x86_64::__cpuid);
    let field = |shift: u32, bits: u32| signature.eax >> shift & ((1 << bits) - 1);
    // The family is the base family plus the extended family. The extended model gives the high four bits of the model.
    let (family, model) = (field(8, 4) + field(20, 8), field(16, 4) << 4 | field(4, 4));
    // The vendors are "GenuineIntel" and "AuthenticAMD".
    match &vendor.ebx.to_le_bytes() {
        b"Genu" => ProcessorModel::Intel { family, model },
        b"Auth" => ProcessorModel::Amd { family, model },
        _ => ProcessorModel::Unknown,
    }
}

/// The length of scalable vectors in 64-bit words. x86-64 has none.
pub fn vector_length() -> Option<u64> {
    None
}

/// The name that the processor gives itself, such as `AMD EPYC 7763 64-Core Processor`.
pub fn model_name() -> Option<String> {
    use std::arch::x86_64::__cpuid;
    /// The `cpuid` leaf that tells the highest of the extended leaves, and those that hold the name.
    const HIGHEST_LEAF: u32 = 0x8000_0000;
    const NAME_LEAVES: [u32; 3] = [0x8000_0002, 0x8000_0003, 0x8000_0004];
    if __cpuid(HIGHEST_LEAF).eax < NAME_LEAVES[2] {
        return None;
    }
    let words = NAME_LEAVES.map(__cpuid).map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx].map(u32::to_le_bytes));
    let name = words.as_flattened().as_flattened().split(|&byte| byte == 0).next()?;
    Some(String::from_utf8_lossy(name).trim().to_owned()).filter(|name| !name.is_empty())
}

/// Starts to fetch the cache line of `place` for writing, so that a later store does not wait for another core.
#[inline(always)]
pub fn prepare_to_write<T>(place: &T) {
    // SAFETY: a prefetch is only a hint. It changes no memory and cannot fault.
    unsafe { asm!("prefetchw [{}]", in(reg) place, options(nostack, preserves_flags, readonly)) };
}

/// Runs `work` in the floating-point state that Rust assumes, and then restores the thread's own. The program may have
/// enabled floating-point traps or changed the rounding mode, and must not see exception flags that popmeter has
/// raised.
pub fn with_default_floating_point<T>(work: impl FnOnce() -> T) -> T {
    const MASK_ALL_TRAPS: u32 = 0x1f80;
    let mut saved = 0u32;
    // SAFETY: both operands point at a `u32`, and the value that is loaded is the default of the MXCSR register.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut saved, in(reg) &MASK_ALL_TRAPS, options(nostack)) };
    let result = work();
    // SAFETY: this restores the value that was saved above.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &saved, options(nostack)) };
    result
}
