//! What popmeter needs to know of a decoded instruction, in terms that hold for any processor.

/// Where execution goes on after an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ControlFlow {
    /// With the next instruction. That includes calls.
    #[default]
    Next,
    /// At this address, or else with the next instruction.
    Branch(u64),
    Jump(u64),
    /// At an address that is computed, as for a `switch`.
    IndirectJump,
    /// Not in this function.
    Return,
}

/// The memory that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryOperand {
    /// A slot in the stack frame, addressed as code without optimisation addresses its variables.
    Local,
    /// A constant, a global variable, or another fixed place on the stack.
    Fixed,
    /// What a pointer or an index leads to.
    Array,
    /// A separate address for each element of a vector: a gather or a scatter.
    Gather,
}

/// Floating-point arithmetic. Moves, comparisons and conversions are not that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatOperation {
    /// The width of its vectors, or `None` if it is scalar.
    pub vector_bits: Option<u16>,
    /// Whether it is of a kind that has no vector form, as for `long double`.
    pub is_extended: bool,
    /// Whether it is encoded for the first processors of the architecture. A build for a recent one would differ.
    pub is_baseline: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub flow: ControlFlow,
    pub float: Option<FloatOperation>,
    pub memory: Option<MemoryOperand>,
    /// Whether it is a division, also of integers, or a square root.
    pub is_division: bool,
    pub is_system_call: bool,
    /// Whether it does nothing, as those that align a loop.
    pub is_padding: bool,
    /// Whether it uses one of the higher-numbered registers, which compilers hardly touch unless they optimise.
    pub uses_high_register: bool,
}
