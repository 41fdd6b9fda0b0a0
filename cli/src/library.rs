//! Finds `libpopmeter.so`, or unpacks the copy that the command carries.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use popmeter_embedded::Library;

use crate::Failure;

pub const LIBRARY: &str = "libpopmeter.so";
pub const EXAMPLES: &str = "\
Examples:
  export LD_PRELOAD=$(popmeter library)
  mpirun -n 64 -x LD_PRELOAD=$(popmeter library) ./app";

/// How often, and how long each time, a rank waits for another that is unpacking.
const PATIENCE: (u32, Duration) = (100, Duration::from_millis(20));

/// Who is to load the library.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    ThisHost,
    AllHosts,
}

pub fn find(reach: Reach) -> Result<PathBuf, Failure> {
    let command = env::current_exe().map_err(|error| Failure::new(1, format!("cannot find its own file: {error}.")))?;
    let beside = command.with_file_name(LIBRARY);
    let installed = command.ancestors().nth(2).map(|prefix| prefix.join("lib").join(LIBRARY));
    let mut near = [beside.clone()].into_iter().chain(installed);
    match popmeter_embedded::LIBRARY {
        Some(library) => near.find(|path| holds(path, library)).map_or_else(|| cached(library, reach), Ok),
        None => near.find(|path| path.is_file()).ok_or_else(|| {
            let cure = "Keep the two files together, or install popmeter with scripts/install or cargo install.";
            Failure::new(1, format!("{beside:?} is missing, so nothing was started. {cure}"))
        }),
    }
}

/// `popmeter library`.
pub fn for_preloading() -> Result<String, Failure> {
    let path = find(Reach::AllHosts)?;
    path.to_str().filter(|text| !text.contains([' ', ':'])).map(|text| format!("{text}\n")).ok_or_else(|| {
        let cure = "Use \"popmeter run\", or copy the file to a plainer path.";
        Failure::new(1, format!("{path:?} cannot stand in LD_PRELOAD, which ends a path at a space or colon. {cure}"))
    })
}

fn holds(path: &Path, library: Library<'_>) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes == library.bytes)
}

fn cached(library: Library<'_>, reach: Reach) -> Result<PathBuf, Failure> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let cache = cache.map(|cache| cache.join("popmeter"));
    let first = match &cache {
        Some(cache) => unpack(library, cache).map_err(|error| format!("{cache:?} ({error})")),
        None => Err("a home directory (HOME is not set)".to_owned()),
    };
    // Compute nodes and containers often have a home that is read-only.
    let local = absolute("TMPDIR").unwrap_or("/tmp".into()).join(format!("popmeter-{}", user()));
    first.or_else(|first| {
        let cure = "Set XDG_CACHE_HOME to a directory that all hosts can write to and run programs from.";
        let path = make_private(&local).and_then(|()| unpack(library, &local)).map_err(|error| {
            let fact = format!("cannot put {LIBRARY} in {first} or in {local:?} ({error})");
            Failure::new(1, format!("{fact}, so nothing was started. {cure}"))
        })?;
        if reach == Reach::AllHosts {
            let fact = format!("cannot put {LIBRARY} in {first}, so it is in {local:?}, which other hosts may lack");
            crate::say(&format!("{fact}. Ranks there would not be measured. {cure}"));
        }
        Ok(path)
    })
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Whoever can write there could swap the library for code of their own.
fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(directory).or_else(unless_it_exists)?;
    let status = fs::symlink_metadata(directory)?;
    let is_private = status.is_dir() && status.uid() == user() && status.mode() & 0o022 == 0;
    if is_private { Ok(()) } else { Err(io::Error::other("others can write to it")) }
}

fn unless_it_exists(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
}

