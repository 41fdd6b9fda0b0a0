//! One step up the stack, in safe code: memory arrives through a closure.
//!
//! A saved register is read only when a rule needs its value. So the words read are exactly those that the path
//! depends on, and each one's address follows from the words before it. The cache rests on both facts.

use crate::SAVED_REGISTERS;
use crate::rule::{Place, Rule, STACK_POINTER, Sum};
use crate::runtime_unwinder::Caller;

/// Where a walk starts: a caller, as seen by the function it has called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub return_address: usize,
    /// The stack pointer once the call has returned.
    pub stack_pointer: usize,
    /// Where on the stack the callee has put the [`SAVED_REGISTERS`]. For one entry point this is always the same
    /// distance from `stack_pointer`, which makes registers stack words like any other.
    pub registers: usize,
}

/// A stack word and what it held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word {
    pub address: usize,
    pub value: usize,
}

/// Why a walk ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum End {
    /// At the thread's first frame.
    #[default]
    Outermost,
    /// At the first frame that is not below the given ceiling. That frame is not part of the path.
    Ceiling { return_address: usize, stack_pointer: usize },
    /// At the runtime frame that started the body of a region or task.
    Runtime,
    /// At code without usable unwind information, or at an address that cannot be right.
    Lost,
    /// After [`crate::MAX_FRAMES`].
    TooDeep,
}

pub struct Cursor {
    pub return_address: usize,
    pub stack_pointer: usize,
    interrupted: bool,
    /// The address of each register's value.
    registers: [Option<usize>; SAVED_REGISTERS],
}

impl Cursor {
    pub fn new(origin: Origin) -> Self {
        let Origin { return_address, stack_pointer, registers } = origin;
        let registers = std::array::from_fn(|index| Some(registers + 8 * index));
        Self { return_address, stack_pointer, interrupted: false, registers }
    }

    /// At a frame that another unwinder has found.
    pub fn at(Caller { return_address, stack_pointer, is_interrupted }: Caller) -> Self {
        Self { return_address, stack_pointer, interrupted: is_interrupted, registers: [None; SAVED_REGISTERS] }
    }

    pub fn interrupted(at: &crate::Interruption) -> Self {
        Self {
            return_address: at.instruction,
            stack_pointer: at.stack_pointer,
            interrupted: true,
            registers: at.registers.map(Some),
        }
    }

    /// An address inside the instruction that this frame is at.
    pub fn instruction(&self) -> usize {
        self.return_address.wrapping_sub((!self.interrupted).into())
    }

    fn evaluate(&self, Sum(register, offset): Sum, read: &mut impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        let base =
            if register == STACK_POINTER { self.stack_pointer } else { read(self.registers[register as usize]?)? };
        base.checked_add_signed(offset as isize)
    }

    /// Moves to the caller.
    pub fn step(&mut self, rule: &Rule, read: &mut impl FnMut(usize) -> Option<usize>) -> Result<(), End> {
        if rule.return_address == Place::Undefined {
            return Err(End::Outermost);
        }
        let mut frame = self.evaluate(rule.frame, read).ok_or(End::Lost)?;
        if rule.indirect {
            frame = read(frame).ok_or(End::Lost)?;
        }
        // Only a signal handler may run on another stack than its caller.
        if frame <= self.stack_pointer && !rule.signal {
            return Err(End::Lost);
        }
        let mut locate = |place, unchanged| match place {
            Place::Unchanged => unchanged,
            Place::Undefined | Place::Unknown => None,
            Place::InFrame(offset) => frame.checked_add_signed(offset as isize),
            Place::At(address) => self.evaluate(address, read),
            Place::InRegister(register) => self.registers.get(register as usize).copied().flatten(),
        };
        let registers = std::array::from_fn(|index| locate(rule.saved[index], self.registers[index]));
        let return_address = locate(rule.return_address, None).and_then(read).ok_or(End::Lost)?;
        *self = Self { return_address, stack_pointer: frame, interrupted: rule.signal, registers };
        if return_address == 0 { Err(End::Outermost) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RBP: u8 = 1;
    const FIXED: Rule = Rule {
        frame: Sum(STACK_POINTER, 16),
        indirect: false,
        return_address: Place::InFrame(-8),
        saved: [Place::Unchanged; SAVED_REGISTERS],
        signal: false,
    };
    const VARIABLE: Rule = Rule { frame: Sum(RBP, 16), ..FIXED };

    /// Walks a stack whose registers lie at 0 and whose innermost frame starts at 48. Returns the addresses read.
    fn walk(rules: &[Rule], words: &[(usize, usize)]) -> (Result<usize, End>, Vec<usize>) {
        let mut cursor = Cursor::new(Origin { return_address: 1, stack_pointer: 48, registers: 0 });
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
        saves_rbp.saved[RBP as usize] = Place::InFrame(-16);
        assert_eq!(walk(&[saves_rbp, VARIABLE], &[(48, 300), (56, 0xa), (308, 0xb)]), (Ok(0xb), vec![56, 48, 308]));
    }

    #[test]
    fn a_frame_pointer_that_leads_down_the_stack_is_not_believed() {
        assert_eq!(walk(&[VARIABLE], &[(8, 16), (24, 0xa)]).0, Err(End::Lost));
    }
}
