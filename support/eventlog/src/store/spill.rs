//! The file to which a store spills. It has no name in any directory, so nothing
//! is left of it however the process ends.

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use super::error::StoreFull;

/// The file's descriptor is moved to this number or above, since some programs expect their next file to get the
/// lowest.
const FIRST_DESCRIPTOR: i32 = 200;

/// The `statfs` magic numbers of ext2 to ext4, XFS, Btrfs, ZFS, F2FS and overlayfs. Any other file system may take the
/// program's memory, or be shared between hosts.
const LOCAL_DISKS: [u32; 6] = [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0x794c_7630];

pub struct SpillFile {
    /// This is `None` only while the value is being dropped.
    file: Option<File>,
    /// The file's device and inode, which are checked before every access. A program may close descriptors that it does
    /// not own, and then get the same number for a file of its own.
    identity: (u64, u64),
    /// The bytes of free space that are left to the program: half of what was free when the file was created.
    reserve: u64,
}

fn failed(error: impl Into<io::Error>) -> StoreFull {
    StoreFull::Failed(error.into().kind())
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|status| (status.dev(), status.ino()))
}

fn free_space(file: &File) -> Result<u64, StoreFull> {
    rustix::fs::fstatfs(file).map(|status| status.f_bavail.saturating_mul(status.f_bsize as u64)).map_err(failed)
}

/// Creates the file in the first of the usual temporary directories that is on a local disk.
fn on_local_disk() -> Option<File> {
    let is_local =
        |path: &_| rustix::fs::statfs(path).is_ok_and(|status| LOCAL_DISKS.contains(&(status.f_type as u32)));
    let candidates = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    candidates.into_iter().filter(is_local).find_map(|path| tempfile::tempfile_in(path).ok())
}

impl SpillFile {
    pub fn open(directory: Option<&Path>) -> Result<Self, StoreFull> {
        let file = match directory {
            Some(directory) => tempfile::tempfile_in(directory).map_err(failed)?,
            None => on_local_disk().ok_or(StoreFull::NoLocalDisk)?,
        };
        let file = rustix::io::fcntl_dupfd_cloexec(&file, FIRST_DESCRIPTOR).map_or(file, File::from);
        Ok(Self { identity: identity(&file).map_err(failed)?, reserve: free_space(&file)? / 2, file: Some(file) })
    }

    /// Returns `None` if the descriptor no longer refers to the spill file.
    fn file(&self) -> Option<&File> {
        self.file.as_ref().filter(|file| identity(file).is_ok_and(|identity| identity == self.identity))
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<(), StoreFull> {
        let file = self.file().ok_or(StoreFull::FileTaken)?;
        let size = bytes.len() as u64;
        // Writing past `RLIMIT_FSIZE` would raise SIGXFSZ, which kills the program.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| offset + size > limit) {
            return Err(StoreFull::Failed(io::ErrorKind::FileTooLarge));
        }
        if free_space(file)? < self.reserve + size {
            return Err(StoreFull::LowOnSpace);
        }
        file.write_all_at(bytes, offset).map_err(failed)
    }

    pub fn read(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.file().ok_or_else(|| io::Error::other(StoreFull::FileTaken.to_string()))?.read_exact_at(bytes, offset)
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        // If the program has closed the descriptor, the number may now be one of its files, which must stay open.
        if self.file().is_none()
            && let Some(file) = self.file.take()
        {
            let _ = file.into_raw_fd();
        }
    }
}
