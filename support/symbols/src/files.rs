//! Finds the file of a module, and the files into which its debug information may have been moved.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, Object, ReadCache, elf};
use popmeter_recording::{FINGERPRINTED_SEGMENTS, Module, fingerprint};

use crate::sections::MappedElf;

/// The directory in which distributions install debug information.
const SYSTEM_DEBUG_FILES: &str = "/usr/lib/debug";

/// A path to the very file that was loaded, checked by its fingerprint. The module's own path may lead to a newer build
/// by now. The executable can then still be read through `/proc`.
pub(crate) fn loaded_file(module: &Module) -> Option<PathBuf> {
    let candidates = [Some(module.path()), module.is_program.then_some(Path::new("/proc/self/exe"))];
    candidates.into_iter().flatten().find(|path| file_fingerprint(path) == Some(module.fingerprint)).map(Into::into)
}

/// Computes from a file the [`fingerprint`] that the recorder has computed from memory.
fn file_fingerprint(path: &Path) -> Option<u64> {
    // Opening a FIFO that has taken the module's place would wait for ever.
    let file = ReadCache::new(File::open(Some(path).filter(|path| path.is_file())?).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, &file).ok()?;
    let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type(endian).0 == kind);
    let fingerprinted = FINGERPRINTED_SEGMENTS.into_iter().flat_map(of_kind);
    Some(fingerprint(fingerprinted.filter_map(|segment| segment.data(endian, &file).ok())))
}

fn by_build_id(system: &Path, id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let name = String::from_iter(rest.iter().map(|byte| format!("{byte:02x}")));
    Some(system.join(format!(".build-id/{first:02x}/{name}.debug")))
}

fn has_build_id(file: &MappedElf, id: &[u8]) -> bool {
    file.parse().is_some_and(|elf| elf.build_id() == Ok(Some(id)))
}

/// The file that holds what has been stripped from the binary at `path`, if there is one. It is looked for where GDB
/// does: by the build id, and then under the name in `.gnu_debuglink`.
pub fn separate_debug_file(path: &Path) -> Option<PathBuf> {
    find_separate(path, SYSTEM_DEBUG_FILES.as_ref())
}

fn find_separate(path: &Path, system: &Path) -> Option<PathBuf> {
    let (file, path) = (MappedElf::open(path)?, path.canonicalize().ok()?);
    let (elf, directory) = (file.parse()?, path.parent()?);
    let (id, link) = (elf.build_id().ok().flatten(), elf.gnu_debuglink().ok().flatten());
    let places = [directory.to_owned(), directory.join(".debug"), system.join(directory.strip_prefix("/").ok()?)];
    let linked = places.into_iter().filter_map(|place| Some(place.join(OsStr::from_bytes(link?.0))));
    // A debug file of another build would give wrong names.
    let is_of_this_build = |candidate: MappedElf| match id {
        Some(id) => has_build_id(&candidate, id),
        None => {
            let mut checksum = flate2::Crc::new();
            checksum.update(candidate.bytes());
            link.is_some_and(|(_, expected)| checksum.sum() == expected)
        }
    };
    let mut candidates = id.and_then(|id| by_build_id(system, id)).into_iter().chain(linked);
    candidates.find(|candidate| *candidate != path && MappedElf::open(candidate).is_some_and(is_of_this_build))
}

/// The file into which `dwz` has moved what the debug file at `path` shares with others of its package.
pub(crate) fn supplementary_file(file: &MappedElf, path: &Path) -> Option<MappedElf> {
    let (name, id) = file.parse()?.gnu_debugaltlink().ok()??;
    let named = path.canonicalize().ok()?.parent()?.join(OsStr::from_bytes(name));
    let candidates = [Some(named), by_build_id(SYSTEM_DEBUG_FILES.as_ref(), id)];
    candidates.iter().flatten().filter_map(|path| MappedElf::open(path)).find(|file| has_build_id(file, id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debug_file_is_found_by_its_build_id_only_if_it_has_that_id() {
        let (system, program) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
        let file = MappedElf::open(&program).unwrap();
        let debug_file = by_build_id(system.path(), file.parse().unwrap().build_id().unwrap().unwrap()).unwrap();
        std::fs::create_dir_all(debug_file.parent().unwrap()).unwrap();
        std::fs::copy("/bin/sh", &debug_file).unwrap();
        assert_eq!(find_separate(&program, system.path()), None);
        std::fs::copy(&program, &debug_file).unwrap();
        assert_eq!(find_separate(&program, system.path()), Some(debug_file));
    }
}
