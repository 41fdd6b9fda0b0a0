//! Finds `libpopmeter.so`, or unpacks the copy that is built into the command. `cargo install` delivers only
//! executables, which is why the command carries one.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, thread};

use crate::common::atomic_file::{self, Overwrite};
use crate::common::error::CommandError;
use crate::common::launch::program;
use crate::common::special_files;
use crate::common::terminal::say;

pub const LIBRARY: &str = "libpopmeter.so";
pub const EXAMPLES: &str = "\
Examples:
  export LD_PRELOAD=$(popmeter library)
  mpirun -n 64 -x LD_PRELOAD=$(popmeter library) ./app";

/// A rank that finds another one unpacking looks for the file this often, at this interval, before it unpacks it too.
const MAX_POLLS: u32 = 100;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The content of `libpopmeter.so`.
#[derive(Clone, Copy)]
pub struct EmbeddedLibrary<'a> {
    pub bytes: &'a [u8],
    /// A hash of `bytes`, which tells this build of the library from others.
    pub digest: u64,
}

/// What the executable carries. It is `None` in a build of the whole workspace, which puts the library beside it.
pub static EMBEDDED: OnceLock<Option<EmbeddedLibrary<'static>>> = OnceLock::new();

/// Which hosts will load the library. If others do, a copy in this host's temporary directory gets a warning.
#[derive(Clone, Copy, PartialEq)]
pub enum LoadedOn {
    ThisHost,
    AllHosts,
}

/// The path of the library. A file beside the command or in `../lib` is preferred, but if the command carries a copy,
/// that file must be identical to it.
pub fn find(loaded_on: LoadedOn) -> Result<PathBuf, CommandError> {
    let embedded = EMBEDDED.get().copied().flatten();
    let command = match (program::own_file(), embedded) {
        (Ok(command), _) => command,
        (Err(_), Some(library)) => return cached(library, loaded_on),
        (Err(error), None) => {
            let message =
                format!("cannot find its own file ({error}), and so not {LIBRARY}. Start popmeter by its path.");
            return Err(CommandError::new(1, message));
        }
    };
    let beside = command.with_file_name(LIBRARY);
    let installed = command.ancestors().nth(2).map(|prefix| prefix.join("lib").join(LIBRARY));
    let mut near = [beside.clone()].into_iter().chain(installed);
    match embedded {
        Some(library) => near.find(|path| holds(path, library)).map_or_else(|| cached(library, loaded_on), Ok),
        None => near.find(|path| path.is_file()).ok_or_else(|| {
            let cure = "Keep the two files together, or install popmeter with scripts/install or cargo install.";
            CommandError::new(1, format!("{beside:?} is missing, so nothing was started. {cure}"))
        }),
    }
}

/// The line that `popmeter library` prints.
pub fn for_preloading() -> Result<String, CommandError> {
    let path = find(LoadedOn::AllHosts)?;
    path.to_str().filter(|text| !text.contains([' ', ':'])).map(|text| format!("{text}\n")).ok_or_else(|| {
        let cure = "Use \"popmeter run\", or copy the file to a plainer path.";
        CommandError::new(
            1,
            format!("{path:?} cannot stand in LD_PRELOAD, which ends a path at a space or colon. {cure}"),
        )
    })
}

/// Whether the file at `path` is an exact copy of `library`.
fn holds(path: &Path, library: EmbeddedLibrary<'_>) -> bool {
    special_files::read(path).is_ok_and(|bytes| bytes == library.bytes)
}

/// Unpacks the library into the user's cache directory, or failing that into a temporary directory.
fn cached(library: EmbeddedLibrary<'_>, loaded_on: LoadedOn) -> Result<PathBuf, CommandError> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let cache = cache.map(|cache| cache.join("popmeter"));
    let first = match &cache {
        Some(cache) => unpack(library, cache).map_err(|error| format!("{cache:?} ({error})")),
        None => Err("a home directory (HOME is not set)".to_owned()),
    };
    // The fallback is needed because compute nodes and containers often have a home directory that is read-only.
    let local = absolute("TMPDIR").unwrap_or("/tmp".into()).join(format!("popmeter-{}", user()));
    first.or_else(|first| {
        let cure = "Set XDG_CACHE_HOME to a directory that all hosts can write to and run programs from.";
        let path = make_private(&local).and_then(|()| unpack(library, &local)).map_err(|error| {
            let fact = format!("cannot put {LIBRARY} in {first} or in {local:?} ({error})");
            CommandError::new(1, format!("{fact}, so nothing was started. {cure}"))
        })?;
        if loaded_on == LoadedOn::AllHosts {
            let fact = format!("cannot put {LIBRARY} in {first}, so it is in {local:?}, which other hosts may lack");
            say(&format!("{fact}. Ranks there would not be measured. {cure}"));
        }
        Ok(path)
    })
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Creates `directory` if need be, and checks that only this user can write to it. Anyone else who could might swap the
/// library for code of their own.
fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(directory).or_else(unless_it_exists)?;
    let status = fs::symlink_metadata(directory)?;
    let is_private = status.is_dir() && status.uid() == user() && status.mode() & 0o022 == 0;
    if is_private { Ok(()) } else { Err(io::Error::other("others can write to it")) }
}

fn unless_it_exists(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
}

/// Makes sure that `cache` has a copy of the library, and returns its path. Any number of processes may do this at
/// once, on any hosts.
fn unpack(library: EmbeddedLibrary<'_>, cache: &Path) -> io::Result<PathBuf> {
    let directory = cache.join(format!("{}-{:016x}", env!("CARGO_PKG_VERSION"), library.digest));
    let path = directory.join(LIBRARY);
    if !holds(&path, library) {
        fs::create_dir_all(&directory)?;
        // This file keeps ten thousand ranks from all writing a copy. It is only a hint and no lock, as the rank that
        // made it may have died.
        let claim = directory.join("unpacking");
        if let Err(error) = File::create_new(&claim) {
            unless_it_exists(error)?;
            for _ in 0..MAX_POLLS {
                if path.exists() {
                    break;
                }
                thread::sleep(POLL_INTERVAL);
            }
        }
        let written = if holds(&path, library) { Ok(()) } else { write(library, &path) };
        fs::remove_file(claim).ok();
        written?;
    }
    // On a file system that is mounted noexec, the loader would only warn, and the program would run unmeasured.
    rustix::fs::access(&path, rustix::fs::Access::EXEC_OK)
        .map_err(|_| io::Error::other("programs may not run from there"))?;
    Ok(path)
}

fn write(library: EmbeddedLibrary<'_>, path: &Path) -> io::Result<()> {
    // A sound copy is never replaced: on NFS, a program that has it mapped on another host would crash.
    let overwrite = Overwrite::UnlessItHolds(library.bytes);
    let fill = |file: &mut File| file.write_all(library.bytes).and_then(|()| file.sync_all());
    atomic_file::write(path, 0o755, overwrite, |error| error, fill)
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const SAMPLE: EmbeddedLibrary<'static> = EmbeddedLibrary { bytes: &[7; 1 << 20], digest: 1 };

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
        write(SAMPLE, &path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().ino(), inode);
        fs::write(&path, [7; 100]).unwrap();
        assert!(holds(&unpack(SAMPLE, cache.path()).unwrap(), SAMPLE));
        assert_ne!(unpack(EmbeddedLibrary { digest: 2, ..SAMPLE }, cache.path()).unwrap(), path);
    }

    #[test]
    fn a_rank_that_has_died_while_unpacking_only_delays_the_others() {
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
