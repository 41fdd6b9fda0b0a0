//! The identity of code: a module and an offset in it, the same on every rank wherever the module is loaded.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// An executable or library as it was when first seen on a stack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Module {
    /// Absolute, where that could be learnt.
    pub path: Vec<u8>,
    /// Tells the loaded code from a file that has since replaced it.
    pub fingerprint: u64,
    pub is_program: bool,
}

impl Module {
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }

    /// The file name up to its first dot or dash.
    pub fn stem(&self) -> String {
        self.file_name().split(['.', '-']).next().unwrap_or_default().to_owned()
    }

    pub fn is_openmp_runtime(&self) -> bool {
        ["libgomp", "libomp", "libiomp5"].contains(&&*self.stem())
    }

    pub fn file_name(&self) -> String {
        self.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Hashes a module's notes, which hold the build id if it has one, and its index of function starts.
pub fn fingerprint<'a>(segments: impl Iterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = DefaultHasher::new();
    segments.for_each(|segment| hasher.write(segment));
    hasher.finish()
}

/// The types of the ELF segments that [`fingerprint`] is given, in this order.
pub const FINGERPRINTED_SEGMENTS: [u32; 2] = [libc::PT_NOTE, libc::PT_GNU_EH_FRAME];

/// A module's number in this process.
pub type ModuleId = u32;

/// A place in code. Offsets are addresses as the module's file gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    pub module: ModuleId,
    /// Inside the call instruction, not after it: what follows may belong to another line or function.
    pub offset: u64,
    /// Where the unwind table says the function starts.
    pub function: u64,
}
