//! The checks of a program: its linking, its MPI library, its OpenMP runtime, its sanitizer and its symbols. They
//! read the ELF files of the program and of its shared libraries, and run neither.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection, ObjectSymbol};

use super::diagnosis::{CheckStatus, Diagnosis};
use super::machine::{MPICH, OPEN_MPI, launcher_family};
use crate::common::error::CommandError;
use crate::common::launch::program::{self, Elf, exports, with_elf};

/// A shared library that the program needs, and where the loader finds it.
struct NeededLibrary {
    name: String,
    file: Option<PathBuf>,
}

/// Whether `text` occurs in the file's read-only data, where string literals are.
fn has_constant(elf: &Elf, text: &str) -> bool {
    let constants = elf.section_by_name(".rodata").and_then(|section| section.data().ok());
    constants.is_some_and(|bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some())
}

/// The shared libraries that `program` needs. Only the loader knows its search path, and `ldd` asks it without starting
/// the program.
fn libraries(program: &Path) -> Result<Vec<NeededLibrary>, String> {
    let listing = Command::new("ldd").arg("--").arg(program).env("LC_ALL", "C").env_remove("LD_PRELOAD").output();
    let listing = listing.map_err(|error| error.to_string())?;
    if !listing.status.success() {
        return Err(String::from_utf8_lossy(&listing.stderr).trim().replace('\n', " "));
    }
    let library = |line: &str| {
        let place = line.rsplit_once(" (0x").map_or(line, |(place, _)| place).trim();
        let (name, file) = place.split_once(" => ").or(place.contains('/').then_some((place, place)))?;
        Some(NeededLibrary {
            name: name.rsplit('/').next()?.to_owned(),
            file: (file != "not found").then(|| file.into()),
        })
    };
    Ok(String::from_utf8_lossy(&listing.stdout).lines().filter_map(library).collect())
}

/// Checks that the loader will start the program, and will honour `LD_PRELOAD` for it.
fn linking(file: &Path, libraries: &[NeededLibrary]) -> Diagnosis {
    let missing: Vec<_> =
        libraries.iter().filter(|library| library.file.is_none()).map(|library| &*library.name).collect();
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let changes_user = file.metadata().is_ok_and(|file| {
        (file.mode() & 0o4000 != 0 && file.uid() != user) || (file.mode() & 0o2000 != 0 && file.gid() != group)
    });
    let (status, fact) = if !missing.is_empty() {
        (
            CheckStatus::Stop,
            format!("The loader cannot find {}. Load its modules, or set LD_LIBRARY_PATH.", missing.join(", ")),
        )
    } else if changes_user {
        (
            CheckStatus::Stop,
            "It is set-user-ID or set-group-ID, so the loader ignores the preload. Measure a copy.".to_owned(),
        )
    } else if !program::is_executable(file) {
        (CheckStatus::Stop, "It has no permission to run. Give it that with chmod +x.".to_owned())
    } else {
        (CheckStatus::Fine, "Dynamic, and all its libraries are found.".to_owned())
    };
    Diagnosis::new("Linking", status, fact)
}

/// The family of an MPI library, or as the error the words for an ABI that popmeter does not know. `None` if the file
/// is no MPI library. The preloaded library tells the families apart by the same symbol and strings.
fn mpi_family(elf: &Elf) -> Option<Result<&'static str, &'static str>> {
    if !exports(elf, "PMPI_Init") {
        None
    } else if exports(elf, "ompi_mpi_comm_world") {
        Some(Ok(OPEN_MPI))
    } else if ["MPICH", "MVAPICH", "Intel(R) MPI"].iter().any(|name| has_constant(elf, name)) {
        Some(Ok(MPICH))
    } else {
        Some(Err("an unknown ABI"))
    }
}

/// Libraries of both families offer this ABI, so it does not tell which launcher is the right one.
const STANDARD_ABI: &str = "the MPI 5 standard ABI";

