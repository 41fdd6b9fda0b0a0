//! Unwind rules: `.eh_frame` boiled down to what a stack walk needs.

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Operation, RegisterRule};
use gimli::{UnwindContext, UnwindExpression, UnwindSection};
use popmeter_arch::{DWARF_FOLLOWED, DWARF_RETURN_ADDRESS, SAVED_REGISTERS};

use crate::loader::Object;

/// An index into the followed registers.
pub type Register = u8;
pub const STACK_POINTER: Register = SAVED_REGISTERS as Register;

/// A register plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sum(pub Register, pub i32);

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Unchanged,
    /// There is none. For the return address, this is the end of the stack.
    Undefined,
    /// Described in a way that is not followed. The walk stops if it needs the value.
    Unknown,
    /// On the stack, at this offset from the canonical frame address.
    InFrame(i32),
    At(Sum),
    InRegister(Register),
}

/// How to get from a frame to its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The canonical frame address, which is the caller's stack pointer...
    pub frame: Sum,
    /// ...or, in a realigned or a signal frame, where that is stored.
    pub indirect: bool,
    pub return_address: Place,
    pub saved: [Place; SAVED_REGISTERS],
    /// The caller was interrupted, so its address is that of an instruction yet to run.
    pub signal: bool,
}

type Section = EndianSlice<'static, NativeEndian>;

/// A loaded module's unwind information.
pub struct UnwindTable {
    header: gimli::ParsedEhFrameHdr<Section>,
    frames: EhFrame<Section>,
    bases: BaseAddresses,
}

impl UnwindTable {
    pub fn of(object: &Object<'_>) -> Option<Self> {
        // SAFETY: the table is consulted only for code on the calling thread's stack, which keeps the module loaded,
        // and it is dropped when any module is unloaded.
        let keep = |bytes: &[u8]| unsafe { std::slice::from_raw_parts(bytes.as_ptr(), bytes.len()) };
        let header = keep(object.contents(libc::PT_GNU_EH_FRAME).next()?);
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
        let header = EhFrameHdr::new(header, NativeEndian).parse(&bases, 8).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let frames = EhFrame::new(keep(object.bytes_from(start as usize)?), NativeEndian);
        Some(Self { header, frames, bases: bases.set_eh_frame(start) })
    }

    /// The start of the function around `pc`, and the rule at `pc` if it can be followed.
    pub fn look_up(&self, pc: usize, context: &mut UnwindContext<usize>) -> Option<(usize, Option<Rule>)> {
        let index = self.header.table()?;
        let entry = index.fde_for_address(&self.frames, &self.bases, pc as u64, EhFrame::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(&self.frames, &self.bases, context, pc as u64).ok();
        let encoding = entry.cie().encoding();
        let rule = row.and_then(|row| {
            let (frame, indirect) = match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => (sum(*register, *offset)?, false),
                CfaRule::Expression(expression) => self.simple_expression(expression, encoding)?,
            };
            let place = |register, unmentioned| {
                row.register(gimli::Register(register))
                    .map_or(unmentioned, |rule| self.place(rule, encoding).unwrap_or(Place::Unknown))
            };
            Some(Rule {
                frame,
                indirect,
                return_address: place(DWARF_RETURN_ADDRESS, Place::Unknown),
                saved: std::array::from_fn(|register| place(DWARF_FOLLOWED[register], Place::Unchanged)),
                signal: entry.is_signal_trampoline(),
            })
        });
        Some((entry.initial_address() as usize, rule))
    }

    fn place(&self, rule: RegisterRule<usize>, encoding: gimli::Encoding) -> Option<Place> {
        match rule {
            RegisterRule::Undefined => Some(Place::Undefined),
            RegisterRule::SameValue => Some(Place::Unchanged),
            RegisterRule::Offset(offset) => offset.try_into().ok().map(Place::InFrame),
            RegisterRule::Register(register) => followed(register).map(Place::InRegister),
            RegisterRule::Expression(expression) => match self.simple_expression(&expression, encoding)? {
                (address, false) => Some(Place::At(address)),
                (_, true) => None,
            },
            _ => None,
        }
    }

    /// Reads "register plus offset", and whether that is then dereferenced.
    fn simple_expression(
        &self,
        expression: &UnwindExpression<usize>,
        encoding: gimli::Encoding,
    ) -> Option<(Sum, bool)> {
        let mut operations = expression.get(&self.frames).ok()?.operations(encoding);
        let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else { return None };
        match (operations.next().ok()?, operations.next().ok()?) {
            (None, _) => Some((sum(register, offset)?, false)),
            (Some(Operation::Deref { size: 8, .. }), None) => Some((sum(register, offset)?, true)),
            _ => None,
        }
    }
}

fn followed(register: gimli::Register) -> Option<Register> {
    DWARF_FOLLOWED.iter().position(|&followed| followed == register.0).map(|index| index as Register)
}

fn sum(register: gimli::Register, offset: i64) -> Option<Sum> {
    Some(Sum(followed(register)?, offset.try_into().ok()?))
}
