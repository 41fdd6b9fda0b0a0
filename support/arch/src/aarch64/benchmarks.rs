//! The kernels with which `popmeter peaks` measures a core. They are in assembly, so that they do not depend on how
//! popmeter was compiled.

use std::arch::asm;

use super::processor::vector_length;
use crate::common::CacheLine;

/// The width of the widest floating-point vectors that this processor has.
pub fn vector_bits() -> u16 {
    vector_length().map_or(128, |words| 64 * words as u16)
}

/// Runs `rounds` rounds of independent multiplications and additions of doubles, on the widest vectors. Returns the
/// number of operations.
pub fn run_arithmetic(rounds: u64) -> u64 {
    // Twenty chains keep A64FX's two pipelines with a latency of nine cycles busy, and Neoverse's four with one of four.
    macro_rules! on_twenty_registers {
        ($start:literal, $operation:literal) => {
            // SAFETY: the arm that is taken has only instructions of this processor, and they touch only registers.
            unsafe {
                asm!(
                    $start,
                    r".irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,30,31", r"movi v\n\().2d, #0", ".endr",
                    "2:", r".irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27", $operation, ".endr",
                    "subs x0, x0, #1", "b.ne 2b",
                    inout("x0") rounds.max(1) => _, clobber_abi("C"), options(nomem, nostack),
                )
            }
        };
    }
    if vector_bits() > 128 {
        on_twenty_registers!(".arch_extension sve; ptrue p0.d", r"fmla z\n\().d, p0/m, z30.d, z31.d");
    } else {
        on_twenty_registers!("", r"fmla v\n\().2d, v30.2d, v31.2d");
    }
    rounds.max(1) * 20 * 2 * u64::from(vector_bits() / 64)
}

/// Sets `a` to `b + c * c`, which moves the same data as STREAM's triad. It stops at the end of the shortest.
pub fn run_triad(a: &mut [CacheLine], b: &[CacheLine], c: &[CacheLine]) {
    let lines = a.len().min(b.len()).min(c.len());
    // SAFETY: all accesses are within the first `lines` of each slice.
    unsafe {
        asm!(
            "cbz x3, 3f", "2:", ".rept 2",
            "ldp q0, q1, [x1], #32", "ldp q2, q3, [x2], #32",
            "fmla v0.2d, v2.2d, v2.2d", "fmla v1.2d, v3.2d, v3.2d", "stp q0, q1, [x0], #32",
            ".endr", "subs x3, x3, #1", "b.ne 2b", "3:",
            inout("x0") a.as_mut_ptr() => _, inout("x1") b.as_ptr() => _, inout("x2") c.as_ptr() => _,
            inout("x3") lines => _, clobber_abi("C"), options(nostack),
        );
    }
}
