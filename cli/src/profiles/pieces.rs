//! Stands in a profile for the pieces that a run has left, if it has written none itself.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use popmeter_pop::Profile;
use popmeter_reduce::{Destination, name_addresses, pieces};
use tempfile::TempDir;

use crate::{Failure, say};

/// By their pieces, the profiles that were made. They are not kept, as a run that hangs goes on saving pieces.
static MERGED: Mutex<Vec<(PathBuf, TempDir)>> = Mutex::new(Vec::new());

/// Like [`Profile::locate`].
pub fn locate(path: &Path) -> Result<PathBuf, Failure> {
    let file = Profile::locate(path);
    mention_other_results(path);
    let directory = match &(if file.is_file() { Vec::new() } else { pieces::find(path) })[..] {
        [] => return Ok(file),
        [directory] => directory.clone(),
        several @ [first, ..] => {
            let message = format!("{path:?} holds the pieces of {} runs. Name one, such as {first:?}.", several.len());
            return Err(Failure::new(1, message));
        }
    };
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
    let scratch =
        merge().map_err(|why: String| Failure::new(1, format!("cannot make a profile from {directory:?}: {why}.")))?;
    let file = Profile::locate(scratch.path());
    merged.push((directory, scratch));
    Ok(file)
}

/// Later runs with the same output directory go inside it, and the user may well mean one of those.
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

pub fn are_in(path: &Path) -> bool {
    !pieces::find(path).is_empty()
}

/// What to call a file from [`locate`].
pub fn origin(file: &Path) -> PathBuf {
    let merged = MERGED.lock().expect("there is one thread");
    merged.iter().find(|(_, scratch)| file.starts_with(scratch)).map_or(file, |(pieces, _)| pieces).to_owned()
}

pub fn clean_up() {
    MERGED.lock().expect("there is one thread").clear();
}
