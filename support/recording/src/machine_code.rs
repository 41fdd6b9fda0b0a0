//! What decoding a program's machine code tells of the instruction at which a sample was taken.
//!
//! Profiles store these types by the names of their fields and variants, so none may be renamed.

use serde::{Deserialize, Serialize};

/// The width of floating-point arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FloatWidth {
    Scalar,
    /// Vectors of this many bits.
    Vector(u16),
}

/// The floating-point arithmetic of one loop, without that of the loops inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LoopArithmetic {
    /// The width that most of its instructions have. The next field is of those too.
    pub width: FloatWidth,
    /// Whether it is encoded for the first processors of its architecture: SSE on x86-64, and not SVE on Arm.
    pub is_baseline: bool,
    /// Whether the loop is of the kind that compilers vectorise: it goes through arrays, and has no branch inside.
    pub is_regular: bool,
}

/// The class of an instruction, and of the code around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct InstructionClass {
    /// `None` unless it is floating-point arithmetic.
    pub float: Option<FloatWidth>,
    /// Whether it is a division, also of integers, or a square root.
    pub is_division: bool,
    /// Whether it reads or writes memory, and whether it does that as a gather or a scatter.
    pub is_memory: bool,
    pub is_gather: bool,
    pub is_system_call: bool,
    /// That of the innermost loop around it, if there is one and it has any.
    pub of_loop: Option<LoopArithmetic>,
    /// Whether its function keeps its variables on the stack, as code that was built without optimisation does.
    pub is_unoptimised: bool,
}
