//! Wrappers for single x86-64 instructions.

use std::arch::asm;

/// The name that Linux has for [`cycles`] in its list of clock sources.
pub const CYCLE_CLOCK_SOURCE: &str = "tsc";

/// Reads the time-stamp counter.
#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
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

/// The first four letters of the processor's vendor string, its family and its model, from `cpuid`.
pub fn identity() -> ([u8; 4], u32, u32) {
    let [vendor, signature] = [0, 1].map(std::arch::x86_64::__cpuid);
    let field = |shift: u32, bits: u32| signature.eax >> shift & ((1 << bits) - 1);
    // The family is the base family plus the extended family. The extended model gives the high four bits of the model.
    (vendor.ebx.to_le_bytes(), field(8, 4) + field(20, 8), field(16, 4) << 4 | field(4, 4))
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

/// Whether the machine code that ends in these bytes ends in a call, so that the address after it can be a return
/// address.
pub fn ends_in_call(code: [u8; 8]) -> bool {
    const DIRECT_CALL: u8 = 0xe8;
    // An indirect call is the byte 0xff, a ModRM byte whose middle field is 2, and up to five further bytes.
    code[3] == DIRECT_CALL || code[1..].windows(2).any(|pair| pair[0] == 0xff && pair[1] >> 3 & 7 == 2)
}

/// Whether the machine code that ends in these bytes ends in `pause`, the instruction that marks a spin-wait loop. It is
/// so slow that most samples of such a loop land right after it.
pub fn ends_in_spin_hint(code: [u8; 8]) -> bool {
    code.ends_with(&[0xf3, 0x90])
}

/// Whether the machine code that begins with these bytes jumps through a pointer to another function, as an entry of the
/// procedure linkage table does. The stack is then as the caller has left it.
pub fn begins_with_jump_to_import(code: [u8; 8]) -> bool {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    matches!(code.strip_prefix(&ENDBR64).unwrap_or(&code), [0xff, 0x25, ..] | [0xf2, 0xff, 0x25, ..])
}
