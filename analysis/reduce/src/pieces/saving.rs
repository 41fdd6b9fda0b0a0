//! Saves and removes one rank's piece (its snapshot on disk), from inside the measured program.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::PathBuf;

use super::format::{FORMAT, Piece, file_name};
use crate::atomic_write::write_then_rename;
use crate::input::{ProcessInput, ReductionScope};
use crate::output::destination::PIECES_SUFFIX;

/// An empty file among the pieces. The rank that creates it is the one that tells the user where they are.
const ANNOUNCEMENT_MARKER: &str = "announced";

/// Where one rank's piece goes, and which part of which job it is.
#[derive(Clone, Debug)]
pub struct PiecePath {
    /// The directory that all ranks of the run share. It is created when the first piece is saved.
    pub directory: PathBuf,
    pub rank: u32,
    /// The number of ranks in the job.
    pub size: u32,
    pub scope: ReductionScope,
}

impl PiecePath {
    fn file(&self) -> PathBuf {
        self.directory.join(file_name(self.rank))
    }

    /// Saves `process` as this rank's piece. An earlier piece stays until the new one is complete.
    pub fn save(&self, process: &ProcessInput) -> io::Result<()> {
        // A piece that only says why there is no measurement must not replace an earlier one that has a measurement.
        if let Err(why) = &process.measurement {
            return Err(io::Error::other(why.clone()));
        }
        let partial = self.file().with_extension("part");
        // Another rank may remove the empty directory between these two calls, so they are tried up to three times.
        let create = || fs::create_dir_all(&self.directory).and_then(|()| File::create(&partial));
        let file = create().or_else(|_| create()).or_else(|_| create())?;
        let piece = Piece { format: FORMAT, rank: self.rank, size: self.size, scope: self.scope, process };
        let result = write_then_rename(&partial, &self.file(), || {
            let mut file = BufWriter::new(file);
            serde_json::to_writer(&mut file, &piece)?;
            file.into_inner()?.sync_all()
        });
        if result.is_err() {
            // This succeeds only if the directory is empty.
            fs::remove_dir(&self.directory).ok();
        }
        result
    }

    /// Appends `_2`, `_3` and so on to the directory's name, until the directory has no piece of this rank. One may be
    /// there from an earlier run to which the launcher had given the same identity.
    pub fn unused(mut self) -> Self {
        let stem = self.directory.with_extension("").into_os_string();
        let mut number = 2;
        while self.file().exists() {
            let mut name = stem.clone();
            name.push(format!("_{number}{PIECES_SUFFIX}"));
            self.directory = name.into();
            number += 1;
        }
        self
    }

    /// Returns true on only one rank of the job, which is then to tell the user where the pieces are.
    pub fn is_first_to_ask(&self) -> bool {
        File::create_new(self.directory.join(ANNOUNCEMENT_MARKER)).is_ok()
    }

    /// Removes this rank's piece, and the directory too if that is then empty.
    pub fn clear(&self) {
        fs::remove_file(self.file()).and_then(|()| fs::remove_dir(&self.directory)).ok();
    }
}
