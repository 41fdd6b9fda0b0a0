//! Decodes one function of a module's file, to tell what kind of instruction a sample has found, and in which loop.

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, NativeEndian, UnwindSection};
use object::{Object, ObjectSection, ObjectSegment};
use popmeter_arch::{ControlFlow, FloatOperation, Instruction, MemoryOperand};
use popmeter_recording::{FloatWidth, InstructionClass, LoopArithmetic};

use crate::loops::LoopNests;
use crate::sections::MappedElf;

/// A function of more bytes is not decoded, since its control flow graph would take too much memory.
const MAX_BYTES: u64 = 512 << 10;

/// The instruction that has taken the time of a sample, or the call that a caller's frame is in.
pub(crate) struct RunningInstruction {
    pub address: u64,
    pub class: InstructionClass,
    /// For each loop around it, innermost first, the address of the branch that tests for its end.
    pub loops: Vec<u64>,
}

/// What is known of one loop from the instructions that are in no inner one.
struct LoopSummary {
    test: u64,
    arithmetic: Option<LoopArithmetic>,
}

pub(crate) struct FunctionCode {
    instructions: Vec<Instruction>,
    end: u64,
    nests: LoopNests,
    /// In the order of the loops in `nests`.
    summaries: Vec<LoopSummary>,
    is_unoptimised: bool,
}

/// The machine code of the function that starts at `start`. Its length is in the unwind table, which stripping keeps.
fn bytes_of(file: &MappedElf, start: u64) -> Option<&[u8]> {
    let elf =
        file.parse().filter(|elf| elf.elf_header().e_machine.get(elf.endian()).0 == popmeter_arch::ELF_MACHINE)?;
    let (index, table) = (elf.section_by_name(".eh_frame_hdr")?, elf.section_by_name(".eh_frame")?);
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.address()).set_eh_frame(table.address());
    let index = EhFrameHdr::new(index.data().ok()?, NativeEndian).parse(&bases, 8).ok()?;
    let table = EhFrame::new(table.data().ok()?, NativeEndian);
    let entry = index.table()?.fde_for_address(&table, &bases, start, EhFrame::cie_from_offset).ok()?;
    let length = Some(entry.len()).filter(|&length| entry.initial_address() == start && length <= MAX_BYTES)?;
    elf.segments().find_map(|segment| segment.data_range(start, length).ok()?)
}

fn width(operation: FloatOperation) -> FloatWidth {
    operation.vector_bits.map_or(FloatWidth::Scalar, FloatWidth::Vector)
}

/// Without optimisation, a compiler loads each variable from the stack for each use, and so needs few registers. An
/// optimising compiler also puts values on the stack, but only once it has used all registers.
fn is_unoptimised(code: &[Instruction]) -> bool {
    let locals = code.iter().filter(|instruction| instruction.memory == Some(MemoryOperand::Local)).count();
    let with_high_registers = code.iter().filter(|instruction| instruction.uses_high_register).count();
    locals >= 2 && 6 * locals >= code.len() && 10 * with_high_registers <= code.len()
}

impl FunctionCode {
    /// `None` if the function's code cannot be found, or is for another processor.
    pub fn read(file: &MappedElf, start: u64) -> Option<Self> {
        let bytes = bytes_of(file, start)?;
        Some(Self::new(popmeter_arch::decode(bytes, start), start + bytes.len() as u64))
    }

    fn new(instructions: Vec<Instruction>, end: u64) -> Self {
        let nests = LoopNests::of(&instructions);
        let mut members = vec![Vec::new(); nests.loops.len()];
        for (index, innermost) in nests.innermost.iter().enumerate() {
            innermost.iter().for_each(|&id| members[id].push(index));
        }
        let is_unoptimised = is_unoptimised(&instructions);
        let mut code = Self { instructions, end, nests, summaries: Vec::new(), is_unoptimised };
        code.summaries = members.iter().enumerate().map(|(id, members)| code.summarise(id, members)).collect();
        code
    }

