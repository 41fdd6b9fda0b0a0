//! Decodes x86-64 machine code, with `iced-x86`.

use iced_x86::{Decoder, DecoderOptions, EncodingKind, FlowControl, Mnemonic, OpKind, Register};

use crate::instruction::{ControlFlow, FloatOperation, Instruction, MemoryOperand};

/// How the mnemonics of floating-point arithmetic begin, without AVX's `v`. Their last two letters give the type.
const ARITHMETIC: [&str; 14] =
    ["add", "sub", "mul", "div", "sqrt", "min", "max", "fmadd", "fmsub", "fnm", "rcp", "rsqrt", "hadd", "hsub"];
/// The same for the old x87 unit, which `long double` uses.
const X87_ARITHMETIC: [&str; 5] = ["fadd", "fsub", "fmul", "fdiv", "fsqrt"];

/// The instructions in `code`, which starts at `address`.
pub fn decode(code: &[u8], address: u64) -> Vec<Instruction> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().map(|decoded| classify(&decoded)).collect()
}

fn classify(decoded: &iced_x86::Instruction) -> Instruction {
    let mnemonic = format!("{:?}", decoded.mnemonic()).to_ascii_lowercase();
    let name = mnemonic.strip_prefix('v').unwrap_or(&mnemonic);
    let is_high = |register: Register| register.number() >= 8 && (register.is_gpr64() || register.is_zmm());
    let mut registers = (0..decoded.op_count()).map(|operand| decoded.op_register(operand).full_register());
    Instruction {
        address: decoded.ip(),
        flow: match decoded.flow_control() {
            FlowControl::ConditionalBranch => ControlFlow::Branch(decoded.near_branch_target()),
            FlowControl::UnconditionalBranch => ControlFlow::Jump(decoded.near_branch_target()),
            FlowControl::IndirectBranch => ControlFlow::IndirectJump,
            FlowControl::Return | FlowControl::Exception => ControlFlow::Return,
            _ => ControlFlow::Next,
        },
        float: float_operation(decoded, name),
        memory: memory_operand(decoded),
        is_division: ["div", "idiv", "sqrt", "fdiv", "fsqrt"].iter().any(|start| name.starts_with(start)),
        is_system_call: decoded.mnemonic() == Mnemonic::Syscall,
        is_padding: matches!(decoded.mnemonic(), Mnemonic::Nop | Mnemonic::Int3),
        uses_high_register: registers.any(is_high),
    }
}

fn float_operation(decoded: &iced_x86::Instruction, name: &str) -> Option<FloatOperation> {
    if X87_ARITHMETIC.iter().any(|start| name.starts_with(start)) {
        return Some(FloatOperation { vector_bits: None, is_extended: true, is_baseline: false });
    }
    // Scalar instructions use the vector registers too, so only the mnemonic tells them apart.
    let [.., shape @ (b's' | b'p'), b'd' | b's' | b'h'] = *name.as_bytes() else { return None };
    ARITHMETIC.iter().any(|start| name.starts_with(start)).then(|| FloatOperation {
        vector_bits: (shape == b'p').then(|| 8 * decoded.op0_register().size() as u16),
        is_extended: false,
        is_baseline: decoded.encoding() == EncodingKind::Legacy,
    })
}

fn memory_operand(decoded: &iced_x86::Instruction) -> Option<MemoryOperand> {
    if decoded.is_string_instruction() {
        return Some(MemoryOperand::Array);
    }
    let has_address = decoded.op_kinds().any(|kind| kind == OpKind::Memory);
    if !has_address || matches!(decoded.mnemonic(), Mnemonic::Lea | Mnemonic::Nop) {
        return None;
    }
    Some(match (decoded.memory_base(), decoded.memory_index()) {
        _ if decoded.is_vsib() => MemoryOperand::Gather,
        (Register::RBP, Register::None) if (decoded.memory_displacement64() as i64) < 0 => MemoryOperand::Local,
        (Register::RSP | Register::RIP | Register::None, Register::None) => MemoryOperand::Fixed,
        _ => MemoryOperand::Array,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(code: &[u8]) -> Instruction {
        let [instruction] = decode(code, 0x100)[..] else { panic!("{code:x?} is not one instruction") };
        instruction
    }

    #[test]
    fn arithmetic_has_its_width_and_a_move_is_none() {
        let float = |code: &[u8]| one(code).float.map(|it| (it.vector_bits, it.is_extended, it.is_baseline));
        // These are `mulsd`, `addps`, `vfmadd231pd` on ymm, `vaddpd` on zmm, `fmulp`, `movapd` and `imul`.
        assert_eq!(float(&[0xf2, 0x0f, 0x59, 0xc1]), Some((None, false, true)));
        assert_eq!(float(&[0x0f, 0x58, 0xc1]), Some((Some(128), false, true)));
        assert_eq!(float(&[0xc4, 0xe2, 0xf5, 0xb8, 0xc2]), Some((Some(256), false, false)));
        assert_eq!(float(&[0x62, 0xf1, 0xf5, 0x48, 0x58, 0xc2]), Some((Some(512), false, false)));
        assert_eq!(float(&[0xde, 0xc9]), Some((None, true, false)));
        assert_eq!([float(&[0x66, 0x0f, 0x28, 0xc1]), float(&[0x0f, 0xaf, 0xc1])], [None; 2]);
    }

    #[test]
    fn only_a_real_access_is_a_memory_operand() {
        use MemoryOperand::{Array, Fixed, Gather, Local};
        // These are loads from [rbp-8], [rsp+8] and [rax], `vgatherdpd` and `lea`.
        let codes: [&[u8]; 5] = [
            &[0x48, 0x8b, 0x45, 0xf8],
            &[0x48, 0x8b, 0x44, 0x24, 0x08],
            &[0x48, 0x8b, 0x00],
            &[0xc4, 0xe2, 0xed, 0x92, 0x04, 0xc8],
            &[0x48, 0x8d, 0x40, 0x08],
        ];
        assert_eq!(codes.map(|code| one(code).memory), [Some(Local), Some(Fixed), Some(Array), Some(Gather), None]);
    }
}
