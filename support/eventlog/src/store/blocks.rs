//! Decides whether a block goes to memory or to the spill file, and counts the bytes in both.

use std::collections::BTreeMap;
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

/// The room that is taken in a store.
#[derive(Clone, Default)]
pub struct StoreUsage {
    /// The bytes in memory. The store's owner adds those that it keeps beside the blocks.
    pub in_memory: u64,
    /// The bytes of the blocks on disk.
    pub on_disk: u64,
    /// The length of the spill file.
    file_length: u64,
    /// The parts of the spill file whose blocks have been released: the length of each, by its offset.
    gaps: BTreeMap<u64, u64>,
    /// The offset of the block that went to disk last. The search for a gap starts there.
    last_offset: u64,
}

/// A store of blocks. It keeps no list of them: the caller holds on to what `put` returns.
pub struct BlockStore {
    pub budget: Budget,
    pub usage: StoreUsage,
    /// The file is created when the first block does not fit in memory.
    spill: Option<SpillFile>,
}

impl BlockStore {
    pub fn new(budget: Budget) -> Self {
        Self { budget, usage: StoreUsage::default(), spill: None }
    }

    /// Stores a copy of `bytes`. If memory cannot be allocated, the block goes to disk even within the memory budget.
    pub fn put(&mut self, bytes: &[u8]) -> Result<StoredBytes, StoreFull> {
        let usage = &mut self.usage;
        let size = bytes.len() as u64;
        let mut copy = Vec::new();
        if usage.in_memory + size <= self.budget.memory && copy.try_reserve_exact(bytes.len()).is_ok() {
            copy.extend_from_slice(bytes);
            usage.in_memory += size;
            return Ok(StoredBytes::Memory(copy));
        }
        let gaps = usage.gaps.range(usage.last_offset..).chain(usage.gaps.range(..usage.last_offset));
        let gap = gaps.map(|(&offset, &length)| (offset, length)).find(|&(_, length)| length >= size);
        let offset = gap.map_or(usage.file_length, |(offset, _)| offset);
        if offset + size > self.budget.disk {
            return Err(StoreFull::Budget);
        }
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(SpillFile::open(self.budget.directory.as_deref())?),
        };
        spill.write(bytes, offset)?;
        match usage.gaps.remove(&offset) {
            Some(length) if length > size => _ = usage.gaps.insert(offset + size, length - size),
            Some(_) => {}
            None => usage.file_length += size,
        }
        usage.on_disk += size;
        usage.last_offset = offset;
        Ok(StoredBytes::Disk { offset, length: bytes.len() })
    }

    /// Keeps a copy of `bytes` in memory, whatever the budget says.
    pub(crate) fn put_beyond_budget(&mut self, bytes: &[u8]) -> StoredBytes {
        self.usage.in_memory += bytes.len() as u64;
        StoredBytes::Memory(bytes.to_vec())
    }

    /// Makes the room of a block available again. The caller must drop `place`.
    pub(crate) fn release(&mut self, place: &StoredBytes) {
        let StoreUsage { in_memory, on_disk, gaps, .. } = &mut self.usage;
        let &StoredBytes::Disk { offset, .. } = place else { return *in_memory -= place.size() };
        *on_disk -= place.size();
        let length = place.size() + gaps.remove(&(offset + place.size())).unwrap_or(0);
        match gaps.range_mut(..offset).next_back() {
            Some((&before, its_length)) if before + *its_length == offset => *its_length += length,
            _ => _ = gaps.insert(offset, length),
        }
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
        assert_eq!(
            (store.usage.in_memory, store.usage.on_disk, store.put(&[4]).err()),
            (10, 20, Some(StoreFull::Budget))
        );
        assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 0);
        let mut bytes = Vec::new();
        for byte in [3, 1, 2] {
            store.read(&places[byte as usize - 1], &mut bytes).unwrap();
            assert_eq!(bytes, [byte; 10]);
        }
    }

    #[test]
    fn neighbouring_blocks_that_are_released_make_room_for_a_larger_one() {
        let mut store = BlockStore::new(Budget { memory: 0, disk: 40, directory: Some(std::env::temp_dir()) });
        let [first, second, third, last] = [1, 2, 3, 4].map(|byte| store.put(&[byte; 10]).unwrap());
        for place in [first, third, second] {
            store.release(&place);
        }
        let places = [store.put(&[5; 25]).unwrap(), store.put(&[6; 5]).unwrap(), last];
        assert_eq!((store.usage.on_disk, store.put(&[7]).err()), (40, Some(StoreFull::Budget)));
        let mut bytes = Vec::new();
        for (place, expected) in places.iter().zip([&[5; 25][..], &[6; 5], &[4; 10]]) {
            store.read(place, &mut bytes).unwrap();
            assert_eq!(bytes, expected);
        }
    }

    #[test]
    fn a_missing_spill_directory_is_reported_as_not_found() {
        let mut store = BlockStore::new(Budget { memory: 0, disk: 9, directory: Some("/no/such/directory".into()) });
        assert_eq!(store.put(&[0]).err(), Some(StoreFull::Failed(io::ErrorKind::NotFound)));
    }
}
