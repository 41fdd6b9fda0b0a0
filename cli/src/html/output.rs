//! Where the page goes. It appears whole or not at all, and replaces nothing but an earlier page.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::inputs::short_name;
use super::page::START;
use crate::Failure;

pub enum Output {
    Standard,
    File { file: PathBuf, draft: NamedTempFile, replaces: bool },
}

fn exists(file: &Path) -> bool {
    file.symlink_metadata().is_ok()
}

fn is_page(file: &Path) -> bool {
    let mut start = vec![0; START.len()];
    file.is_file()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == START.as_bytes()
}

fn free_name(runs: &[PathBuf]) -> PathBuf {
    let name = if let [run] = runs { short_name(run) } else { "popmeter".to_owned() };
    let stem = name.strip_suffix(".cubex").unwrap_or(&name);
    let name = |number: u64| if number == 1 { format!("{stem}.html") } else { format!("{stem}_{number}.html") };
    (1..).map(|number| PathBuf::from(name(number))).find(|file| !exists(file)).expect("the names never end")
}

fn refusal(file: &Path, error: &io::Error) -> Failure {
    let why = match error.kind() {
        io::ErrorKind::AlreadyExists => "it exists and is no page of popmeter's, so it is left as it is".to_owned(),
        io::ErrorKind::NotFound => "its directory does not exist".to_owned(),
        _ => error.to_string(),
    };
    Failure::new(1, format!("cannot write {file:?}: {why}. Name another file with --output."))
}

impl Output {
    /// Fails early, before large profiles have been read in vain.
    pub fn new(asked: Option<PathBuf>, runs: &[PathBuf]) -> Result<Self, Failure> {
        let file = asked.unwrap_or_else(|| free_name(runs));
        if file == Path::new("-") {
            return Ok(Self::Standard);
        }
        let replaces = exists(&file);
        if replaces && !is_page(&file) {
            return Err(refusal(&file, &io::ErrorKind::AlreadyExists.into()));
        }
        // A link stays a link.
        let file = if file.is_symlink() { file.canonicalize().unwrap_or(file) } else { file };
        let beside = Path::new(".").join(&file).with_file_name("");
        let permissions = file.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let draft = tempfile::Builder::new().prefix(".popmeter-").permissions(permissions).tempfile_in(beside);
        Ok(Self::File { draft: draft.map_err(|error| refusal(&file, &error.kind().into()))?, file, replaces })
    }

    /// Gives the file, or `None` if the page is to be printed.
    pub fn write(self, text: &str) -> Result<Option<PathBuf>, Failure> {
        let Self::File { file, mut draft, replaces } = self else { return Ok(None) };
        draft.as_file_mut().write_all(text.as_bytes()).map_err(|error| refusal(&file, &error))?;
        let placed = if replaces { draft.persist(&file) } else { draft.persist_noclobber(&file) };
        placed.map_err(|failure| refusal(&file, &failure.error))?;
        Ok(Some(file))
    }
}
