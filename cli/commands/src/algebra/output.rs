//! The `--output` option of the commands that write a profile. They never replace an existing file.

use std::io;
use std::path::{Path, PathBuf};

use crate::common::error::CommandError;

#[derive(clap::Args)]
#[group(skip)]
pub struct OutputArgs {
    /// The .cubex file to write, which must not exist [default: named after the command]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl OutputArgs {
    /// The file that was asked for, or else the first of `stem.cubex`, `stem_2.cubex` and so on that is free.
    pub fn file(self, stem: &str) -> Result<PathBuf, CommandError> {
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

/// The error for a profile that cannot be written.
pub fn unwritable(file: &Path, error: &io::Error) -> CommandError {
    let why = match error.kind() {
        io::ErrorKind::AlreadyExists => "it exists, and is left as it is".to_owned(),
        io::ErrorKind::NotFound => "its directory does not exist".to_owned(),
        _ => error.to_string(),
    };
    CommandError::new(1, format!("cannot write {file:?}: {why}. Name another file with --output."))
}
