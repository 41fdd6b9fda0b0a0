//! What a program's file, and those of its libraries, allow.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::read::elf::ElfFile64;
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSymbol, ReadCache};

use super::machine::{MPICH, OPEN_MPI, launcher_family};
use super::{Line, State};
use crate::{Failure, program};

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// A shared library that the program needs, and where the loader finds it.
struct Library {
    name: String,
    file: Option<PathBuf>,
}

fn with_elf<T>(file: &Path, look: impl FnOnce(&Elf) -> T) -> Option<T> {
    let cache = ReadCache::new(File::open(file).ok()?);
    Some(look(&Elf::parse(&cache).ok()?))
}

fn exports(elf: &Elf, name: &str) -> bool {
    elf.dynamic_symbols().any(|symbol| !symbol.is_undefined() && symbol.name() == Ok(name))
}

fn has_constant(elf: &Elf, text: &str) -> bool {
    let constants = elf.section_by_name(".rodata").and_then(|section| section.data().ok());
    constants.is_some_and(|bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some())
}

/// Only the loader knows its search path, and `ldd` asks it without starting the program.
fn libraries(program: &Path) -> Result<Vec<Library>, String> {
    let listing = Command::new("ldd").arg("--").arg(program).env("LC_ALL", "C").env_remove("LD_PRELOAD").output();
    let listing = listing.map_err(|error| error.to_string())?;
    if !listing.status.success() {
        return Err(String::from_utf8_lossy(&listing.stderr).trim().replace('\n', " "));
    }
    let library = |line: &str| {
        let place = line.rsplit_once(" (0x").map_or(line, |(place, _)| place).trim();
        let (name, file) = place.split_once(" => ").or(place.contains('/').then_some((place, place)))?;
        Some(Library { name: name.rsplit('/').next()?.to_owned(), file: (file != "not found").then(|| file.into()) })
    };
    Ok(String::from_utf8_lossy(&listing.stdout).lines().filter_map(library).collect())
}

fn linking(file: &Path, libraries: &[Library]) -> Line {
    let missing: Vec<_> =
        libraries.iter().filter(|library| library.file.is_none()).map(|library| &*library.name).collect();
    let own = fs::metadata("/proc/self").ok();
    let changes_user = file.metadata().ok().zip(own).is_some_and(|(file, own)| {
        (file.mode() & 0o4000 != 0 && file.uid() != own.uid()) || (file.mode() & 0o2000 != 0 && file.gid() != own.gid())
    });
    let (state, fact) = if !missing.is_empty() {
        (
            State::Stop,
            format!("The loader cannot find {}. Load its modules, or set LD_LIBRARY_PATH.", missing.join(", ")),
        )
    } else if changes_user {
        (
            State::Stop,
            "It is set-user-ID or set-group-ID, so the loader ignores the preload. Measure a copy.".to_owned(),
        )
    } else if !program::is_executable(file) {
        (State::Stop, "It has no permission to run. Give it that with chmod +x.".to_owned())
    } else {
        (State::Fine, "Dynamic, and all its libraries are found.".to_owned())
    };
    Line("Linking", state, fact)
}

/// `None` if it is no MPI library. The interposer tells families apart by the same marks.
fn mpi_family(elf: &Elf) -> Option<Result<&'static str, &'static str>> {
    let family = || match () {
        () if exports(elf, "ompi_mpi_comm_world") => Ok(OPEN_MPI),
        () if ["MPICH", "MVAPICH", "Intel(R) MPI"].iter().any(|name| has_constant(elf, name)) => Ok(MPICH),
        () => Err("an unknown ABI"),
    };
    exports(elf, "PMPI_Init").then(family)
}

/// Libraries of either family offer it, so it does not tell which launcher is right.
const STANDARD_ABI: &str = "the MPI 5 standard ABI";

fn mpi(libraries: &[Library]) -> Vec<Line> {
    let identify = |library: &Library| {
        let family = with_elf(library.file.as_ref()?, mpi_family)??;
        Some((
            library.name.clone(),
            match &*library.name {
                "libmpi_abi.so.1" => Ok(STANDARD_ABI),
                name if name.starts_with("libmpi_abi") => Err("another version of the standard ABI"),
                _ => family,
            },
        ))
    };
    // popmeter's own library, which a program may link, has the same symbols.
    let found = libraries.iter().filter(|library| !library.name.starts_with("libpopmeter")).find_map(identify);
    let line = |state, fact| Line("MPI", state, fact);
    match found {
        None => vec![line(
            State::Fine,
            "None found among its libraries. One that it loads later, as mpi4py does, is measured.".into(),
        )],
        Some((name, Err(abi))) => vec![line(
            State::Stop,
            format!("{name} has {abi}, so its calls are only passed on. Build with Open MPI or an MPICH."),
        )],
        Some((name, Ok(family))) => {
            let launcher = program::locate("mpirun".as_ref()).and_then(|file| launcher_family(&file));
            let mismatch = launcher.filter(|&other| other != family && family != STANDARD_ABI).map(|other| {
                let fact = format!(
                    "The mpirun on the PATH is of {other}, and would start unconnected processes. Use the launcher of \
                     the program's own MPI."
                );
                line(State::Gap, fact)
            });
            [line(State::Fine, format!("{name}, of {family}."))].into_iter().chain(mismatch).collect()
        }
    }
}