    fn summarise(&self, id: usize, members: &[usize]) -> LoopSummary {
        let own = || members.iter().map(|&index| &self.instructions[index]);
        let is_branch = |&index: &usize| matches!(self.instructions[index].flow, ControlFlow::Branch(_));
        let is_inside = |&index: &usize| self.nests.around(index).any(|around| around == id);
        let (inner_branches, exits): (Vec<_>, Vec<_>) = (members.iter().copied().filter(is_branch))
            .partition(|&branch| self.nests.successors[branch].iter().all(is_inside));
        let definition = &self.nests.loops[id];
        let test = exits.iter().rfind(|exit| definition.latches.contains(exit)).or(exits.last());
        let has_arrays = own().any(|it| matches!(it.memory, Some(MemoryOperand::Array | MemoryOperand::Gather)));
        // A scalar loop may have a few operations on pairs, and a vectorised one a few scalar ones.
        let mut floats = Vec::from_iter(own().filter_map(|instruction| instruction.float));
        floats.sort_by_key(|float| float.vector_bits);
        let commonest = floats.chunk_by(|a, b| a.vector_bits == b.vector_bits).max_by_key(|alike| alike.len());
        LoopSummary {
            test: self.instructions[*test.unwrap_or(&definition.header)].address,
            arithmetic: commonest.map(|alike| alike[0]).map(|float| LoopArithmetic {
                width: width(float),
                is_baseline: float.is_baseline,
                is_regular: has_arrays && inner_branches.is_empty() && exits.len() <= 1 && !float.is_extended,
            }),
        }
    }

    /// The instruction that was running, given the `address` in a frame.
    ///
    /// A caller's frame has an address inside its call. A processor takes an interrupt after it has finished an
    /// instruction, so a sample has the address of the next one. Of several ways to get there, a loop's back edge is the
    /// most likely, and then the instruction just before. At the function's entry, the way is not known.
    pub fn running_at(&self, address: u64) -> Option<RunningInstruction> {
        let at = self.instructions.partition_point(|instruction| instruction.address <= address).checked_sub(1)?;
        if address >= self.end || address == self.instructions[0].address {
            return None;
        }
        let before = &self.nests.predecessors[at];
        let headed = self.nests.innermost[at].map(|id| &self.nests.loops[id]).filter(|it| it.header == at);
        let index = match headed {
            _ if self.instructions[at].address != address => at,
            Some(headed) => *headed.latches.last()?,
            None => before.iter().copied().find(|&from| from + 1 == at).or(before.first().copied()).unwrap_or(at - 1),
        };
        let instruction = &self.instructions[index];
        Some(RunningInstruction {
            address: instruction.address,
            class: InstructionClass {
                float: instruction.float.map(width),
                is_division: instruction.is_division,
                is_memory: instruction.memory.is_some(),
                is_gather: instruction.memory == Some(MemoryOperand::Gather),
                is_system_call: instruction.is_system_call,
                of_loop: self.nests.innermost[index].and_then(|id| self.summaries[id].arithmetic),
                is_unoptimised: self.is_unoptimised,
            },
            loops: self.nests.around(index).map(|id| self.summaries[id].test).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A function with instructions of four bytes: one, a loop of a load, a division and a branch, and a return.
    fn function(division_flow: ControlFlow) -> FunctionCode {
        let float = FloatOperation { vector_bits: Some(256), is_extended: false, is_baseline: false };
        let none = Instruction::default();
        let instructions = [
            none,
            Instruction { memory: Some(MemoryOperand::Array), ..none },
            Instruction { float: Some(float), is_division: true, flow: division_flow, ..none },
            Instruction { flow: ControlFlow::Branch(4), ..none },
            Instruction { flow: ControlFlow::Return, ..none },
        ];
        let placed = instructions.into_iter().zip((0..).step_by(4)).map(|(it, address)| Instruction { address, ..it });
        FunctionCode::new(placed.collect(), 20)
    }

    #[test]
    fn a_sample_is_charged_to_the_instruction_that_ran_before_and_a_call_to_itself() {
        let code = function(ControlFlow::Next);
        let charged = [0, 4, 8, 12, 11, 20].map(|address| code.running_at(address).map(|running| running.address));
        assert_eq!(charged, [None, Some(12), Some(4), Some(8), Some(8), None]);
        let RunningInstruction { class, loops, .. } = code.running_at(12).unwrap();
        assert_eq!((class.float, class.is_division, class.is_memory), (Some(FloatWidth::Vector(256)), true, false));
        assert_eq!(loops, [12]);
    }

    #[test]
    fn a_loop_with_a_branch_inside_is_not_regular() {
        let is_regular = |flow| function(flow).running_at(8).unwrap().class.of_loop.unwrap().is_regular;
        assert_eq!(
            [ControlFlow::Next, ControlFlow::Branch(12), ControlFlow::Branch(16)].map(is_regular),
            [true, false, false]
        );
    }
}
