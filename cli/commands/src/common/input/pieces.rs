//! Finds the profile that a path stands for, even if the run has left only pieces.
//!
//! Pieces are the snapshots that each rank saves while it runs. A run that is killed or hangs leaves those and no
//! profile, so a temporary profile is made from them here.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use popmeter_pop::Profile;
use popmeter_reduce::{Destination, name_addresses, pieces};
use tempfile::TempDir;

use crate::common::error::CommandError;
use crate::common::special_files;
use crate::common::terminal::say;

/// The directories of pieces that have been merged, each with the temporary directory that holds its profile. The
/// profiles are not kept after the command ends, as a run that hangs goes on saving newer pieces.
static MERGED: Mutex<Vec<(PathBuf, TempDir)>> = Mutex::new(Vec::new());

/// The `.cubex` file to read for `path`. This is what [`Profile::locate`] gives, unless that file is missing and `path`
/// holds pieces, which are then merged. The file that is returned may not exist.
pub fn locate(path: &Path) -> Result<PathBuf, CommandError> {
    let file = Profile::locate(path);
    mention_other_results(path);
    let directory = match &(if file.is_file() { Vec::new() } else { pieces::find(path) })[..] {
        [] => return refuse_special(&file).map(|()| file),
        [directory] => directory.clone(),
        several @ [first, ..] => {
            let message = format!("{path:?} holds the pieces of {} runs. Name one, such as {first:?}.", several.len());
            return Err(CommandError::new(1, message));
        }
    };
    let entries = std::fs::read_dir(&directory).into_iter().flatten().flatten().map(|entry| entry.path());
    for piece in entries.filter(|entry| entry.extension().is_some_and(|extension| extension == "json")) {
        refuse_special(&piece)?;
    }
    let mut merged = MERGED.lock().expect("there is one thread");
    if let Some((_, known)) = merged.iter().find(|(known, _)| *known == directory) {
        return Ok(Profile::locate(known.path()));
    }
    let merge = || {
        let scratch =
            tempfile::tempdir().map_err(|error| format!("{error}. Set TMPDIR to a directory that can be written"))?;
        let finished = pieces::merge(&directory, name_addresses, &Destination::new(Some(scratch.path())))?;
        finished.files.map(|_| scratch).map_err(|error| format!("{error}. Set TMPDIR to a directory with more room"))
    };
    let scratch = merge()
        .map_err(|why: String| CommandError::new(1, format!("cannot make a profile from {directory:?}: {why}.")))?;
    let file = Profile::locate(scratch.path());
    merged.push((directory, scratch));
    Ok(file)
}

/// Fails if a profile or a piece is a FIFO, a device or a socket.
pub fn refuse_special(file: &Path) -> Result<(), CommandError> {
    special_files::refuse(file).map_err(|error| {
        CommandError::new(1, format!("cannot read {file:?}: {error}. Put its content into a file, or remove it."))
    })
}

/// Tells the user, once, if `path` holds further results besides its own profile. Later runs with the same output
/// directory write to subdirectories of it, and the user may well mean one of those.
pub fn mention_other_results(path: &Path) {
    static MENTIONED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let file = Profile::locate(path);
    let inner = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_named =
        |inner: &PathBuf| inner.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"popmeter_"));
    let profiles = inner.filter(|inner| is_named(inner) && inner.is_dir() && Profile::locate(inner).is_file());
    let others = Vec::from_iter(profiles.chain(pieces::find(path)));
    let newest = others.iter().max_by_key(|other| other.metadata().and_then(|status| status.modified()).ok());
    if let Some(newest) = newest.filter(|_| file.is_file())
        && MENTIONED.lock().expect("there is one thread").insert(file.clone())
    {
        let count = others.len() + 1;
        say(&format!(
            "{path:?} holds {count} results, and only {file:?} is read. For another, name it: the newest is {newest:?}."
        ));
    }
}

/// Whether `path` holds the pieces of a run.
pub fn are_in(path: &Path) -> bool {
    !pieces::find(path).is_empty()
}

/// The path by which messages call a file from [`locate`]: for a temporary profile, the directory of its pieces.
pub fn origin(file: &Path) -> PathBuf {
    let merged = MERGED.lock().expect("there is one thread");
    merged.iter().find(|(_, scratch)| file.starts_with(scratch)).map_or(file, |(pieces, _)| pieces).to_owned()
}

/// Removes the profiles that were made from pieces. `main` must call this, as statics are never dropped.
pub fn remove_temporary_profiles() {
    MERGED.lock().expect("there is one thread").clear();
}
