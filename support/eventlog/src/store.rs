//! Keeps blocks of bytes within a budget: in memory first, then in a file.

use std::path::PathBuf;
use std::{fmt, io};

use crate::spill::Spill;

/// In bytes.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    pub memory: u64,
    pub disk: u64,
    /// Where to spill. If `None`, a local disk is looked for.
    pub directory: Option<PathBuf>,
}

/// Why a block found no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    Budget,
    NoLocalDisk,
    LowOnSpace,
    FileTaken,
    Failed(io::ErrorKind),
}

/// The fact and the cure.
impl fmt::Display for Full {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ELSEWHERE: &str = "set POPMETER_SPILL to a directory with room, or raise POPMETER_MEMORY";
        match self {
            Self::Budget => write!(f, "its budget was used up; raise POPMETER_MEMORY or POPMETER_DISK"),
            Self::NoLocalDisk => write!(f, "its memory was used up and there is no local disk; {ELSEWHERE}"),
            Self::LowOnSpace => write!(f, "half of the disk's free space had gone; {ELSEWHERE}"),
            Self::FileTaken => write!(f, "the program closed its file; raise POPMETER_MEMORY"),
            Self::Failed(error) => write!(f, "it could not be spilled ({error}); {ELSEWHERE}"),
        }
    }
}

pub enum Place {
    Memory(Vec<u8>),
    Disk { offset: u64, length: usize },
}

impl Place {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk { length, .. } => *length as u64,
        }
    }
}

pub struct Store {
    pub budget: Budget,
    /// Bytes in use. Whoever drops the latest places may set these back.
    pub in_memory: u64,
    pub on_disk: u64,
    spill: Option<Spill>,
}

impl Store {
    pub fn new(budget: Budget) -> Self {
        Self { budget, in_memory: 0, on_disk: 0, spill: None }
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<Place, Full> {
        let (size, mut copy) = (bytes.len() as u64, Vec::new());
        if self.in_memory + size <= self.budget.memory && copy.try_reserve_exact(bytes.len()).is_ok() {
            copy.extend_from_slice(bytes);
            self.in_memory += size;
            return Ok(Place::Memory(copy));
        }
        let offset = self.on_disk;
        if offset + size > self.budget.disk {
            return Err(Full::Budget);
        }
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::open(self.budget.directory.as_deref())?),
        };
        spill.write(bytes, offset)?;
        self.on_disk += size;
        Ok(Place::Disk { offset, length: bytes.len() })
    }

    /// Replaces the content of `bytes` with what was put at `place`.
    pub fn read(&self, place: &Place, bytes: &mut Vec<u8>) -> io::Result<()> {
        match place {
            Place::Memory(kept) => {
                bytes.clear();
                bytes.reserve_exact(kept.len());
                bytes.extend(kept);
                Ok(())
            }
            &Place::Disk { offset, length } => {
                bytes.reserve_exact(length.saturating_sub(bytes.len()));
                bytes.resize(length, 0);
                self.spill.as_ref().ok_or(io::ErrorKind::NotFound)?.read(bytes, offset)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_go_to_memory_then_to_a_file_without_a_name_and_then_nowhere() {
        let directory = tempfile::tempdir().unwrap();
        let mut store = Store::new(Budget { memory: 10, disk: 20, directory: Some(directory.path().into()) });
        let places = [1, 2, 3].map(|byte| store.put(&[byte; 10]).unwrap());
        assert_eq!((store.in_memory, store.on_disk, store.put(&[4]).err()), (10, 20, Some(Full::Budget)));
        assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 0);
        let mut bytes = Vec::new();
        for byte in [3, 1, 2] {
            store.read(&places[byte as usize - 1], &mut bytes).unwrap();
            assert_eq!(bytes, [byte; 10]);
        }
    }

    #[test]
    fn a_directory_that_is_not_there_is_the_reason() {
        let mut store = Store::new(Budget { memory: 0, disk: 9, directory: Some("/no/such/directory".into()) });
        assert_eq!(store.put(&[0]).err(), Some(Full::Failed(io::ErrorKind::NotFound)));
    }
}
