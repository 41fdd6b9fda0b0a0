//! The file of one piece, and how it is read and checked.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::input::{ProcessInput, ReductionScope};

/// The version of the format that this build writes, and the latest that it reads.
pub const FORMAT: u32 = 1;
/// The end of a piece's file name, which starts with the rank.
pub const FILE_SUFFIX: &str = ".piece.json";
/// A piece that claims a larger job is taken for damaged, since merging would simulate that many ranks.
const MAX_RANKS: u32 = 1 << 20;

/// The content of a piece. `P` is a [`ProcessInput`], a reference to one for writing, or `IgnoredAny` to skip it.
#[derive(Serialize, Deserialize)]
pub struct Piece<P> {
    pub format: u32,
    pub rank: u32,
    /// The number of ranks in the job.
    pub size: u32,
    pub scope: ReductionScope,
    pub process: P,
}

pub fn file_name(rank: u32) -> String {
    format!("{rank}{FILE_SUFFIX}")
}

/// Reads a piece. The error is a clause for the user that says what is wrong with the file.
pub fn read(file: &Path) -> Result<Piece<ProcessInput>, String> {
    let piece = parse::<ProcessInput>(file);
    // A piece of a later format may fail to parse for that very reason, so its version is then read on its own.
    let format = match &piece {
        Ok(piece) => Some(piece.format),
        Err(_) => parse::<IgnoredAny>(file).ok().map(|piece| piece.format),
    };
    if let Some(format) = format.filter(|&format| format > FORMAT) {
        return Err(format!("it has format {format}, which needs a newer popmeter"));
    }
    let piece = piece.map_err(|error| error.to_string())?;
    if piece.is_consistent() { Ok(piece) } else { Err("it contradicts itself".into()) }
}

fn parse<P: DeserializeOwned>(file: &Path) -> serde_json::Result<Piece<P>> {
    serde_json::from_reader(BufReader::new(File::open(file).map_err(serde_json::Error::io)?))
}

impl Piece<ProcessInput> {
    /// Whether the rank lies in the job, and all indexes in the measurement are in range.
    fn is_consistent(&self) -> bool {
        let are_indexes_in_range = self.process.measurement.iter().all(|measurement| {
            let recording = &measurement.recording;
            recording.is_consistent()
                && measurement.closing_call.is_none_or(|node| (node as usize) < recording.nodes.len())
        });
        are_indexes_in_range && self.rank < self.size && self.size <= MAX_RANKS
    }
}