/// Any number of processes may do this at once, on any hosts.
fn unpack(library: Library<'_>, cache: &Path) -> io::Result<PathBuf> {
    let directory = cache.join(format!("{}-{:016x}", env!("CARGO_PKG_VERSION"), library.digest));
    let path = directory.join(LIBRARY);
    if !holds(&path, library) {
        fs::create_dir_all(&directory)?;
        // Only a hint, which keeps ten thousand ranks from all writing a copy. Its owner may have died.
        let claim = directory.join("unpacking");
        if let Err(error) = File::create_new(&claim) {
            unless_it_exists(error)?;
            (0..PATIENCE.0).take_while(|_| !path.exists()).for_each(|_| thread::sleep(PATIENCE.1));
        }
        let written = if holds(&path, library) { Ok(()) } else { write(library, &directory, &path) };
        fs::remove_file(claim).ok();
        written?;
    }
    // The loader would only warn, and the program would run unmeasured.
    rustix::fs::access(&path, rustix::fs::Access::EXEC_OK)
        .map_err(|_| io::Error::other("programs may not run from there"))?;
    Ok(path)
}

fn write(library: Library<'_>, directory: &Path, path: &Path) -> io::Result<()> {
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempfile_in(directory)?;
    file.write_all(library.bytes)?;
    file.as_file().sync_all()?;
    // A sound copy is never replaced: on NFS, a program that has it mapped on another host would crash.
    match file.persist_noclobber(path) {
        Ok(_) => Ok(()),
        Err(failed) => match fs::read(path) {
            Ok(bytes) if bytes == library.bytes => Ok(()),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => failed.file.persist(path).map(drop).map_err(|failed| failed.error),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: Library<'static> = Library { bytes: &[7; 1 << 20], digest: 1 };

    fn names_beside(path: &Path) -> Vec<std::ffi::OsString> {
        fs::read_dir(path.parent().unwrap()).unwrap().map(|entry| entry.unwrap().file_name()).collect()
    }

    #[test]
    fn many_at_once_all_get_the_same_whole_file_and_leave_nothing_else() {
        let cache = tempfile::tempdir().unwrap();
        let get = || {
            let path = unpack(SAMPLE, cache.path()).unwrap();
            assert!(holds(&path, SAMPLE));
            (fs::metadata(&path).unwrap().ino(), path)
        };
        let got = thread::scope(|scope| [(); 32].map(|()| scope.spawn(get)).map(|rank| rank.join().unwrap()));
        assert!(got.iter().all(|file| *file == got[0]));
        assert_eq!(names_beside(&got[0].1), [LIBRARY]);
    }

    #[test]
    fn a_damaged_copy_is_replaced_and_a_sound_one_is_not() {
        let cache = tempfile::tempdir().unwrap();
        let path = unpack(SAMPLE, cache.path()).unwrap();
        let inode = fs::metadata(&path).unwrap().ino();
        write(SAMPLE, path.parent().unwrap(), &path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().ino(), inode);
        fs::write(&path, [7; 100]).unwrap();
        assert!(holds(&unpack(SAMPLE, cache.path()).unwrap(), SAMPLE));
        assert_ne!(unpack(Library { digest: 2, ..SAMPLE }, cache.path()).unwrap(), path);
    }

    #[test]
    fn the_claim_of_a_rank_that_has_died_holds_nobody_for_good() {
        let cache = tempfile::tempdir().unwrap();
        let path = unpack(SAMPLE, cache.path()).unwrap();
        fs::rename(&path, path.with_file_name("unpacking")).unwrap();
        assert!(holds(&unpack(SAMPLE, cache.path()).unwrap(), SAMPLE));
        assert_eq!(names_beside(&path), [LIBRARY]);
    }

    #[test]
    fn a_directory_that_others_control_is_refused() {
        let top = tempfile::tempdir().unwrap();
        let [own, open, link] = ["own", "open", "link"].map(|name| top.path().join(name));
        fs::create_dir(&open).unwrap();
        fs::set_permissions(&open, Permissions::from_mode(0o777)).unwrap();
        std::os::unix::fs::symlink(&own, &link).unwrap();
        assert_eq!([&own, &own, &open, &link].map(|path| make_private(path).is_ok()), [true, true, false, false]);
    }
}
