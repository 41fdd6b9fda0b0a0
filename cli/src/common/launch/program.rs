//! Finds a program's file, and checks it for what would keep a preloaded library from seeing its calls.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol, ReadCache, elf};

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The file that the system would run for `name`: the name itself if it has a slash, or else a file on the `PATH`.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|directory| directory.join(name))
        .find(|file| is_executable(file))
}

/// Why the program cannot be measured, as the rest of a sentence that starts with its name. `None` if nothing is in the
/// way, or if the file is not a 64-bit ELF file.
pub fn obstacle(program: &Path) -> Option<&'static str> {
    let cache = ReadCache::new(File::open(program).ok()?);
    let file = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
    if !file.elf_program_headers().iter().any(|segment| segment.p_type(file.endian()) == elf::PT_INTERP) {
        return Some("is linked statically, so its own calls cannot be measured. Link it with shared libraries.");
    }
    let imports_mpi = file
        .dynamic_symbols()
        .any(|symbol| symbol.is_undefined() && symbol.name().is_ok_and(|name| name.contains("MPI_")));
    let defines_mpi = || file.symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok("PMPI_Init"));
    (!imports_mpi && defines_mpi())
        .then_some("has a static MPI library, so its calls cannot be measured. Link it with the shared MPI library.")
}
