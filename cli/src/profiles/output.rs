//! Where a new profile goes. It appears whole or not at all, and never in place of another file.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Failure;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The .cubex file to write, which must not exist [default: named after the command]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Arguments {
    /// The file that was asked for, or else the first free name from `stem`.
    pub fn file(self, stem: &str) -> Result<PathBuf, Failure> {
        let is_free = |file: &PathBuf| file.symlink_metadata().is_err();
        match self.output {
            Some(file) if is_free(&file) => Ok(file),
            Some(file) => Err(unwritable(&file, &io::ErrorKind::AlreadyExists.into())),
            None => {
                let numbered = (2u64..).map(|number| format!("{stem}_{number}.cubex"));
                let mut names = [format!("{stem}.cubex")].into_iter().chain(numbered).map(PathBuf::from);
                Ok(names.find(is_free).expect("the names never end"))
            }
        }
    }
}

/// A file beside `file`, which goes away unless it is published.
pub fn draft(file: &Path) -> io::Result<NamedTempFile> {
    let directory = file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The error of a missing directory should not name the draft.
    directory.metadata()?;
    tempfile::Builder::new().prefix(".popmeter-").permissions(Permissions::from_mode(0o666)).tempfile_in(directory)
}

pub fn publish(draft: NamedTempFile, file: &Path) -> io::Result<()> {
    draft.persist_noclobber(file).map(drop).map_err(|failure| failure.error)
}

pub fn unwritable(file: &Path, error: &io::Error) -> Failure {
    let why = match error.kind() {
        io::ErrorKind::AlreadyExists => "it exists, and is left as it is".to_owned(),
        io::ErrorKind::NotFound => "its directory does not exist".to_owned(),
        _ => error.to_string(),
    };
    Failure::new(1, format!("cannot write {file:?}: {why}. Name another file with --output."))
}
