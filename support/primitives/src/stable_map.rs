//! A hash map for handles and addresses, which all threads read without a lock. Only inserting takes one.
//!
//! Entries are never moved or removed, so a look-up returns a `&'static` reference. That suits keys that are reused,
//! like MPI's handles: once a key has been seen, its entry serves every later object that gets the same handle.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::mutex::Mutex;
use crate::once_ref::OnceRef;
use crate::out_of_memory::{OutOfMemory, try_leak};
use crate::own_stack::try_on_own_stack;

/// The number of hash bits that index `StableMap::front`.
const FRONT_BITS: u32 = 10;
const FIRST_TABLE_LEN: usize = 256;

/// A key and its value. Each entry has its own cache line, since different threads write to different values.
#[repr(align(64))]
struct StableEntry<V, const N: usize> {
    key: [usize; N],
    value: V,
}

/// A hash table with linear probing. Its length is a power of two, and it is at most half full.
type ProbeTable<V, const N: usize> = [OnceRef<StableEntry<V, N>>];

/// A map from keys of `N` machine words to values that are never freed.
pub struct StableMap<V: 'static, const N: usize = 1> {
    /// A direct-mapped cache in front of the tables, which keeps the first entry that was inserted for each hash.
    /// Reaching an entry takes two dependent loads here, and six through the tables.
    front: [OnceRef<StableEntry<V, N>>; 1 << FRONT_BITS],
    /// Each table is twice as long as the one before, and holds all its entries too. Old tables are kept, since another
    /// thread may still be reading one.
    tables: [OnceLock<Box<ProbeTable<V, N>>>; 24],
    /// The index of the newest table.
    current: AtomicUsize,
    /// The number of entries. Its lock also serialises insertions.
    len: Mutex<usize>,
}

/// Fibonacci hashing: the factor is 2^64 divided by the golden ratio. Only the high bits of the result are well mixed.
#[inline(always)]
fn hash<const N: usize>(key: [usize; N]) -> usize {
    key.iter().fold(0usize, |hash, word| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// The value for `key`, or else the free slot where its entry belongs.
#[inline(always)]
fn find<V, const N: usize>(
    table: &ProbeTable<V, N>,
    key: [usize; N],
) -> Result<&'static V, &OnceRef<StableEntry<V, N>>> {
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
    fn front(&self, key: [usize; N]) -> &OnceRef<StableEntry<V, N>> {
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

    /// The value for `key`, which is made first if there is none. `make` runs without a lock held, so two threads may
    /// both run it for one key, and the first value to be inserted is kept. This function does not change `errno`.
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
        try_on_own_stack(|| self.insert(key, make()))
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
        let entry: &'static StableEntry<V, N> = try_leak(StableEntry { key, value })?;
        *len += 1;
        self.front(key).set(entry);
        if let Err(free) = find(table, key) {
            free.set(entry);
        }
        Ok(&entry.value)
    }

    /// Builds `tables[level]` with the entries of `old`, and makes it the current table.
    fn grow(&self, level: usize, old: &ProbeTable<V, N>) -> Result<&ProbeTable<V, N>, OutOfMemory> {
        let mut table = Vec::new();
        table.try_reserve_exact(FIRST_TABLE_LEN << level)?;
        table.resize_with(FIRST_TABLE_LEN << level, OnceRef::new);
        for entry in old.iter().filter_map(OnceRef::get) {
            if let Err(free) = find(&table, entry.key) {
                free.set(entry);
            }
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
            for key in 0..5000 {
                map.get_or_insert_with([key * 64], AtomicUsize::default).unwrap().fetch_add(1, Ordering::Relaxed);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(count);
            }
        });
        assert!((0..5000).all(|key| map.get([key * 64]).unwrap().load(Ordering::Relaxed) == 4));
        assert!(map.get([1]).is_none());
    }
}
