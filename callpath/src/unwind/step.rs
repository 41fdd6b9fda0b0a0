//! One step of a stack walk: from a frame to its caller. The stack is read through a closure.
//!
//! A saved register is read only when a rule needs its value. So the words that are read are exactly those on which the
//! call path depends, and the address of each follows from the words before it. The path cache relies on both facts.

use popmeter_arch::{FRAME_POINTER, IS_FRAME_RECORD_AT_TOP, Interruption, SAVED_REGISTERS, without_signature};

use crate::eh_frame::{RegisterIndex, RegisterOffset, STACK_POINTER, SavedAt, UnwindRule};
use crate::memory::{Memory, ProbedMemory};
use crate::unwind::runtime_unwinder::CallerFrame;

/// The most frames that a walk follows.
pub const MAX_FRAMES: usize = 1024;

/// Where a walk starts: the frame that has called one of popmeter's entry points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub return_address: usize,
    /// The stack pointer once the call has returned.
    pub stack_pointer: usize,
    /// The address on the stack at which the entry point has stored the [`SAVED_REGISTERS`]. For one entry point it is
    /// always at the same distance from `stack_pointer`, so the cache can treat the registers like any other stack
    /// words.
    pub registers: usize,
}

/// The address of a word on the stack, and the value that a walk read there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackWord {
    pub address: usize,
    pub value: usize,
}

/// Why a walk ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WalkEnd {
    /// The walk reached the thread's first frame.
    #[default]
    Outermost,
    /// The walk reached this frame, which is not part of the path, because its stack pointer is at or above the
    /// ceiling. The ceiling is a stack address that the walk's caller gives, usually that of an enclosing region.
    Ceiling { return_address: usize, stack_pointer: usize },
    /// The walk reached the frame of the OpenMP runtime, or of popmeter, that started the body of a region or task.
    Runtime,
    /// The walk reached code without usable unwind information, or an address that cannot be right.
    Lost,
    /// The stack has more than [`MAX_FRAMES`] frames.
    TooDeep,
}

/// The frame that a walk has reached.
pub struct FrameCursor {
    pub return_address: usize,
    pub stack_pointer: usize,
    /// Whether a signal interrupted the frame. `return_address` is then the next instruction to run, and follows no
    /// call.
    interrupted: bool,
    /// For each followed register, the address at which its value in this frame is stored, if that is known.
    registers: [Option<usize>; SAVED_REGISTERS],
    /// Whether `stack_pointer` may be too low, as the frame was reached through a frame pointer.
    is_inexact: bool,
}

impl FrameCursor {
    pub fn new(origin: Origin) -> Self {
        let Origin { return_address, stack_pointer, registers } = origin;
        let registers = std::array::from_fn(|index| Some(registers + 8 * index));
        Self { return_address, stack_pointer, interrupted: false, registers, is_inexact: false }
    }

    /// A cursor at a frame that the C runtime's unwinder has found. Its registers are unknown.
    pub fn at(CallerFrame { return_address, stack_pointer, is_interrupted }: CallerFrame) -> Self {
        let registers = [None; SAVED_REGISTERS];
        Self { return_address, stack_pointer, interrupted: is_interrupted, registers, is_inexact: false }
    }

    /// A cursor at the frame that a signal has interrupted.
    pub fn interrupted(at: &Interruption) -> Self {
        Self {
            return_address: at.instruction,
            stack_pointer: at.stack_pointer,
            interrupted: true,
            registers: at.registers.map(Some),
            is_inexact: false,
        }
    }

    /// An address inside the instruction that the frame is executing. For a call this is the byte before the return
    /// address, since the return address itself may belong to the next source line or function.
    pub fn instruction(&self) -> usize {
        self.return_address.wrapping_sub((!self.interrupted).into())
    }

    /// Whether the frame can be one of generated code, given that it is in no module. Otherwise a wrong rule has led to a
    /// word that is no return address.
    pub fn may_be_generated_code(&self) -> bool {
        const SMALLEST_PAGE: usize = 4096;
        let read = |length: usize| ProbedMemory::default().bytes(self.return_address.wrapping_sub(length));
        // A call at the very start of a mapping has fewer than eight bytes before its end. Zeros stand for the others.
        let from_start_of_page = || {
            let length = Some(self.return_address % SMALLEST_PAGE).filter(|length| (1..8).contains(length))?;
            Some((u64::from_le_bytes(read(length)?) << (8 * (8 - length))).to_le_bytes())
        };
        self.interrupted || read(8).or_else(from_start_of_page).is_some_and(popmeter_arch::ends_in_call)
    }

    fn evaluate(
        &self,
        RegisterOffset(register, offset): RegisterOffset,
        read: &mut impl FnMut(usize) -> Option<usize>,
    ) -> Option<usize> {
        let base =
            if register == STACK_POINTER { self.stack_pointer } else { read(self.registers[register as usize]?)? };
        base.checked_add_signed(offset as isize)
    }

