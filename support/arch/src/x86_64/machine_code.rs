//! Recognises a few instructions in the program's code.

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

/// The address that a function returns to, given the word that it has saved. Return addresses are not signed here.
#[inline(always)]
pub fn without_signature(return_address: usize) -> usize {
    return_address
}
