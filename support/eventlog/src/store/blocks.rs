//! Decides whether a block goes to memory or to the spill file, and counts the bytes in both.

use std::io;
use std::path::PathBuf;

use super::error::StoreFull;
use super::spill::SpillFile;

/// How many bytes a store may keep in memory and on disk.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    pub memory: u64,
    pub disk: u64,
    /// The directory for the spill file. With `None`, the store looks for a temporary directory on a local disk.
    pub directory: Option<PathBuf>,
}

/// A block that the store has accepted: the bytes themselves, or their position in the spill file.
pub enum StoredBytes {
    Memory(Vec<u8>),
    Disk { offset: u64, length: usize },
}

impl StoredBytes {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk { length, .. } => *length as u64,
        }
    }
}

/// An append-only store of blocks. It keeps no list of them: the caller holds on to what `put` returns.
pub struct BlockStore {
    pub budget: Budget,
    /// The bytes in use in memory. A caller that drops blocks may lower this.
    pub in_memory: u64,
    /// The offset in the spill file for the next block. A caller that drops the latest blocks may lower this.
    pub on_disk: u64,
    /// The file is created when the first block does not fit in memory.
    spill: Option<SpillFile>,
}

impl BlockStore {
    pub fn new(budget: Budget) -> Self {
        Self { budget, in_memory: 0, on_disk: 0, spill: None }
    }

    /// Stores a copy of `bytes`. If memory cannot be allocated, the block goes to disk even within the memory budget.
    pub fn put(&mut self, bytes: &[u8]) -> Result<StoredBytes, StoreFull> {
        let size = bytes.len() as u64;
        let mut copy = Vec::new();
        if self.in_memory + size <= self.budget.memory && copy.try_reserve_exact(bytes.len()).is_ok() {
            copy.extend_from_slice(bytes);
            self.in_memory += size;
            return Ok(StoredBytes::Memory(copy));
        }
        let offset = self.on_disk;
        if offset + size > self.budget.disk {
            return Err(StoreFull::Budget);
        }
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(SpillFile::open(self.budget.directory.as_deref())?),
        };
        spill.write(bytes, offset)?;
        self.on_disk += size;
        Ok(StoredBytes::Disk { offset, length: bytes.len() })
    }

    /// Replaces the content of `bytes` with what was put at `place`.
    pub fn read(&self, place: &StoredBytes, bytes: &mut Vec<u8>) -> io::Result<()> {
        match place {
            StoredBytes::Memory(kept) => {
                bytes.clear();
                bytes.reserve_exact(kept.len());
                bytes.extend(kept);
                Ok(())
            }
            &StoredBytes::Disk { offset, length } => {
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
        let mut store = BlockStore::new(Budget { memory: 10, disk: 20, directory: Some(directory.path().into()) });
        let places = [1, 2, 3].map(|byte| store.put(&[byte; 10]).unwrap());
        assert_eq!((store.in_memory, store.on_disk, store.put(&[4]).err()), (10, 20, Some(StoreFull::Budget)));
        assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 0);
        let mut bytes = Vec::new();
        for byte in [3, 1, 2] {
            store.read(&places[byte as usize - 1], &mut bytes).unwrap();
            assert_eq!(bytes, [byte; 10]);
        }
    }

    #[test]
    fn a_missing_spill_directory_is_reported_as_not_found() {
        let mut store = BlockStore::new(Budget { memory: 0, disk: 9, directory: Some("/no/such/directory".into()) });
        assert_eq!(store.put(&[0]).err(), Some(StoreFull::Failed(io::ErrorKind::NotFound)));
    }
}
