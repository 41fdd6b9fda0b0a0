//! Finds a program's file, and checks it for what would keep a preloaded library from seeing its calls, or the program
//! from starting with one.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol, ReadCache, elf};

use crate::common::special_files;

pub type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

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

/// The file of this command. Without `/proc`, it is found as the shell has found it.
pub fn own_file() -> io::Result<PathBuf> {
    std::env::current_exe().or_else(|error| {
        let file = std::env::args_os().next().and_then(|name| locate(&name));
        file.and_then(|file| file.canonicalize().ok()).filter(|file| is_executable(file)).ok_or(error)
    })
}

/// Calls `look` with the parsed file. Gives `None` if the file cannot be opened or is not 64-bit ELF.
pub fn with_elf<T>(file: &Path, look: impl FnOnce(&Elf) -> T) -> Option<T> {
    let cache = ReadCache::new(special_files::open(file).ok()?);
    Some(look(&Elf::parse(&cache).ok()?))
}

pub fn exports(elf: &Elf, name: &str) -> bool {
    elf.dynamic_symbols().any(|symbol| !symbol.is_undefined() && symbol.name() == Ok(name))
}

/// The names of the libraries that the file itself needs.
fn needed<'a>(elf: &Elf<'a>) -> Vec<&'a [u8]> {
    let (sections, endian) = (elf.elf_section_table(), elf.endian());
    let Ok(Some((entries, strings))) = sections.dynamic(endian, elf.data()) else { return Vec::new() };
    let Ok(strings) = sections.strings(endian, elf.data(), strings) else { return Vec::new() };
    let entries = entries.iter().filter(|entry| entry.d_tag(endian) == elf::DT_NEEDED);
    entries.filter_map(|entry| entry.string(endian, strings).ok()).collect()
}

/// Whether the file is glibc's dynamic loader. That has no loader itself, but honours `LD_PRELOAD`.
pub fn is_loader(elf: &Elf) -> bool {
    exports(elf, "_rtld_global")
}

/// The program that runs if `file` is started with these arguments. That is `file`, unless it is the dynamic loader.
pub fn behind_loader(file: PathBuf, arguments: &[OsString]) -> Option<PathBuf> {
    const WITHOUT_VALUE: [&str; 2] = ["--inhibit-cache", "--"];
    if with_elf(&file, is_loader) != Some(true) {
        return Some(file);
    }
    let mut words = arguments.iter();
    loop {
        let word = words.next()?;
        if !word.as_encoded_bytes().starts_with(b"--") {
            return Some(word.into());
        }
        // Any other option either takes a value, or like `--list` runs no program.
        if !WITHOUT_VALUE.iter().any(|option| word == option) {
            words.next();
        }
    }
}

/// Why the program cannot be measured, as the rest of a sentence that starts with its name. `None` if nothing is in the
/// way.
pub fn obstacle(elf: &Elf) -> Option<&'static str> {
    let has_loader = elf.elf_program_headers().iter().any(|segment| segment.p_type(elf.endian()) == elf::PT_INTERP);
    if !has_loader {
        // A shared library names no loader either.
        return needed(elf)
            .is_empty()
            .then_some("is linked statically, so its own calls cannot be measured. Link it with shared libraries.");
    }
    let imports_mpi = elf
        .dynamic_symbols()
        .any(|symbol| symbol.is_undefined() && symbol.name().is_ok_and(|name| name.contains("MPI_")));
    let defines_mpi = || elf.symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok("PMPI_Init"));
    (!imports_mpi && defines_mpi())
        .then_some("has a static MPI library, so its calls cannot be measured. Link it with the shared MPI library.")
}

/// Whether the program would end at its start if a library were preloaded. AddressSanitizer's shared runtime insists on
/// being the first library. popmeter's turns that check off through `__asan_default_options`, but a definition of that
/// function in the program comes first.
pub fn refuses_preload(elf: &Elf) -> bool {
    let is_runtime = |name: &&[u8]| name.starts_with(b"libasan.so") || name.starts_with(b"libclang_rt.asan");
    needed(elf).iter().any(is_runtime) && exports(elf, "__asan_default_options")
}
