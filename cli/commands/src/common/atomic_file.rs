//! Writes a file so that it appears whole or not at all: under a temporary name first, and then renamed.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::common::special_files;

/// The mode of an ordinary new file, before the umask is applied.
pub const DEFAULT_MODE: u32 = 0o666;

/// What to do if the destination exists by the time that the new file is complete.
#[derive(Clone, Copy)]
pub enum Overwrite<'a> {
    /// Leave it, and fail with [`ErrorKind::AlreadyExists`].
    Never,
    Always,
    /// Leave it and succeed if it holds exactly these bytes. Otherwise replace it.
    UnlessItHolds(&'a [u8]),
}

/// The directory that `path` is in, which is `.` for a bare file name.
pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Lets `fill` write a temporary file beside `path`, and then renames that to `path`.
///
/// The file gets `mode` less the umask. It is created before `fill` is called, so a directory that cannot be written
/// is noticed before any work is done, and it is removed on any error. `explain` converts the errors of creating and
/// of renaming it.
pub fn write<T, E>(
    path: &Path,
    mode: u32,
    overwrite: Overwrite<'_>,
    explain: impl Fn(io::Error) -> E,
    fill: impl FnOnce(&mut File) -> Result<T, E>,
) -> Result<T, E> {
    let mut temporary = tempfile::Builder::new()
        .prefix(".popmeter-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(directory_of(path))
        .map_err(&explain)?;
    let value = fill(temporary.as_file_mut())?;
    let renamed = match overwrite {
        Overwrite::Never => temporary.persist_noclobber(path),
        Overwrite::Always => temporary.persist(path),
        Overwrite::UnlessItHolds(expected) => match temporary.persist_noclobber(path) {
            Ok(file) => Ok(file),
            Err(refused) => match special_files::read(path) {
                Ok(bytes) if bytes == expected => return Ok(value),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(explain(error)),
                _ => refused.file.persist(path),
            },
        },
    };
    renamed.map(|_| value).map_err(|refused| explain(refused.error))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn an_existing_file_is_replaced_only_as_the_rule_says_and_no_temporary_file_stays() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        for (overwrite, error, content) in [
            (Overwrite::Never, Some(ErrorKind::AlreadyExists), "old"),
            (Overwrite::Always, None, "new"),
            (Overwrite::UnlessItHolds(b"old"), None, "old"),
            (Overwrite::UnlessItHolds(b"new"), None, "new"),
        ] {
            fs::write(&path, "old").unwrap();
            let result = write(&path, DEFAULT_MODE, overwrite, |error| error, |file| file.write_all(b"new"));
            assert_eq!(result.err().map(|error| error.kind()), error);
            assert_eq!(fs::read_to_string(&path).unwrap(), content);
            assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
        }
    }
}
