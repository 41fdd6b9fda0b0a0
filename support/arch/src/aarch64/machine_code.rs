//! Recognises a few instructions in the program's code. Each is one word of 32 bits.

use std::arch::asm;

fn instructions(code: [u8; 8]) -> [u32; 2] {
    let both = u64::from_le_bytes(code);
    [both as u32, (both >> 32) as u32]
}

/// Whether the machine code that ends in these bytes ends in a call, so that the address after it can be a return
/// address.
pub fn ends_in_call(code: [u8; 8]) -> bool {
    let [_, last] = instructions(code);
    // These are `bl`, and `blr` with its forms that authenticate the target.
    last >> 26 == 0b10_0101 || last & 0xfeff_f000 == 0xd63f_0000
}

/// Whether the machine code that ends in these bytes ends in `yield`, `wfe` or `isb`, with which spin-wait loops pause.
pub fn ends_in_spin_hint(code: [u8; 8]) -> bool {
    matches!(instructions(code), [_, 0xd503_203f | 0xd503_205f | 0xd503_3fdf])
}

/// Whether the machine code that begins with these bytes is a part of an entry of the procedure linkage table. The stack
/// is then as the caller has left it. An entry is `adrp x16; ldr x17, [x16]; add x16, x16; br x17`.
pub fn begins_with_jump_to_import(code: [u8; 8]) -> bool {
    const JUMP: u32 = 0xd61f_0220;
    let is_page = |word: u32| word & 0x9f00_001f == 0x9000_0010;
    let is_load = |word: u32| word & 0xffc0_03ff == 0xf940_0211;
    let is_add = |word: u32| word & 0xffc0_03ff == 0x9100_0210;
    let [first, second] = instructions(code);
    (is_page(first) && is_load(second))
        || (is_load(first) && is_add(second))
        || (is_add(first) && second == JUMP)
        || (first == JUMP && is_page(second))
}

/// The address that a function returns to, given the word that it has saved. With pointer authentication, the high bits of
/// that word are a signature.
#[inline(always)]
pub fn without_signature(mut return_address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which only clears those bits of x30. Older processors take it for a `nop`.
    unsafe { asm!("hint #7", inout("x30") return_address, options(pure, nomem, nostack, preserves_flags)) };
    return_address
}
