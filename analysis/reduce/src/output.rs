//! Where a result goes. An earlier result is never overwritten, and a file appears only when it is whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use popmeter_pop::convention::{PROFILE_FILE, SUMMARY_FILE};

const PARTIAL_PROFILE: &str = "profile.cubex.part";
const RENEWED_PROFILE: &str = "profile.cubex.new";
const PARTIAL_SUMMARY: &str = "summary.json.part";

/// The place for a run's result, fixed at its start, since the program may change directory.
#[derive(Clone, Debug)]
pub struct Destination {
    directory: PathBuf,
    /// Whether the files may go into `directory` itself, rather than into a new directory inside it.
    chosen: bool,
    start_time: String,
}

impl Destination {
    pub fn new(chosen: Option<&Path>) -> Self {
        let directory = chosen.unwrap_or(".".as_ref());
        Self {
            directory: std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned()),
            chosen: chosen.is_some(),
            start_time: jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S").to_string(),
        }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Where the pieces of a run go. Without a program, it is the same for all ranks that have the same `job`.
    pub fn for_pieces(&self, program: Option<&str>, job: u64) -> PathBuf {
        let label =
            |program: &str| format!("{}_{}", plain(&program.chars().take(100).collect::<String>()), self.start_time);
        let label = program.map_or("job".to_owned(), label);
        self.directory.join(format!("popmeter_{label}_{:08x}{}", job >> 32, crate::pieces::DIRECTORY_SUFFIX))
    }

    /// Tries now what the end of the run will need.
    pub fn check(&self) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        let probe = new_directory(&self.directory, &format!(".popmeter-{}", std::process::id()))?;
        fs::remove_dir(probe)
    }

    /// Takes a directory that no other run has. `label` names it if it is new.
    pub(crate) fn claim(&self, label: &str) -> io::Result<(Claim, File)> {
        fs::create_dir_all(&self.directory)?;
        if self.chosen {
            match Claim::take(self.directory.clone(), false) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                claim => return claim,
            }
        }
        let label = plain(label);
        Claim::take(new_directory(&self.directory, &format!("popmeter_{label}_{}", self.start_time))?, true)
    }
}

fn plain(label: &str) -> String {
    label.chars().map(|c| if c.is_ascii_alphanumeric() || "+-._".contains(c) { c } else { '_' }).collect()
}

fn new_directory(parent: &Path, name: &str) -> io::Result<PathBuf> {
    let mut path = parent.join(name);
    for number in 2u64.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => path = parent.join(format!("{name}_{number}")),
            result => return result.map(|()| path),
        }
    }
    unreachable!("some name is free")
}

/// The right to write a result into a directory. Dropping it removes what was left unfinished.
pub(crate) struct Claim {
    directory: PathBuf,
    partial: &'static str,
    is_new: bool,
    published: bool,
}

impl Claim {
    fn take(directory: PathBuf, is_new: bool) -> io::Result<(Self, File)> {
        // The partial file is the lock: only one of several jobs can create it.
        let file = File::create_new(directory.join(PARTIAL_PROFILE))?;
        let claim = Self { directory, partial: PARTIAL_PROFILE, is_new, published: false };
        if [PROFILE_FILE, SUMMARY_FILE].iter().any(|name| claim.directory.join(name).symlink_metadata().is_ok()) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        Ok((claim, file))
    }

    /// For a second result of the run that has published to `directory`. The first stays until this one is whole.
    pub fn renew(directory: PathBuf) -> io::Result<(Self, File)> {
        // Another job that is looking for a directory may have the first name for a moment.
        let file = File::create(directory.join(RENEWED_PROFILE))?;
        Ok((Self { directory, partial: RENEWED_PROFILE, is_new: false, published: false }, file))
    }

    /// Gives the finished profile its name, and puts the summary beside it.
    pub fn publish(mut self, profile: File, summary: &str) -> io::Result<PathBuf> {
        // Network file systems report a full disk only now.
        profile.sync_all()?;
        let path = |name| self.directory.join(name);
        let written = fs::write(path(PARTIAL_SUMMARY), summary)
            .and_then(|()| fs::rename(path(PARTIAL_SUMMARY), path(SUMMARY_FILE)));
        written.inspect_err(|_| _ = fs::remove_file(path(PARTIAL_SUMMARY)))?;
        fs::rename(path(self.partial), path(PROFILE_FILE))?;
        self.published = true;
        Ok(self.directory.clone())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.published {
            fs::remove_file(self.directory.join(self.partial)).ok();
            if self.is_new {
                fs::remove_dir(&self.directory).ok();
            }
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
        let publish = |(claim, file): (Claim, File), text| claim.publish(file, text).unwrap();
        let (first, second) = (destination.claim("a/b").unwrap(), destination.claim("a/b").unwrap());
        let directories = [publish(first, "1"), publish(second, "2"), publish(destination.claim("a/b").unwrap(), "3")];
        assert_eq!(directories[0], scratch.path());
        assert_eq!(directories[2], scratch.path().join(format!("popmeter_a_b_{}_2", destination.start_time)));
        assert_eq!(directories.map(|path| fs::read_to_string(path.join(SUMMARY_FILE)).unwrap()), ["1", "2", "3"]);
    }

    #[test]
    fn a_check_and_a_dropped_claim_leave_nothing() {
        let scratch = tempfile::tempdir().unwrap();
        let destination = Destination { chosen: false, ..Destination::new(Some(scratch.path())) };
        destination.check().unwrap();
        drop(destination.claim("app").unwrap());
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    }
}
