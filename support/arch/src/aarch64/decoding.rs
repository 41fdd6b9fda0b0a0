//! Decodes aarch64 machine code, with `disarm64`. That gives each instruction's mnemonic and class. Its registers and
//! offsets are at fixed places in its word.

use disarm64::InsnOpcode;
use disarm64_defn::InsnClass;

use super::processor::vector_length;
use crate::instruction::{ControlFlow, FloatOperation, Instruction, MemoryOperand};

/// How the mnemonics of floating-point arithmetic begin.
const ARITHMETIC: [&str; 16] = [
    "fadd", "fsub", "fmul", "fnm", "fdiv", "fsqrt", "fmad", "fms", "fml", "fmin", "fmax", "fabd", "frecp", "frsqrt",
    "fcmla", "fcadd",
];

/// The instructions in `code`, which starts at `address`. SVE's vectors are taken to be as long as this thread's.
pub fn decode(code: &[u8], address: u64) -> Vec<Instruction> {
    let sve_bits = vector_length().map_or(128, |words| 64 * words as u16);
    let words = code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    words.zip((address..).step_by(4)).map(|(word, address)| classify(word, address, sve_bits)).collect()
}

fn classify(word: u32, address: u64, sve_bits: u16) -> Instruction {
    let Some(decoded) = disarm64::decoder::decode(word) else {
        return Instruction { address, ..Instruction::default() };
    };
    let definition = decoded.definition();
    let starts = |starts: &[&str]| starts.iter().any(|start| definition.mnemonic.starts_with(start));
    let field = |low: u32, bits: u32| word >> low & ((1 << bits) - 1);
    let target = |low: u32, bits: u32| {
        let words = (field(low, bits) << (32 - bits)) as i32 >> (32 - bits);
        address.wrapping_add_signed(4 * i64::from(words))
    };
    let flow = match definition.class {
        InsnClass::CONDBRANCH | InsnClass::COMPBRANCH => ControlFlow::Branch(target(5, 19)),
        InsnClass::TESTBRANCH => ControlFlow::Branch(target(5, 14)),
        InsnClass::BRANCH_IMM if !starts(&["bl"]) => ControlFlow::Jump(target(0, 26)),
        InsnClass::BRANCH_REG if starts(&["ret"]) => ControlFlow::Return,
        InsnClass::BRANCH_REG if !starts(&["bl"]) => ControlFlow::IndirectJump,
        _ => ControlFlow::Next,
    };
    // These four bits select the main groups of the instruction set.
    let group = field(25, 4);
    let (is_sve, is_load_or_store, is_control) = (group == 0b0010, group & 0b0101 == 0b0100, group >> 1 == 0b101);
    let has_vector_address = || {
        let mut kinds = definition.operands.iter().map(|operand| format!("{:?}", operand.kind));
        kinds.any(|kind| kind.starts_with("SVE_ADDR_RZ") || kind.starts_with("SVE_ADDR_Z"))
    };
    let is_sve_access = is_sve && field(31, 1) == 1;
    let is_based_on_frame = matches!(field(5, 5), 29 | 31);
    let memory = match definition.class {
        _ if is_sve_access && has_vector_address() => Some(MemoryOperand::Gather),
        _ if !is_load_or_store && !is_sve_access => None,
        InsnClass::LOADLIT => Some(MemoryOperand::Fixed),
        InsnClass::LDST_POS | InsnClass::LDST_UNSCALED if is_based_on_frame => Some(MemoryOperand::Local),
        _ if is_based_on_frame => Some(MemoryOperand::Fixed),
        _ => Some(MemoryOperand::Array),
    };
    let float = starts(&ARITHMETIC).then(|| FloatOperation {
        vector_bits: if is_sve { Some(sve_bits) } else { (field(28, 1) == 0).then_some(128) },
        is_extended: false,
        is_baseline: !is_sve,
    });
    Instruction {
        address,
        flow,
        float,
        memory,
        is_division: starts(&["fdiv", "fsqrt", "sdiv", "udiv"]),
        is_system_call: definition.mnemonic == "svc",
        is_padding: word == 0xd503_201f,
        // GCC from version 13 on fills the floating-point registers from the top, so those tell nothing.
        uses_high_register: !is_control && float.is_none() && field(26, 1) == 0 && (16..29).contains(&field(0, 5)),
    }
}
