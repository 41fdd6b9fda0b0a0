//! Single instructions.

use std::arch::asm;

/// The kernel's name for [`cycles`] as a source of time.
pub const CYCLE_CLOCK_SOURCE: &str = "tsc";

#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// # Safety
/// The kernel must have said that user space may read this counter.
pub unsafe fn event_counter(index: u32) -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: the caller vouches for it.
    unsafe { asm!("rdpmc", in("ecx") index, out("eax") low, out("edx") high, options(nostack)) };
    u64::from(high) << 32 | u64::from(low)
}

/// The start of the vendor's name, the family and the model.
pub fn identity() -> ([u8; 4], u32, u32) {
    let [vendor, signature] = [0, 1].map(std::arch::x86_64::__cpuid);
    let field = |shift: u32, bits: u32| signature.eax >> shift & ((1 << bits) - 1);
    (vendor.ebx.to_le_bytes(), field(8, 4) + field(20, 8), field(16, 4) << 4 | field(4, 4))
}

/// Starts to fetch the cache line of `place`.
#[inline(always)]
pub fn prepare_to_write<T>(place: &T) {
    // SAFETY: this is only a hint.
    unsafe { asm!("prefetchw [{}]", in(reg) place, options(nostack, preserves_flags, readonly)) };
}

/// Runs `work` in the floating-point state that Rust assumes, with no traps, and then restores the thread's own.
pub fn with_default_floating_point<T>(work: impl FnOnce() -> T) -> T {
    const MASK_ALL_TRAPS: u32 = 0x1f80;
    let mut saved = 0u32;
    // SAFETY: both places hold a word.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut saved, in(reg) &MASK_ALL_TRAPS, options(nostack)) };
    let result = work();
    // SAFETY: this is the state that the thread had.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &saved, options(nostack)) };
    result
}
