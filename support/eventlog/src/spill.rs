//! The file behind a store. It has no name, so nothing is left of it however the process ends.

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use crate::Full;

/// Out of the way of programs that expect their next file to get the lowest number.
const FIRST_DESCRIPTOR: i32 = 200;

/// The magic numbers of ext2 to ext4, XFS, Btrfs, ZFS, F2FS and overlays. All else may be memory or shared.
const LOCAL_DISKS: [u32; 6] = [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0x794c_7630];

pub struct Spill {
    file: Option<File>,
    /// A program may close descriptors that it does not own, and get the same number for its data.
    identity: (u64, u64),
    /// The free space that is left to the program.
    reserve: u64,
}

fn failed(error: impl Into<io::Error>) -> Full {
    Full::Failed(error.into().kind())
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|status| (status.dev(), status.ino()))
}

fn free_space(file: &File) -> Result<u64, Full> {
    rustix::fs::fstatfs(file).map(|status| status.f_bavail.saturating_mul(status.f_bsize as u64)).map_err(failed)
}

fn on_local_disk() -> Option<File> {
    let is_local =
        |path: &_| rustix::fs::statfs(path).is_ok_and(|status| LOCAL_DISKS.contains(&(status.f_type as u32)));
    let candidates = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    candidates.into_iter().filter(is_local).find_map(|path| tempfile::tempfile_in(path).ok())
}

impl Spill {
    pub fn open(directory: Option<&Path>) -> Result<Self, Full> {
        let file = match directory {
            Some(directory) => tempfile::tempfile_in(directory).map_err(failed)?,
            None => on_local_disk().ok_or(Full::NoLocalDisk)?,
        };
        let file = rustix::io::fcntl_dupfd_cloexec(&file, FIRST_DESCRIPTOR).map_or(file, File::from);
        Ok(Self { identity: identity(&file).map_err(failed)?, reserve: free_space(&file)? / 2, file: Some(file) })
    }

    fn file(&self) -> Option<&File> {
        self.file.as_ref().filter(|file| identity(file).is_ok_and(|identity| identity == self.identity))
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<(), Full> {
        let (file, size) = (self.file().ok_or(Full::FileTaken)?, bytes.len() as u64);
        // Going past this limit would raise a signal.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| offset + size > limit) {
            return Err(Full::Failed(io::ErrorKind::FileTooLarge));
        }
        if free_space(file)? < self.reserve + size {
            return Err(Full::LowOnSpace);
        }
        file.write_all_at(bytes, offset).map_err(failed)
    }

    pub fn read(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.file().ok_or_else(|| io::Error::other(Full::FileTaken.to_string()))?.read_exact_at(bytes, offset)
    }
}

impl Drop for Spill {
    fn drop(&mut self) {
        // The number is no longer ours to close.
        if self.file().is_none() {
            self.file.take().map(IntoRawFd::into_raw_fd);
        }
    }
}
