//! The identity of code: a module and an offset in it, the same on every rank wherever the module is loaded.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Where the code of a module comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ModuleKind {
    /// The executable or a shared library.
    #[default]
    Binary,
    /// A Python source file. In an [`Address`], `offset` is a line, and `function` a number that the recorder has given.
    Python,
    /// All machine code that is in no file, such as a JIT compiler's. Both offsets of an [`Address`] are the address in
    /// memory.
    Generated,
}

/// A unit of code, usually the executable or a shared library, as it was when the recorder first saw it on a stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Module {
    /// The path of the file. It is absolute wherever the loader or `/proc` gives an absolute one.
    pub path: Vec<u8>,
    /// The [`fingerprint`] of the loaded code. It shows whether the file at `path` has since been replaced.
    pub fingerprint: u64,
    /// Whether this is the executable.
    pub is_program: bool,
    #[serde(default)]
    pub kind: ModuleKind,
}

impl Module {
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }

    /// A binary's file name up to its first dot or dash. It is empty for other modules.
    pub fn stem(&self) -> String {
        if self.kind == ModuleKind::Binary { stem(&self.file_name()).to_owned() } else { String::new() }
    }

    /// Whether this is the OpenMP runtime of GCC, LLVM or Intel.
    pub fn is_openmp_runtime(&self) -> bool {
        is_openmp_runtime(&self.stem())
    }

    pub fn file_name(&self) -> String {
        self.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

fn stem(file_name: &str) -> &str {
    file_name.split(['.', '-']).next().unwrap_or_default()
}

/// Whether a library with this file name is the OpenMP runtime of GCC, LLVM or Intel.
pub fn is_openmp_runtime(file_name: &str) -> bool {
    ["libgomp", "libomp", "libiomp5"].contains(&stem(file_name))
}

/// Hashes the [`FINGERPRINTED_SEGMENTS`] of a module: its notes, which hold the build id if it has one, and the index
/// of function starts in its unwind information. Both read the same in memory as in the file.
pub fn fingerprint<'a>(segments: impl Iterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for segment in segments {
        hasher.write(segment);
    }
    hasher.finish()
}

/// The types of the ELF segments that [`fingerprint`] is given, in this order.
pub const FINGERPRINTED_SEGMENTS: [u32; 2] = [libc::PT_NOTE, libc::PT_GNU_EH_FRAME];

/// The index of a [`Module`] in [`Recording::modules`](crate::Recording::modules). It differs from process to process.
pub type ModuleId = u32;

/// A code address. The offsets are virtual addresses as the module's file gives them, without the load bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    pub module: ModuleId,
    /// The address itself. For a caller's frame it lies inside the call instruction, because the return address may
    /// belong to another line or function.
    pub offset: u64,
    /// The start of the function that contains `offset`, according to the unwind table.
    pub function: u64,
}

/// A function whose name the process itself has had to find, since no symbol table on disk has it. It is one of Python,
/// of generated code, or of a library whose file has been deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownFunction {
    pub module: ModuleId,
    /// The value of [`Address::function`] for all addresses in the function.
    pub function: u64,
    /// A linker symbol, or the name of a Python function.
    pub name: String,
    /// The line at which a Python function begins, and otherwise 0.
    pub first_line: u32,
    /// Whether the name lacks the classes and functions around it, which Python before 3.11 does not keep with its code.
    pub lacks_scope: bool,
}