    /// Moves to the caller by `rule`, or says why the walk ends here. `read` returns the word at an address, if it is
    /// readable.
    pub fn step(&mut self, rule: &UnwindRule, read: &mut impl FnMut(usize) -> Option<usize>) -> Result<(), WalkEnd> {
        if rule.return_address == SavedAt::Undefined {
            return Err(WalkEnd::Outermost);
        }
        let cfa = match (rule.cfa, rule.saved[FRAME_POINTER]) {
            (cfa @ RegisterOffset(base, _), _) if !self.is_inexact || base != STACK_POINTER => cfa,
            // The frame pointer points at the place where the function has saved its caller's.
            (_, SavedAt::InFrame(offset)) => RegisterOffset(FRAME_POINTER as RegisterIndex, offset.wrapping_neg()),
            _ => return Err(WalkEnd::Lost),
        };
        let mut cfa = self.evaluate(cfa, read).ok_or(WalkEnd::Lost)?;
        if rule.is_cfa_indirect {
            cfa = read(cfa).ok_or(WalkEnd::Lost)?;
        }
        // The stack grows downwards, so a caller's frame must lie higher. Only a signal handler may run on another
        // stack. A function whose return address is still in a register need not have a frame, but it has made no call.
        let is_in_register = matches!(rule.return_address, SavedAt::InRegister(_));
        let is_plausible = match is_in_register {
            true => self.interrupted && cfa >= self.stack_pointer,
            false => cfa > self.stack_pointer || rule.is_signal_frame,
        };
        if !is_plausible {
            return Err(WalkEnd::Lost);
        }
        let mut locate = |saved_at, unchanged| match saved_at {
            SavedAt::Unchanged => unchanged,
            SavedAt::Undefined | SavedAt::Unknown => None,
            SavedAt::InFrame(offset) => cfa.checked_add_signed(offset as isize),
            SavedAt::Address(address) => self.evaluate(address, read),
            SavedAt::InRegister(register) => self.registers.get(register as usize).copied().flatten(),
        };
        let registers = std::array::from_fn(|index| locate(rule.saved[index], self.registers[index]));
        let return_address = locate(rule.return_address, None).and_then(read).ok_or(WalkEnd::Lost)?;
        let return_address = without_signature(return_address);
        let is_inexact = !IS_FRAME_RECORD_AT_TOP && *rule == UnwindRule::BY_FRAME_POINTER;
        *self = Self { return_address, stack_pointer: cfa, interrupted: rule.is_signal_frame, registers, is_inexact };
        if return_address == 0 { Err(WalkEnd::Outermost) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RBP: u8 = 1;
    const FIXED: UnwindRule = UnwindRule {
        cfa: RegisterOffset(STACK_POINTER, 16),
        is_cfa_indirect: false,
        return_address: SavedAt::InFrame(-8),
        saved: [SavedAt::Unchanged; SAVED_REGISTERS],
        is_signal_frame: false,
    };
    const VARIABLE: UnwindRule = UnwindRule { cfa: RegisterOffset(RBP, 16), ..FIXED };

    /// Applies `rules` to a stack of `(address, value)` words, whose saved registers lie at address 0 and whose
    /// innermost frame starts at 48. Returns the last return address, and the addresses that were read.
    fn walk(rules: &[UnwindRule], words: &[(usize, usize)]) -> (Result<usize, WalkEnd>, Vec<usize>) {
        let mut cursor = FrameCursor::new(Origin { return_address: 1, stack_pointer: 48, registers: 0 });
        let mut addresses = Vec::new();
        let mut read = |address| {
            addresses.push(address);
            words.iter().find(|word| word.0 == address).map(|word| word.1)
        };
        let result = rules.iter().try_for_each(|rule| cursor.step(rule, &mut read));
        (result.map(|()| cursor.return_address), addresses)
    }

    #[test]
    fn frames_of_fixed_size_depend_on_return_addresses_only() {
        assert_eq!(walk(&[FIXED, FIXED], &[(56, 0xa), (72, 0xb)]), (Ok(0xb), vec![56, 72]));
    }

    #[test]
    fn a_frame_of_variable_size_depends_on_the_frame_pointer_wherever_it_was_saved() {
        assert_eq!(walk(&[FIXED, VARIABLE], &[(8, 200), (56, 0xa), (208, 0xb)]), (Ok(0xb), vec![56, 8, 208]));
        let mut saves_rbp = FIXED;
        saves_rbp.saved[RBP as usize] = SavedAt::InFrame(-16);
        assert_eq!(walk(&[saves_rbp, VARIABLE], &[(48, 300), (56, 0xa), (308, 0xb)]), (Ok(0xb), vec![56, 48, 308]));
    }

    #[test]
    fn a_frame_pointer_that_leads_down_the_stack_is_not_believed() {
        assert_eq!(walk(&[VARIABLE], &[(8, 16), (24, 0xa)]).0, Err(WalkEnd::Lost));
    }
}
