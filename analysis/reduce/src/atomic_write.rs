//! Makes a file appear only when it is complete.

use std::path::Path;
use std::{fs, io};

/// Calls `write`, which must fill the file `partial`, and then renames that file to `path`. If either step fails,
/// `partial` is removed, and an earlier file at `path` stays as it was.
///
/// A process that is killed meanwhile leaves `partial` behind. Callers give it a fixed name rather than a random one,
/// so that the next attempt overwrites it, or so that it can serve as a lock between jobs.
pub fn write_then_rename(partial: &Path, path: &Path, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let result = write().and_then(|()| fs::rename(partial, path));
    if result.is_err() {
        fs::remove_file(partial).ok();
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_keeps_the_earlier_file_and_leaves_no_other() {
        let scratch = tempfile::tempdir().unwrap();
        let (partial, path) = (scratch.path().join("file.part"), scratch.path().join("file"));
        write_then_rename(&partial, &path, || fs::write(&partial, "first")).unwrap();
        let fail_halfway = || fs::write(&partial, "sec").and(Err(io::ErrorKind::StorageFull.into()));
        assert_eq!(write_then_rename(&partial, &path, fail_halfway).unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(fs::read_to_string(&path).unwrap(), "first");
        assert_eq!(fs::read_dir(&scratch).unwrap().count(), 1);
    }
}
