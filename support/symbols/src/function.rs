//! What is known about the function at a code address.

use popmeter_recording::{Address, InstructionClass, Module};
use serde::{Deserialize, Serialize};

use crate::demangle::{demangle, julia};

/// A line of a source file. Lines count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

/// The line of the innermost of these functions, which are inlined into each other, that is not in a header of the
/// compiler or the system. Users cannot change those.
pub fn line_in_program(functions: &[NamedFunction]) -> Option<&SourceLine> {
    const SYSTEM_DIRECTORIES: [&str; 5] = ["/include/c++/", "/usr/include/", "/lib/gcc/", "/lib/clang/", "/rustc/"];
    let is_own = |line: &&SourceLine| !SYSTEM_DIRECTORIES.iter().any(|directory| line.file.contains(directory));
    functions.iter().rev().filter_map(|function| function.at.as_ref()).find(is_own)
}

/// What the machine code at an address shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecodedPlace {
    pub class: InstructionClass,
    /// The source line of the innermost loop around the address, and that of the loop around that one, as far as known.
    pub loops: Vec<SourceLine>,
}

/// A function that is active at a code address: the one that contains it, or one that was inlined there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedFunction {
    /// The demangled name, without parameters.
    pub name: String,
    /// The linker symbol, without the suffixes of the compiler's copies. It is empty if the function has no symbol, and
    /// `name` is then `module+offset`.
    pub symbol: String,
    /// The name with its parameter types, if the symbol encodes them, as in C++.
    pub signature: Option<String>,
    /// Whether this is the body of an OpenMP construct, which the compiler has outlined into a function of its own.
    pub is_outlined: bool,
    /// The line at which the function begins. It is not known for an inlined function.
    pub start: Option<SourceLine>,
    /// The line of this function that is being executed at the address.
    pub at: Option<SourceLine>,
    /// Only the function that contains the address has this, and not those that are inlined into it.
    pub decoded: Option<DecodedPlace>,
}

/// What the symbols of outlined functions contain. The first is GCC's, and the others are LLVM's.
const OUTLINED_MARKS: [&str; 4] = ["._omp_fn.", ".omp_outlined", ".omp_task_entry", "..omp_par"];

impl NamedFunction {
    pub(crate) fn named(symbol: &str, at: Option<SourceLine>) -> Self {
        let mut demangled = demangle(symbol);
        // GCC names the bodies that it outlines from `f` as `f._omp_fn.0` and so on. Demangling has dropped that
        // suffix, which is all that tells them from `f`.
        if let Some(suffix) = symbol.find("._omp_fn.") {
            demangled.name.push_str(&symbol[suffix..]);
        }
        Self {
            name: demangled.name,
            symbol: demangled.symbol,
            signature: demangled.signature,
            is_outlined: OUTLINED_MARKS.iter().any(|mark| symbol.contains(mark)),
            start: None,
            at,
            decoded: None,
        }
    }

    /// A function of generated code. Its name is a linker symbol only for some compilers, and any text for others.
    pub(crate) fn generated(name: &str) -> Self {
        match julia(name) {
            None if name.starts_with("_Z") => Self::named(name, None),
            plain => Self { name: plain.unwrap_or(name).to_owned(), ..Self::default() },
        }
    }

    /// A function without a symbol, named after its module and the offset at which it starts.
    pub(crate) fn anonymous(module: &Module, address: Address) -> Self {
        Self { name: format!("{}+{:#x}", module.file_name(), address.function), ..Self::default() }
    }
}
