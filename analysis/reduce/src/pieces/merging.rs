//! Finds the pieces (the snapshots of single ranks) that a run has left on disk, and makes a profile from them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use popmeter_transport::{SimulatedTransport, Transport, simulate};

use super::format::{self, FILE_SUFFIX};
use crate::input::{Namer, ProcessInput};
use crate::output::destination::{Destination, PIECES_SUFFIX};
use crate::output::writer::Finished;
use crate::reduction::reduce;

/// The directories of pieces at `path`: that directory itself if it holds pieces, or else those directly inside it.
pub fn find(path: &Path) -> Vec<PathBuf> {
    let holds_pieces = !entries_ending_in(path, FILE_SUFFIX).is_empty();
    if holds_pieces { vec![path.to_owned()] } else { entries_ending_in(path, PIECES_SUFFIX) }
}

/// The sorted paths in `directory` that end in `suffix`. A directory that cannot be read counts as empty.
fn entries_ending_in(directory: &Path, suffix: &str) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else { return Vec::new() };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes()));
    paths.sort();
    paths
}

/// Writes a profile to `destination` from the pieces in `directory`.
///
/// A rank whose piece is missing or cannot be read is left out, and the profile's notes say why. The error is a clause
/// for the user that says why there is no profile at all.
pub fn merge(directory: &Path, namer: Namer, destination: &Destination) -> Result<Finished, String> {
    let mut pieces_by_rank = BTreeMap::new();
    let mut errors_by_file = BTreeMap::new();
    for file in entries_ending_in(directory, FILE_SUFFIX) {
        match format::read(&file) {
            Ok(piece) => {
                pieces_by_rank.insert(piece.rank, piece);
            }
            Err(error) => {
                let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                errors_by_file.insert(name.clone(), format!("{name:?} cannot be read: {error}"));
            }
        }
    }
    let Some(first) = pieces_by_rank.values().next() else {
        return Err(errors_by_file.into_values().next().unwrap_or("there is no piece in it".into()));
    };
    let (size, scope, program) = (first.size, first.scope, first.process.program.clone());
    if let Some(other) = pieces_by_rank.values().find(|piece| piece.size != size) {
        return Err(format!("it has pieces of runs on {size} and on {} ranks. Give each run a directory", other.size));
    }

    let without_piece = |rank| {
        let why = errors_by_file.get(&format::file_name(rank)).cloned().unwrap_or_else(|| {
            "it has left no piece. It was killed before its first snapshot, or lacked the preload".into()
        });
        ProcessInput { host: String::new(), program: program.clone(), measurement: Err(why), notes: Vec::new() }
    };
    let pieces_by_rank = RefCell::new(pieces_by_rank);
    let run_rank = async |link: SimulatedTransport| {
        let piece = pieces_by_rank.borrow_mut().remove(&link.rank());
        let process = piece.map_or_else(|| without_piece(link.rank()), |piece| piece.process);
        reduce(&link, &process, None, scope, namer, destination).await
    };
    let of_rank_0 = simulate(size, 0, run_rank).results.into_iter().next().flatten().flatten();
    of_rank_0.ok_or("internal error: the ranks have not come to an end")?.map_err(|failure| failure.to_string())
}
