//! Turns a module's `.eh_frame` section into the few kinds of unwind rule that a stack walk needs.
//!
//! `.eh_frame` holds DWARF call frame information. For each instruction it says how to compute the canonical frame
//! address (CFA), which is the caller's stack pointer, and where the return address and the caller's registers are
//! saved. `gimli` parses it. popmeter follows only the stack pointer and the [`SAVED_REGISTERS`], on which compilers
//! base frames, and only expressions that come down to "register plus offset".

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Operation, RegisterRule};
use gimli::{UnwindContext, UnwindExpression, UnwindSection};
use popmeter_arch::{DWARF_FOLLOWED, DWARF_RETURN_ADDRESS, DWARF_VECTOR_LENGTH, FRAME_POINTER, LINK_REGISTER};
use popmeter_arch::{SAVED_REGISTERS, SIGNAL_RETURN};

use crate::memory::{Memory, ProbedMemory};

/// A register that walks follow, as an index into [`DWARF_FOLLOWED`].
pub type RegisterIndex = u8;
pub const STACK_POINTER: RegisterIndex = SAVED_REGISTERS as RegisterIndex;

/// The value of a register plus an offset in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterOffset(pub RegisterIndex, pub i32);

/// Where a frame keeps the value that a register had in its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SavedAt {
    /// The value is still in the same register.
    Unchanged,
    /// The value is lost. If it is the return address, this is the thread's outermost frame.
    Undefined,
    /// The unwind information uses a form that popmeter does not evaluate. The walk stops if it needs the value.
    Unknown,
    /// The value is on the stack, at this offset in bytes from the canonical frame address.
    InFrame(i32),
    /// The value is in memory, at this address.
    Address(RegisterOffset),
    /// The value is in another register.
    InRegister(RegisterIndex),
}

/// How to get from a frame to its caller's frame, at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwindRule {
    /// The canonical frame address, which is the caller's stack pointer. But see `is_cfa_indirect`.
    pub cfa: RegisterOffset,
    /// Whether `cfa` only gives the address at which the canonical frame address is stored. That is so in frames that
    /// realign the stack, and in signal frames.
    pub is_cfa_indirect: bool,
    pub return_address: SavedAt,
    /// Where the caller's value of each followed register is, by [`RegisterIndex`].
    pub saved: [SavedAt; SAVED_REGISTERS],
    /// Whether the kernel built this frame to run a signal handler. The "caller" was then interrupted, so its address
    /// is that of an instruction yet to run, and not one that follows a call.
    pub is_signal_frame: bool,
}

impl UnwindRule {
    /// The rule at the first instruction of any function. The call has pushed the return address, or has left it in the
    /// link register.
    pub const AT_ENTRY: Self = {
        let (pushed, return_address) = match LINK_REGISTER {
            Some(register) => (0, SavedAt::InRegister(register as RegisterIndex)),
            None => (8, SavedAt::InFrame(-8)),
        };
        Self {
            cfa: RegisterOffset(STACK_POINTER, pushed),
            is_cfa_indirect: false,
            return_address,
            saved: [SavedAt::Unchanged; SAVED_REGISTERS],
            is_signal_frame: false,
        }
    };

    /// The guess for code without unwind information: that it keeps a frame pointer, as most JIT compilers' code does.
    pub const BY_FRAME_POINTER: Self = {
        let mut saved = [SavedAt::Unknown; SAVED_REGISTERS];
        saved[FRAME_POINTER] = SavedAt::InFrame(-16);
        let cfa = RegisterOffset(FRAME_POINTER as RegisterIndex, 16);
        Self { cfa, saved, return_address: SavedAt::InFrame(-8), ..Self::AT_ENTRY }
    };

    /// The rule at `pc` if a signal handler returns there, on a system whose unwind tables leave that out. `pc` is the
    /// return address or the byte before it.
    pub fn at_signal_return(pc: usize) -> Option<Self> {
        let (code, frame) = SIGNAL_RETURN?;
        let in_frame = |offset| RegisterOffset(STACK_POINTER, offset);
        (ProbedMemory::default().bytes(pc.checked_next_multiple_of(4)?)? == code).then(|| Self {
            cfa: in_frame(frame.stack_pointer),
            is_cfa_indirect: true,
            return_address: SavedAt::Address(in_frame(frame.instruction)),
            saved: frame.registers.map(|offset| SavedAt::Address(in_frame(offset))),
            is_signal_frame: true,
        })
    }
}

/// What a value in a DWARF expression is an offset from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueBase {
    Zero,
    Register(RegisterIndex),
    Cfa,
}

type EhSection = EndianSlice<'static, NativeEndian>;

/// A loaded module's unwind information: `.eh_frame`, and the sorted index of functions in `.eh_frame_hdr`.
pub struct UnwindTable {
    header: gimli::ParsedEhFrameHdr<EhSection>,
    frames: EhFrame<EhSection>,
    bases: BaseAddresses,
}