/// Checks that the MPI library has a known ABI, and that the `mpirun` on the `PATH` is of the same family.
fn mpi(libraries: &[NeededLibrary]) -> Vec<Diagnosis> {
    let identify = |library: &NeededLibrary| {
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
    // popmeter's own library, which a program may link, exports MPI's symbols too and must not be taken for MPI.
    let found = libraries.iter().filter(|library| !library.name.starts_with("libpopmeter")).find_map(identify);
    let line = |status, fact| Diagnosis::new("MPI", status, fact);
    match found {
        None => vec![line(
            CheckStatus::Fine,
            "None found among its libraries. One that it loads later, as mpi4py does, is measured.".into(),
        )],
        Some((name, Err(abi))) => vec![line(
            CheckStatus::Stop,
            format!("{name} has {abi}, so its calls are only passed on. Build with Open MPI or an MPICH."),
        )],
        Some((name, Ok(family))) => {
            let launcher = program::locate("mpirun".as_ref()).and_then(|file| launcher_family(&file));
            let mismatch = launcher.filter(|&other| other != family && family != STANDARD_ABI).map(|other| {
                let fact = format!(
                    "The mpirun on the PATH is of {other}, and would start unconnected processes. Use the launcher of \
                     the program's own MPI."
                );
                line(CheckStatus::Gap, fact)
            });
            [line(CheckStatus::Fine, format!("{name}, of {family}."))].into_iter().chain(mismatch).collect()
        }
    }
}

/// Says that OpenSHMEM is not measured, if the program has it. There is a profile only if it also starts MPI.
fn openshmem(elf: &Elf, libraries: &[NeededLibrary]) -> Option<Diagnosis> {
    let has = |library: &NeededLibrary, look: &dyn Fn(&Elf) -> bool| {
        library.file.as_ref().and_then(|file| with_elf(file, look)) == Some(true)
    };
    let name = &libraries.iter().find(|library| has(library, &|elf| exports(elf, "shmem_init")))?.name;
    // MPI's own libraries, such as those for Fortran, name the call whether or not the program makes it.
    let is_other =
        |library: &&NeededLibrary| !["libmpi", "libpopmeter"].iter().any(|start| library.name.starts_with(start));
    let starts_mpi = |elf: &Elf| {
        let is_init = |name: &str| name.to_ascii_lowercase().starts_with("mpi_init") && !name.contains("ialized");
        elf.dynamic_symbols().any(|symbol| symbol.is_undefined() && symbol.name().is_ok_and(is_init))
    };
    let is_hybrid = starts_mpi(elf) || libraries.iter().filter(is_other).any(|library| has(library, &starts_mpi));
    let (status, consequence) = match is_hybrid {
        true => (CheckStatus::Gap, "Time in it counts as computation"),
        false => (CheckStatus::Stop, "The program does not call MPI_Init, so the job gets no profile"),
    };
    let cure = "For OpenSHMEM, use another tool, such as Score-P.";
    Some(Diagnosis::new("SHMEM", status, format!("{name} is OpenSHMEM, which is not measured. {consequence}. {cure}")))
}

/// The sanitizers beside which popmeter does not measure: the short name, the full name and the value of `-fsanitize`.
/// AddressSanitizer contains LeakSanitizer, and so comes before it.
const SANITIZERS: [(&str, &str, &str); 4] = [
    ("asan", "AddressSanitizer", "address"),
    ("tsan", "ThreadSanitizer", "thread"),
    ("msan", "MemorySanitizer", "memory"),
    ("lsan", "LeakSanitizer", "leak"),
];

/// Says that nothing is measured, if the program is built with a sanitizer.
fn sanitizer(elf: &Elf, libraries: &[NeededLibrary]) -> Option<Diagnosis> {
    let (_, name, flag) = SANITIZERS.into_iter().find(|(short, name, _)| {
        let runtimes = [format!("lib{short}.so"), format!("libclang_rt.{short}")];
        // GCC's static runtimes export nothing, but these two strings survive in a stripped program.
        let strings = [format!("{name}\0"), format!("{}_OPTIONS\0", short.to_uppercase())];
        libraries.iter().any(|library| runtimes.iter().any(|start| library.name.starts_with(start)))
            || exports(elf, &format!("__{short}_init"))
            || strings.iter().all(|text| has_constant(elf, text))
    })?;
    let fact = format!(
        "It is built with {name}, so popmeter steps aside and measures nothing. Build it without -fsanitize={flag}."
    );
    Some(Diagnosis::new("Checking", CheckStatus::Stop, fact))
}

/// Checks that the OpenMP runtime is one whose threads popmeter can measure.
fn openmp(elf: &Elf, libraries: &[NeededLibrary]) -> Diagnosis {
    let find = |starts: &[&str]| {
        libraries.iter().map(|library| &library.name).find(|name| starts.iter().any(|start| name.starts_with(start)))
    };
    let variable = |name| std::env::var(name).unwrap_or_default().trim().to_ascii_lowercase();
    let gap =
        |fact: &str, cure: &str| (CheckStatus::Gap, format!("{fact}, so its threads cannot be measured. {cure}."));
    // libgomp starts its error messages with this string, which survives in a stripped program.
    let (status, fact) = if has_constant(elf, "\nlibgomp: \0") {
        gap("It has a static libgomp", "Link it with the shared one")
    } else if let Some(name) = find(&["libomp.", "libomp-", "libiomp5"]) {
        if variable("OMP_TOOL") == "disabled" {
            gap("OMP_TOOL is set to disabled", "Unset it")
        } else if !variable("OMP_TOOL_LIBRARIES").is_empty() {
            gap("OMP_TOOL_LIBRARIES names another tool", "Unset it")
        } else {
            (CheckStatus::Fine, format!("{name}, LLVM's or Intel's runtime."))
        }
    } else if let Some(name) = find(&["libgomp.", "libgomp-"]) {
        (CheckStatus::Fine, format!("{name}, GCC's runtime."))
    } else if let Some(name) = find(&["libnvomp", "libcraymp", "libpgmp"]) {
        let fact = "is a runtime that popmeter does not know, and its threads may be missed";
        (CheckStatus::Gap, format!("{name} {fact}. Build with GCC, Clang or Intel's compilers."))
    } else {
        (CheckStatus::Fine, "None found among its libraries.".to_owned())
    };
    Diagnosis::new("OpenMP", status, fact)
}

/// Checks whether call paths will have function names and source lines.
fn symbols(elf: &Elf, file: &Path) -> Diagnosis {
    let has = |section: &str| {
        let holds = |elf: &Elf| elf.section_by_name(section).is_some();
        holds(elf)
            || popmeter_symbols::separate_debug_file(file).and_then(|debug| with_elf(&debug, holds)) == Some(true)
    };
    let (status, fact) = if has(".debug_line") || has(".zdebug_line") {
        (CheckStatus::Fine, "Function names, source lines and inlined functions.")
    } else if has(".symtab") {
        (
            CheckStatus::Gap,
            "It has function names, but no source lines or inlined functions. Build with -g, which costs no speed.",
        )
    } else {
        (
            CheckStatus::Gap,
            "It is stripped, so its own functions appear as offsets unless it exports them. Build with -g and do not \
             strip it, or install its debug package.",
        )
    };
    Diagnosis::new("Symbols", status, fact.to_owned())
}

fn examine_elf(elf: &Elf, file: &Path) -> Vec<Diagnosis> {
    if elf.elf_header().e_machine.get(elf.endian()).0 != popmeter_arch::ELF_MACHINE {
        return vec![Diagnosis::new(
            "Linking",
            CheckStatus::Stop,
            format!("It is not for {}, the processor that this popmeter was built for.", std::env::consts::ARCH),
        )];
    }
    if program::is_loader(elf) {
        let fact = "It is the dynamic loader. The program that it starts is measured; give that to see what it allows.";
        return vec![Diagnosis::new("Linking", CheckStatus::Gap, fact.into())];
    }
    if let Some(obstacle) = program::obstacle(elf) {
        return vec![Diagnosis::new("Linking", CheckStatus::Stop, format!("It {obstacle}")), symbols(elf, file)];
    }
    let found = libraries(file);
    let mut lines = match &found {
        Ok(found) => {
            let mpi = mpi(found).into_iter().chain(openshmem(elf, found));
            [linking(file, found)].into_iter().chain(mpi).chain([openmp(elf, found)]).collect()
        }
        Err(why) => {
            let fact = format!("ldd has failed ({why}), so its MPI and OpenMP runtime are not known. A run will tell.");
            vec![Diagnosis::new("Linking", CheckStatus::Gap, fact)]
        }
    };
    lines.extend(sanitizer(elf, &found.unwrap_or_default()));
    lines.push(symbols(elf, file));
    lines
}

/// Makes all checks of the program `name`, which is looked for on the `PATH` and then in the working directory.
pub fn examine(name: &OsStr) -> Result<Vec<Diagnosis>, CommandError> {
    let file = program::locate(name).unwrap_or_else(|| Path::new(".").join(name));
    let mut start = [0; 2];
    let opened = if file.is_file() { File::open(&file) } else { Err(std::io::Error::other("it is not a file")) };
    let read = opened.and_then(|mut opened| std::io::Read::read(&mut opened, &mut start));
    read.map_err(|error| CommandError::new(1, format!("cannot look at {name:?}: {error}. Give the program's path.")))?;
    let other = || match &start {
        b"#!" => Diagnosis::new(
            "Linking",
            CheckStatus::Gap,
            "It is a script. The programs that it starts are measured; give one of those to see what it allows.".into(),
        ),
        _ => Diagnosis::new(
            "Linking",
            CheckStatus::Stop,
            "It is not a whole 64-bit Linux program. Give the executable itself.".into(),
        ),
    };
    Ok(with_elf(&file, |elf| examine_elf(elf, &file)).unwrap_or_else(|| vec![other()]))
}
