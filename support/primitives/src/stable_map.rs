//! A map for handles and addresses that all threads read without a lock.
//!
//! Entries are never moved or removed. That suits keys from a pool, like MPI's handles: once a key has been seen,
//! its entry serves every later object that has it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::{OnceRef, OutOfMemory, try_leak};

const FRONT_BITS: u32 = 10;
const FIRST_TABLE: usize = 256;

/// Each entry has its own cache line, as different threads write them.
#[repr(align(64))]
struct Entry<V, const N: usize> {
    key: [usize; N],
    value: V,
}

type Table<V, const N: usize> = [OnceRef<Entry<V, N>>];

/// The key has `N` words.
pub struct StableMap<V: 'static, const N: usize = 1> {
    /// The first entry to come for each hash. It is two loads away, where the tables are six.
    front: [OnceRef<Entry<V, N>>; 1 << FRONT_BITS],
    /// Each twice as long as the one before, with all its entries. Old ones stay, as a reader may be in them.
    tables: [OnceLock<Box<Table<V, N>>>; 24],
    current: AtomicUsize,
    len: Mutex<usize>,
}

#[inline(always)]
fn hash<const N: usize>(key: [usize; N]) -> usize {
    key.iter().fold(0usize, |hash, word| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// The entry for `key`, or the free slot where it belongs.
#[inline(always)]
fn find<V, const N: usize>(table: &Table<V, N>, key: [usize; N]) -> Result<&'static V, &OnceRef<Entry<V, N>>> {
    let mut index = hash(key) >> 32;
    loop {
        let slot = &table[index & (table.len() - 1)];
        match slot.get() {
            Some(entry) if entry.key == key => return Ok(&entry.value),
            Some(_) => index += 1,
            None => return Err(slot),
        }
    }
}

impl<V, const N: usize> Default for StableMap<V, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V, const N: usize> StableMap<V, N> {
    pub const fn new() -> Self {
        Self {
            front: [const { OnceRef::new() }; 1 << FRONT_BITS],
            tables: [const { OnceLock::new() }; 24],
            current: AtomicUsize::new(0),
            len: Mutex::new(0),
        }
    }

    #[inline(always)]
    fn front(&self, key: [usize; N]) -> &OnceRef<Entry<V, N>> {
        &self.front[hash(key) >> (usize::BITS - FRONT_BITS)]
    }

    #[inline(always)]
    pub fn get(&self, key: [usize; N]) -> Option<&'static V> {
        match self.front(key).get() {
            Some(entry) if entry.key == key => Some(&entry.value),
            _ => self.search(key),
        }
    }

    #[cold]
    #[inline(never)]
    fn search(&self, key: [usize; N]) -> Option<&'static V> {
        let table = self.tables[self.current.load(Ordering::Acquire)].get()?;
        find(table, key).ok()
    }

    /// `make` runs without a lock held, so it may run twice for one key. The first value stays.
    #[inline(always)]
    pub fn get_or_insert_with(&self, key: [usize; N], make: impl FnOnce() -> V) -> Result<&'static V, OutOfMemory> {
        match self.get(key) {
            Some(value) => Ok(value),
            None => self.make_and_insert(key, make),
        }
    }

    #[cold]
    #[inline(never)]
    fn make_and_insert(&self, key: [usize; N], make: impl FnOnce() -> V) -> Result<&'static V, OutOfMemory> {
        crate::keeping_errno(|| self.insert(key, make()))
    }

    #[cold]
    fn insert(&self, key: [usize; N], value: V) -> Result<&'static V, OutOfMemory> {
        let mut len = self.len.lock();
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let current = self.current.load(Ordering::Relaxed);
        let table = match self.tables[current].get() {
            Some(table) if 2 * *len < table.len() => table,
            Some(full) => self.grow(current + 1, full)?,
            None => self.grow(0, &[])?,
        };
        let entry: &'static Entry<V, N> = try_leak(Entry { key, value })?;
        *len += 1;
        self.front(key).set(entry);
        find(table, key).map_err(|free| free.set(entry)).ok();
        Ok(&entry.value)
    }

    fn grow(&self, level: usize, old: &Table<V, N>) -> Result<&Table<V, N>, OutOfMemory> {
        let mut table = Vec::new();
        table.try_reserve_exact(FIRST_TABLE << level)?;
        table.resize_with(FIRST_TABLE << level, OnceRef::new);
        for entry in old.iter().filter_map(OnceRef::get) {
            find(&table, entry.key).map_err(|free| free.set(entry)).ok();
        }
        let table = self.tables.get(level).ok_or(OutOfMemory)?.get_or_init(|| table.into());
        self.current.store(level, Ordering::Release);
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_race_to_insert_share_one_entry_per_key() {
        let map = StableMap::<AtomicUsize>::new();
        let count = || {
            (0..5000).for_each(|key| {
                _ = map.get_or_insert_with([key * 64], AtomicUsize::default).unwrap().fetch_add(1, Ordering::Relaxed)
            })
        };
        std::thread::scope(|scope| _ = [(); 4].map(|()| scope.spawn(count)));
        assert!((0..5000).all(|key| map.get([key * 64]).unwrap().load(Ordering::Relaxed) == 4));
        assert!(map.get([1]).is_none());
    }
}
