//! Where the page goes. It appears whole or not at all, and replaces nothing but an earlier page.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use popmeter_pop::units::scaled;

use super::inputs::short_name;
use super::page::START;
use crate::common::atomic_file::{self, DEFAULT_MODE, Overwrite};
use crate::common::error::CommandError;
use crate::common::terminal::print;

/// Standard output, or a file that has been checked to be free or to hold an earlier page.
pub enum PageOutput {
    Standard,
    File { file: PathBuf, overwrite: Overwrite<'static> },
}

/// Whether anything has this name, even a link that leads nowhere.
fn exists(file: &Path) -> bool {
    file.symlink_metadata().is_ok()
}

/// Whether `popmeter html` has written this file.
fn is_page(file: &Path) -> bool {
    let mut start = vec![0; START.len()];
    file.is_file()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == START.as_bytes()
}

/// The default name: that of the run, or `popmeter` for several, with a number after it if it is taken.
fn free_name(runs: &[PathBuf]) -> PathBuf {
    let name = if let [run] = runs { short_name(run) } else { "popmeter".to_owned() };
    let stem = name.strip_suffix(".cubex").unwrap_or(&name);
    let name = |number: u64| if number == 1 { format!("{stem}.html") } else { format!("{stem}_{number}.html") };
    (1..).map(|number| PathBuf::from(name(number))).find(|file| !exists(file)).expect("the names never end")
}

/// The error for a page that cannot be written.
fn unwritable(file: &Path, error: &io::Error) -> CommandError {
    let why = match error.kind() {
        io::ErrorKind::AlreadyExists => "it exists and is no page of popmeter's, so it is left as it is".to_owned(),
        io::ErrorKind::NotFound => "its directory does not exist".to_owned(),
        // An error that `tempfile` has wrapped would name the temporary file, which means nothing to the user.
        kind if error.raw_os_error().is_none() => kind.to_string(),
        _ => error.to_string(),
    };
    CommandError::new(1, format!("cannot write {file:?}: {why}. Name another file with --output."))
}

impl PageOutput {
    /// Checks the file that was `asked` for, or chooses a name from those of the `runs`.
    pub fn new(asked: Option<PathBuf>, runs: &[PathBuf]) -> Result<Self, CommandError> {
        let file = asked.unwrap_or_else(|| free_name(runs));
        if file == Path::new("-") {
            return Ok(Self::Standard);
        }
        let replaces = exists(&file);
        if replaces && !is_page(&file) {
            return Err(unwritable(&file, &io::ErrorKind::AlreadyExists.into()));
        }
        // The target of a link is replaced, so that the link stays a link.
        let file = if file.is_symlink() { file.canonicalize().unwrap_or(file) } else { file };
        Ok(Self::File { file, overwrite: if replaces { Overwrite::Always } else { Overwrite::Never } })
    }

    /// Writes the text that `make_page` returns, and tells the user. That function is called only once the directory
    /// has proved writable, so that large profiles are not read in vain. An earlier page passes on its permissions.
    pub fn write(self, make_page: impl FnOnce() -> Result<String, CommandError>) -> Result<(), CommandError> {
        let Self::File { file, overwrite } = self else { return print(&make_page()?) };
        let mode = file.metadata().map_or(DEFAULT_MODE, |old| old.permissions().mode());
        let explain = |error| unwritable(&file, &error);
        let bytes = atomic_file::write(&file, mode, overwrite, explain, |output| {
            let text = make_page()?;
            output.write_all(text.as_bytes()).map_err(explain)?;
            Ok(text.len())
        })?;
        let size = scaled(bytes as f64, "B");
        print(&format!("Wrote {file:?} ({size}). Open it in a browser; it needs no other file.\n"))
    }
}
