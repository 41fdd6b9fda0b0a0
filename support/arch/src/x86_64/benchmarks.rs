//! The kernels with which `popmeter peaks` measures a core. They are in assembly, so that they do not depend on how
//! popmeter was compiled.

use std::arch::{asm, is_x86_feature_detected as has};

use crate::common::CacheLine;

/// The width of the widest floating-point vectors that this processor has.
pub fn vector_bits() -> u16 {
    if has!("avx512f") {
        512
    } else if has!("avx") {
        256
    } else {
        128
    }
}

/// Runs `rounds` rounds of independent multiplications and additions of doubles, on the widest vectors. Returns the
/// number of operations.
pub fn run_arithmetic(rounds: u64) -> u64 {
    // Twelve chains keep two pipelines with a latency of up to six cycles busy.
    macro_rules! on_twelve_registers {
        ($clear:literal, $operation:literal, $end:literal) => {
            // SAFETY: the arm that is taken has only instructions of this processor, and they touch only registers.
            unsafe {
                asm!(
                    r".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13", $clear, ".endr",
                    "2:", r".irp n, 0,1,2,3,4,5,6,7,8,9,10,11", $operation, ".endr",
                    "dec rax", "jnz 2b", $end,
                    inout("rax") rounds.max(1) => _, clobber_abi("C"), options(nomem, nostack),
                )
            }
        };
    }
    let in_each_step = if has!("avx512f") {
        on_twelve_registers!(r"vpxor xmm\n, xmm\n, xmm\n", r"vfmadd231pd zmm\n, zmm12, zmm13", "vzeroupper");
        16
    } else if has!("fma") {
        on_twelve_registers!(r"vpxor xmm\n, xmm\n, xmm\n", r"vfmadd231pd ymm\n, ymm12, ymm13", "vzeroupper");
        8
    } else {
        on_twelve_registers!(r"pxor xmm\n, xmm\n", r"mulpd xmm\n, xmm12; addpd xmm\n, xmm13", "");
        4
    };
    rounds.max(1) * 12 * in_each_step
}

/// Sets `a` to `b + c * c`, which moves the same data as STREAM's triad. It stops at the end of the shortest.
pub fn run_triad(a: &mut [CacheLine], b: &[CacheLine], c: &[CacheLine]) {
    let bytes = size_of::<CacheLine>() * a.len().min(b.len()).min(c.len());
    macro_rules! for_each_line {
        ($offsets:literal, $($instruction:literal),*) => {
            // SAFETY: all accesses are aligned and within the first `bytes` of each slice, and the arm that is taken has
            // only instructions of this processor.
            unsafe {
                asm!(
                    "jmp 3f", "2:", concat!(".irp at, ", $offsets), $($instruction,)* ".endr",
                    "add rax, 64", "3:", "cmp rax, rcx", "jb 2b",
                    in("rdi") a.as_mut_ptr(), in("rsi") b.as_ptr(), in("rdx") c.as_ptr(), in("rcx") bytes,
                    inout("rax") 0usize => _, clobber_abi("C"), options(nostack),
                )
            }
        };
    }
    if has!("avx") {
        for_each_line!(
            "0, 32",
            r"vmovapd ymm0, [rdx + rax + \at]; vmulpd ymm0, ymm0, ymm0",
            r"vaddpd ymm0, ymm0, [rsi + rax + \at]; vmovapd [rdi + rax + \at], ymm0"
        );
    } else {
        for_each_line!(
            "0, 16, 32, 48",
            r"movapd xmm0, [rdx + rax + \at]; mulpd xmm0, xmm0",
            r"addpd xmm0, [rsi + rax + \at]; movapd [rdi + rax + \at], xmm0"
        );
    }
}