fn openmp(elf: &Elf, libraries: &[Library]) -> Line {
    let find = |starts: &[&str]| {
        libraries.iter().map(|library| &library.name).find(|name| starts.iter().any(|start| name.starts_with(start)))
    };
    let variable = |name| std::env::var(name).unwrap_or_default().trim().to_ascii_lowercase();
    let gap = |fact: &str, cure: &str| (State::Gap, format!("{fact}, so its threads cannot be measured. {cure}."));
    let (state, fact) = if has_constant(elf, "\nlibgomp: \0") {
        gap("It has a static libgomp", "Link it with the shared one")
    } else if let Some(name) = find(&["libomp.", "libomp-", "libiomp5"]) {
        match () {
            () if variable("OMP_TOOL") == "disabled" => gap("OMP_TOOL is set to disabled", "Unset it"),
            () if !variable("OMP_TOOL_LIBRARIES").is_empty() => {
                gap("OMP_TOOL_LIBRARIES names another tool", "Unset it")
            }
            () => (State::Fine, format!("{name}, LLVM's or Intel's runtime.")),
        }
    } else if let Some(name) = find(&["libgomp.", "libgomp-"]) {
        (State::Fine, format!("{name}, GCC's runtime."))
    } else if let Some(name) = find(&["libnvomp", "libcraymp", "libpgmp"]) {
        let fact = "is a runtime that popmeter does not know, and its threads may be missed";
        (State::Gap, format!("{name} {fact}. Build with GCC, Clang or Intel's compilers."))
    } else {
        (State::Fine, "None found among its libraries.".to_owned())
    };
    Line("OpenMP", state, fact)
}

/// The places where a debug link leads.
fn debug_files(elf: &Elf, file: &Path) -> Vec<PathBuf> {
    let name = elf.gnu_debuglink().ok().flatten().map(|(name, _)| String::from_utf8_lossy(name).into_owned());
    let directory = file.canonicalize().ok().and_then(|file| Some(file.parent()?.to_owned()));
    let Some((name, directory)) = name.zip(directory) else { return Vec::new() };
    let system = Path::new("/usr/lib/debug");
    let mut places =
        vec![directory.join(".debug"), system.join(directory.strip_prefix("/").unwrap_or(&directory)), directory];
    places.extend(
        elf.build_id().ok().flatten().and_then(<[u8]>::first).map(|byte| system.join(format!(".build-id/{byte:02x}"))),
    );
    places.into_iter().map(|place| place.join(&name)).collect()
}

fn symbols(elf: &Elf, file: &Path) -> Line {
    let has = |section: &str| {
        let holds = |elf: &Elf| elf.section_by_name(section).is_some();
        holds(elf) || debug_files(elf, file).iter().any(|debug| with_elf(debug, holds) == Some(true))
    };
    let (state, fact) = if has(".debug_line") {
        (State::Fine, "Function names, source lines and inlined functions.")
    } else if has(".symtab") {
        (
            State::Gap,
            "It has function names, but no source lines or inlined functions. Build with -g, which costs no speed.",
        )
    } else {
        (
            State::Gap,
            "It is stripped, so its own functions appear as offsets unless it exports them. Build with -g and do not \
             strip it, or install its debug package.",
        )
    };
    Line("Symbols", state, fact.to_owned())
}

fn examine_elf(elf: &Elf, file: &Path) -> Vec<Line> {
    if elf.architecture() != Architecture::X86_64 {
        return vec![Line(
            "Linking",
            State::Stop,
            "It is not for x86-64, the only processor that popmeter knows.".into(),
        )];
    }
    if let Some(obstacle) = program::obstacle(file) {
        return vec![Line("Linking", State::Stop, format!("It {obstacle}")), symbols(elf, file)];
    }
    let mut lines = match libraries(file) {
        Ok(found) => [linking(file, &found)].into_iter().chain(mpi(&found)).chain([openmp(elf, &found)]).collect(),
        Err(why) => {
            let fact = format!("ldd has failed ({why}), so its MPI and OpenMP runtime are not known. A run will tell.");
            vec![Line("Linking", State::Gap, fact)]
        }
    };
    lines.push(symbols(elf, file));
    lines
}

pub fn examine(name: &OsStr) -> Result<Vec<Line>, Failure> {
    let file = program::locate(name).unwrap_or_else(|| Path::new(".").join(name));
    let mut start = [0; 2];
    let opened = if file.is_file() { File::open(&file) } else { Err(std::io::Error::other("it is not a file")) };
    let read = opened.and_then(|mut opened| std::io::Read::read(&mut opened, &mut start));
    read.map_err(|error| Failure::new(1, format!("cannot look at {name:?}: {error}. Give the program's path.")))?;
    let other = || match &start {
        b"#!" => Line(
            "Linking",
            State::Gap,
            "It is a script. The programs that it starts are measured; give one of those to see what it allows.".into(),
        ),
        _ => Line("Linking", State::Stop, "It is not a whole 64-bit Linux program. Give the executable itself.".into()),
    };
    Ok(with_elf(&file, |elf| examine_elf(elf, &file)).unwrap_or_else(|| vec![other()]))
}
