//! The layout of the file: a preamble with the version, and then chunks. Each chunk follows its length and its CRC-32, which
//! have four bytes each, the lowest first.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::content::{RankDescription, RunDescription, WindowDescription};

/// The name of the file in a run's directory.
pub const TRACE_FILE: &str = "trace.popmeter";
pub const VERSION: u32 = 1;
const MAGIC: &[u8; 12] = b"popmeter\0trc";
pub const PREAMBLE_BYTES: usize = MAGIC.len() + size_of::<u32>();
/// A larger file is not read. Its analysis would take some twenty times its size in memory.
pub const MAX_FILE_BYTES: u64 = 4_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not a trace of popmeter")]
    NotATrace,
    #[error("it has version {0} of the format, and this popmeter reads version {VERSION}")]
    UnknownVersion(u32),
    #[error("it is cut short")]
    Cut,
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Chunk<'a> {
    /// The next records of a rank in a window. Windows are numbered from 0.
    Records {
        window: u32,
        rank: u32,
        bytes: &'a [u8],
    },
    Rank(u32, RankDescription),
    /// The last chunk, with a description of each window.
    Run(RunDescription, Vec<WindowDescription>),
}

impl Chunk<'_> {
    /// The bytes of the chunk in a file.
    pub fn framed(&self) -> Vec<u8> {
        let content = postcard::to_stdvec(self).expect("a vector takes any chunk");
        [&(content.len() as u32).to_le_bytes()[..], &crc32fast::hash(&content).to_le_bytes(), &content].concat()
    }
}

/// The first bytes of a file.
pub fn preamble() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

/// Checks the first [`PREAMBLE_BYTES`] of a file, and returns those after them.
pub fn check_preamble(bytes: &[u8]) -> Result<&[u8], Error> {
    let mut rest =
        bytes.strip_prefix(MAGIC).ok_or(if MAGIC.starts_with(bytes) { Error::Cut } else { Error::NotATrace })?;
    match take_number(&mut rest)? {
        VERSION => Ok(rest),
        other => Err(Error::UnknownVersion(other)),
    }
}

fn take_number(bytes: &mut &[u8]) -> Result<u32, Error> {
    let (number, rest) = bytes.split_first_chunk().ok_or(Error::Cut)?;
    *bytes = rest;
    Ok(u32::from_le_bytes(*number))
}

pub struct Window<'a> {
    pub description: WindowDescription,
    /// For each rank, the parts of its list of records.
    pub records: BTreeMap<u32, Vec<&'a [u8]>>,
}

/// A file whose layout and checksums are right. Its records have not been decoded.
pub struct Trace<'a> {
    pub run: RunDescription,
    pub ranks: Vec<RankDescription>,
    pub windows: Vec<Window<'a>>,
}

impl<'a> Trace<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut rest = check_preamble(bytes)?;
        let (mut ranks, mut parts) = (BTreeMap::new(), Vec::new());
        let (run, windows) = loop {
            let (length, checksum) = (take_number(&mut rest)?, take_number(&mut rest)?);
            let content = rest.split_off(..length as usize).ok_or(Error::Cut)?;
            if crc32fast::hash(content) != checksum {
                return Err(Error::Damaged("a checksum is wrong"));
            }
            match postcard::from_bytes(content).or(Err(Error::Damaged("a chunk cannot be read")))? {
                Chunk::Records { window, rank, bytes } => parts.push((window, rank, bytes)),
                Chunk::Rank(rank, description) => _ = ranks.insert(rank, description),
                Chunk::Run(run, windows) => break (run, windows),
            }
        };
        if !rest.is_empty() {
            return Err(Error::Damaged("it goes on after its end"));
        }
        if run.ranks == 0 || !ranks.keys().copied().eq(0..run.ranks) {
            return Err(Error::Damaged("a rank is missing"));
        }
        let empty = |description| Window { description, records: BTreeMap::new() };
        let mut windows = Vec::from_iter(windows.into_iter().map(empty));
        for (window, rank, bytes) in parts {
            let window = windows.get_mut(window as usize).filter(|_| rank < run.ranks);
            window.ok_or(Error::Damaged("it has calls of no window"))?.records.entry(rank).or_default().push(bytes);
        }
        Ok(Self { run, ranks: ranks.into_values().collect(), windows })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::WindowRole;

    fn file() -> Vec<u8> {
        let window = WindowDescription { time: 0..9, counted: 0..9, is_cut: false, role: WindowRole::WholeRun };
        let chunks = [
            Chunk::Records { window: 0, rank: 0, bytes: b"calls" },
            Chunk::Rank(0, RankDescription::default()),
            Chunk::Run(RunDescription { ranks: 1, ..RunDescription::default() }, vec![window]),
        ];
        [preamble()].into_iter().chain(chunks.iter().map(Chunk::framed)).flatten().collect()
    }

    #[test]
    fn every_cut_and_every_wrong_bit_is_noticed() {
        let file = file();
        assert_eq!(Trace::read(&file).unwrap().windows[0].records[&0], [b"calls"]);
        for length in 0..file.len() {
            assert_eq!(Trace::read(&file[..length]).err(), Some(Error::Cut), "{length} bytes");
        }
        for bit in 0..8 * file.len() {
            let mut damaged = file.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Trace::read(&damaged).is_err(), "bit {bit}");
        }
    }

    #[test]
    fn other_files_and_other_versions_are_named() {
        assert_eq!(Trace::read(b"OTF2").err(), Some(Error::NotATrace));
        assert_eq!(Trace::read(&[&MAGIC[..], &[7, 0, 0, 0]].concat()).err(), Some(Error::UnknownVersion(7)));
    }
}