impl UnwindTable {
    /// `header` is the loaded `.eh_frame_hdr` section. It gives the address of `.eh_frame`, for which `bytes_from` must
    /// return the readable memory from there on.
    pub fn parse(header: &'static [u8], bytes_from: impl FnOnce(usize) -> Option<&'static [u8]>) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
        let header = EhFrameHdr::new(header, NativeEndian).parse(&bases, 8).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let mut frames = EhFrame::new(bytes_from(start as usize)?, NativeEndian);
        // This lets gimli read the instruction that marks a signed return address.
        frames.set_vendor(if LINK_REGISTER.is_some() { gimli::Vendor::AArch64 } else { gimli::Vendor::Default });
        Some(Self { header, frames, bases: bases.set_eh_frame(start) })
    }

    /// The start address of the function that contains `pc`, and the rule at `pc` if popmeter can evaluate it. Returns
    /// `None` if no function covers `pc`. `context` is scratch space, so that the look-up does not allocate.
    pub fn look_up(&self, pc: usize, context: &mut UnwindContext<usize>) -> Option<(usize, Option<UnwindRule>)> {
        let index = self.header.table()?;
        let entry = index.fde_for_address(&self.frames, &self.bases, pc as u64, EhFrame::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(&self.frames, &self.bases, context, pc as u64).ok();
        let encoding = entry.cie().encoding();
        let rule = row.and_then(|row| {
            let (cfa, is_cfa_indirect) = match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => (register_offset(*register, *offset)?, false),
                CfaRule::Expression(expression) => match self.evaluate(expression, encoding)? {
                    (ValueBase::Register(register), offset, is_indirect) => {
                        (RegisterOffset(register, offset), is_indirect)
                    }
                    _ => return None,
                },
            };
            let saved_at = |register, unmentioned| {
                row.register(gimli::Register(register))
                    .map_or(unmentioned, |rule| self.saved_at(rule, encoding).unwrap_or(SavedAt::Unknown))
            };
            let in_link_register = LINK_REGISTER.map_or(SavedAt::Unknown, |_| UnwindRule::AT_ENTRY.return_address);
            let return_address = match saved_at(DWARF_RETURN_ADDRESS, SavedAt::Unchanged) {
                SavedAt::Unchanged => in_link_register,
                saved => saved,
            };
            Some(UnwindRule {
                cfa,
                is_cfa_indirect,
                return_address,
                saved: std::array::from_fn(|register| saved_at(DWARF_FOLLOWED[register], SavedAt::Unchanged)),
                is_signal_frame: entry.is_signal_trampoline(),
            })
        });
        Some((entry.initial_address() as usize, rule))
    }

    fn saved_at(&self, rule: RegisterRule<usize>, encoding: gimli::Encoding) -> Option<SavedAt> {
        match rule {
            RegisterRule::Undefined => Some(SavedAt::Undefined),
            RegisterRule::SameValue => Some(SavedAt::Unchanged),
            RegisterRule::Offset(offset) => offset.try_into().ok().map(SavedAt::InFrame),
            RegisterRule::Register(register) => followed_register(register).map(SavedAt::InRegister),
            RegisterRule::Expression(expression) => match self.evaluate(&expression, encoding)? {
                (ValueBase::Register(register), offset, false) => {
                    Some(SavedAt::Address(RegisterOffset(register, offset)))
                }
                (ValueBase::Cfa, offset, false) => Some(SavedAt::InFrame(offset)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Reduces a DWARF expression to a base and an offset, which may depend on the length of scalable vectors. The flag
    /// says whether the expression then dereferences that address. Any other expression gives `None`.
    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        encoding: gimli::Encoding,
    ) -> Option<(ValueBase, i32, bool)> {
        use ValueBase::{Cfa, Register, Zero};
        let mut operations = expression.get(&self.frames).ok()?.operations(encoding);
        // The expression for a saved register starts with the canonical frame address on its stack.
        let (mut stack, mut top, mut is_indirect) = ([(Cfa, 0i64); 6], 0usize, false);
        while let Some(operation) = operations.next().ok()? {
            let (below, last) = (top.checked_sub(1).map(|below| stack[below]), stack[top]);
            let (popped, value) = match (operation, below, last) {
                _ if is_indirect => return None,
                (Operation::Deref { size: 8, .. }, ..) => {
                    is_indirect = true;
                    continue;
                }
                (Operation::RegisterOffset { register, offset, .. }, ..) if Some(register.0) == DWARF_VECTOR_LENGTH => {
                    (0, (Zero, offset.checked_add_unsigned(popmeter_arch::vector_length()?)?))
                }
                (Operation::RegisterOffset { register, offset, .. }, ..) => {
                    (0, (Register(followed_register(register)?), offset))
                }
                (Operation::UnsignedConstant { value }, ..) => (0, (Zero, value.try_into().ok()?)),
                (Operation::SignedConstant { value }, ..) => (0, (Zero, value)),
                (Operation::PlusConstant { value }, _, (base, a)) => (1, (base, a.checked_add_unsigned(value)?)),
                (Operation::Plus, Some((base, a)), (Zero, b)) => (2, (base, a.checked_add(b)?)),
                (Operation::Minus, Some((base, a)), (Zero, b)) => (2, (base, a.checked_sub(b)?)),
                (Operation::Mul, Some((Zero, a)), (Zero, b)) => (2, (Zero, a.checked_mul(b)?)),
                _ => return None,
            };
            top = top + 1 - popped;
            *stack.get_mut(top)? = value;
        }
        let (base, offset) = stack[top];
        Some((base, offset.try_into().ok()?, is_indirect))
    }
}

fn followed_register(register: gimli::Register) -> Option<RegisterIndex> {
    DWARF_FOLLOWED.iter().position(|&number| number == register.0).map(|index| index as RegisterIndex)
}

fn register_offset(register: gimli::Register, offset: i64) -> Option<RegisterOffset> {
    Some(RegisterOffset(followed_register(register)?, offset.try_into().ok()?))
}
