//! Chooses the directory for a run's files. An earlier result is never overwritten, even if several jobs end at the
//! same time, and a file appears under its name only when it is complete.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use popmeter_pop::convention::{PROFILE_FILE, SUMMARY_FILE};

use crate::atomic_write::write_then_rename;

/// The end of the name of a directory that holds pieces, which are the snapshots of single ranks.
pub const PIECES_SUFFIX: &str = ".pieces";

/// The profile while it is being written. This file is also the lock on its directory.
const PARTIAL_PROFILE: &str = "profile.cubex.part";
/// A run's second profile, with the results of the replay, while it is being written.
const REPLACEMENT_PROFILE: &str = "profile.cubex.new";
const PARTIAL_SUMMARY: &str = "summary.json.part";

/// The local date and time as the names of popmeter's directories have it, such as `20260131-235959`.
pub fn timestamp() -> String {
    jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S").to_string()
}

/// Where a run's files go. It is fixed at the start of the run, since the program may change its working directory.
#[derive(Clone, Debug)]
pub struct Destination {
    directory: PathBuf,
    /// Whether the user has named `directory`. Only then may the files go into it, and not into a new one inside it.
    is_chosen: bool,
    start_time: String,
}

impl Destination {
    /// `chosen` is the directory that the user has asked for. Without one, a new one is made in the working directory.
    pub fn new(chosen: Option<&Path>) -> Self {
        let directory = chosen.unwrap_or(".".as_ref());
        Self {
            directory: std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned()),
            is_chosen: chosen.is_some(),
            start_time: timestamp(),
        }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The directory for the pieces of a run. `job` is a hash that tells the run from others.
    ///
    /// With a `program`, the name also has that and this process's start time. Without one, the name depends on `job`
    /// alone, so that ranks that cannot communicate still arrive at the same directory.
    pub fn for_pieces(&self, program: Option<&str>, job: u64) -> PathBuf {
        let label = match program {
            Some(program) => format!("{}_{}", file_name_safe(&short_program_name(program)), self.start_time),
            None => "job".to_owned(),
        };
        self.directory.join(format!("popmeter_{label}_{:08x}{PIECES_SUFFIX}", job >> 32))
    }

    /// Creates the directory and tests that it can be written, so that the user can be warned at the start of the run.
    pub fn check(&self) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        let probe = create_unique_directory(&self.directory, &format!(".popmeter-{}", std::process::id()))?;
        fs::remove_dir(probe)
    }

    /// Reserves a directory that holds no other run's result, and creates the profile's file in it.
    ///
    /// That is the chosen directory if it is free. Otherwise it is a new one, which has `label` in its name.
    pub(crate) fn reserve(&self, label: &str) -> io::Result<(ReservedDirectory, File)> {
        fs::create_dir_all(&self.directory)?;
        if self.is_chosen {
            match ReservedDirectory::lock(self.directory.clone(), false) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => return result,
            }
        }
        let name = format!("popmeter_{}_{}", file_name_safe(label), self.start_time);
        ReservedDirectory::lock(create_unique_directory(&self.directory, &name)?, true)
    }
}

/// Cuts a program's name, so that the name of a directory that contains it stays within the file system's limit.
pub(super) fn short_program_name(program: &str) -> String {
    program.chars().take(100).collect()
}

fn file_name_safe(label: &str) -> String {
    label.chars().map(|c| if c.is_ascii_alphanumeric() || "+-._".contains(c) { c } else { '_' }).collect()
}

/// Creates the first of the directories `name`, `name_2`, `name_3` and so on that does not exist yet.
fn create_unique_directory(parent: &Path, name: &str) -> io::Result<PathBuf> {
    let mut path = parent.join(name);
    for number in 2u64.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => path = parent.join(format!("{name}_{number}")),
            result => return result.map(|()| path),
        }
    }
    unreachable!("some name is free")
}

/// The sole right to write a result into a directory. If it is dropped before [`Self::publish`] has succeeded, it
/// removes what was created for that result.
pub(crate) struct ReservedDirectory {
    directory: PathBuf,
    /// The name of the unfinished profile, for as long as it is for `drop` to remove that file.
    partial_profile: Option<&'static str>,
    /// Whether `drop` is to remove the directory: it was created for this result, which has not been published.
    removes_directory: bool,
}

impl ReservedDirectory {
    /// Fails with `AlreadyExists` if another job has reserved `directory`, or has left its result there.
    fn lock(directory: PathBuf, is_new: bool) -> io::Result<(Self, File)> {
        // The partial profile is the lock: of several jobs, only one can create it.
        let file = File::create_new(directory.join(PARTIAL_PROFILE))?;
        let reserved = Self { directory, partial_profile: Some(PARTIAL_PROFILE), removes_directory: is_new };
        if [PROFILE_FILE, SUMMARY_FILE].iter().any(|name| reserved.directory.join(name).symlink_metadata().is_ok()) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        Ok((reserved, file))
    }

    /// Prepares to replace the result that this run has published in `directory`. That stays until the new is complete.
    pub fn for_replacement(directory: PathBuf) -> io::Result<(Self, File)> {
        // This cannot use `PARTIAL_PROFILE`: another job that is looking for a free directory may hold it for a moment.
        let file = File::create(directory.join(REPLACEMENT_PROFILE))?;
        Ok((Self { directory, partial_profile: Some(REPLACEMENT_PROFILE), removes_directory: false }, file))
    }

    /// Writes the summary, and then gives the finished `profile` its final name. Returns the directory.
    pub fn publish(mut self, profile: File, summary: &str) -> io::Result<PathBuf> {
        // From here on, `write_then_rename` removes the partial profile if anything fails.
        let partial_profile = self.partial_profile.take().expect("only this method takes the name");
        let path = |name| self.directory.join(name);
        write_then_rename(&path(partial_profile), &path(PROFILE_FILE), || {
            // Network file systems may report a full disk only when the data is flushed.
            profile.sync_all()?;
            write_then_rename(&path(PARTIAL_SUMMARY), &path(SUMMARY_FILE), || fs::write(path(PARTIAL_SUMMARY), summary))
        })?;
        self.removes_directory = false;
        Ok(self.directory.clone())
    }
}

impl Drop for ReservedDirectory {
    fn drop(&mut self) {
        if let Some(name) = self.partial_profile {
            fs::remove_file(self.directory.join(name)).ok();
        }
        if self.removes_directory {
            fs::remove_dir(&self.directory).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_that_share_a_directory_get_one_each() {
        let scratch = tempfile::tempdir().unwrap();
        let destination = Destination::new(Some(scratch.path()));
        let reserve = || destination.reserve("a/b").unwrap();
        let publish = |(directory, file): (ReservedDirectory, File), text| directory.publish(file, text).unwrap();
        let (first, second) = (reserve(), reserve());
        let directories = [publish(first, "1"), publish(second, "2"), publish(reserve(), "3")];
        assert_eq!(directories[0], scratch.path());
        assert_eq!(directories[2], scratch.path().join(format!("popmeter_a_b_{}_2", destination.start_time)));
        assert_eq!(directories.map(|path| fs::read_to_string(path.join(SUMMARY_FILE)).unwrap()), ["1", "2", "3"]);
    }

    #[test]
    fn a_check_and_a_dropped_reservation_leave_nothing() {
        let scratch = tempfile::tempdir().unwrap();
        let destination = Destination { is_chosen: false, ..Destination::new(Some(scratch.path())) };
        destination.check().unwrap();
        drop(destination.reserve("app").unwrap());
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    }
}
