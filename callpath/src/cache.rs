//! Knows a call path again by the stack words that its unwinding depended on.
//!
//! Equal words so far mean an equal address for the next one, so the paths under one key form a trie: a run of words,
//! with a branch wherever another value has been seen. A look-up reads only what a fresh unwind would read.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use popmeter_primitives::{FastMap, OutOfMemory};

use crate::Word;

/// Frames of ever new sizes make ever new keys. Past these limits the cache starts again.
const MAX_WORDS: usize = 1 << 17;
const MAX_KEYS: usize = 1 << 14;

/// All that a path depends on besides stack words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub return_address: usize,
    pub stack_pointer: usize,
    /// The caller's own: what was called, and in which setting.
    pub context: [usize; 3],
}

impl Hash for Key {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let [first, second, third] = self.context;
        hasher.write_usize(
            self.return_address ^ self.stack_pointer.rotate_left(32) ^ first << 16 ^ second << 8 ^ third << 24,
        );
    }
}

/// A cached path.
#[derive(Clone, Copy)]
struct Path<V> {
    start: u32,
    end: u32,
    value: V,
}

/// What a search has found. Whoever expects it again can keep this, and so skip the search.
#[derive(Clone, Copy)]
pub struct Hit<V> {
    start: *const [Word; 2],
    end: *const [Word; 2],
    generation: u64,
    pub value: V,
}

pub struct PathCache<V> {
    /// Each path's words, one path after the other. An odd last word is doubled, so that they can be compared in pairs.
    words: Vec<Word>,
    roots: FastMap<Key, Path<V>>,
    /// By the index of the word that differed, and the value found there.
    branches: FastMap<(u32, usize), Path<V>>,
}

/// One number for all threads and all reasons, so that the hot path has one thing to check. It seldom changes.
#[repr(align(128))]
struct Generation(AtomicU64);
static GENERATION: Generation = Generation(AtomicU64::new(0));

/// No [`Hit`] that has been found so far is confirmed again. Safe in a signal handler.
pub fn forget_hits() {
    GENERATION.0.fetch_add(1, Ordering::SeqCst);
}

impl<V> Hit<V> {
    /// Whether this is the answer for its key again. `read` gets only addresses that were inserted. It cannot panic.
    #[inline(always)]
    pub fn is_confirmed(&self, read: impl Fn(usize) -> usize) -> bool {
        if self.generation != GENERATION.0.load(Ordering::Relaxed) {
            return false;
        }
        let mut pair = self.start;
        while pair != self.end {
            // SAFETY: a path has whole pairs. Its words move or go only in a new generation, and only on this thread.
            let [inner, outer] = unsafe { &*pair };
            if read(inner.address) != inner.value || read(outer.address) != outer.value {
                return false;
            }
            pair = pair.wrapping_add(1);
        }
        true
    }
}

impl<V> Drop for PathCache<V> {
    fn drop(&mut self) {
        forget_hits();
    }
}

impl<V> Default for PathCache<V> {
    fn default() -> Self {
        Self { words: Vec::new(), roots: FastMap::default(), branches: FastMap::default() }
    }
}

impl<V: Copy> PathCache<V> {
    #[inline(always)]
    fn words(&self, path: &Path<V>) -> &[Word] {
        &self.words[path.start as usize..path.end as usize]
    }

    #[inline]
    pub fn get(&self, key: &Key, read: impl Fn(usize) -> usize) -> Option<Hit<V>> {
        let (mut path, mut equal) = (self.roots.get(key)?, 0);
        loop {
            let words = self.words(path);
            let Some(index) = (equal..words.len()).find(|&index| read(words[index].address) != words[index].value)
            else {
                let std::ops::Range { start, end } = words.as_chunks().0.as_ptr_range();
                return Some(Hit { start, end, generation: GENERATION.0.load(Ordering::SeqCst), value: path.value });
            };
            path = self.branches.get(&(path.start + index as u32, read(words[index].address)))?;
            equal = index + 1;
        }
    }

    pub fn insert(&mut self, key: Key, words: &[Word], value: V) -> Result<(), OutOfMemory> {
        if self.words.len() > MAX_WORDS || self.roots.len() + self.branches.len() > MAX_KEYS {
            self.clear();
        }
        let mut branch = None;
        let mut next = self.roots.get(&key);
        while let Some(path) = next {
            let Some(index) = self.words(path).iter().zip(words).position(|(known, new)| known != new) else {
                return Ok(());
            };
            next = self.branches.get(branch.insert((path.start + index as u32, words[index].value)));
        }
        if self.words.capacity() - self.words.len() <= words.len() {
            forget_hits();
            self.words.try_reserve(words.len() + 1)?;
        }
        self.roots.try_reserve(1)?;
        self.branches.try_reserve(1)?;
        let start = self.words.len() as u32;
        self.words.extend(words.iter().chain(words.last().filter(|_| words.len() % 2 == 1)));
        let path = Path { start, end: self.words.len() as u32, value };
        match branch {
            Some(branch) => self.branches.insert(branch, path),
            None => self.roots.insert(key, path),
        };
        Ok(())
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.roots.clear();
        self.branches.clear();
        forget_hits();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use proptest::prelude::*;

    use super::*;

    const KEY: Key = Key { return_address: 1, stack_pointer: 0, context: [0; 3] };

    /// A toy stack on which each word gives the size of the next frame, and 0 ends the path.
    fn unwind(stack: &[usize]) -> Vec<Word> {
        let at = |address: usize| stack.get(address).map(|&value| Word { address, value });
        std::iter::successors(at(0), |word| at(word.address + word.value).filter(|_| word.value > 0)).collect()
    }

    /// Other tests run meanwhile.
    fn is_outdated<V>(hit: &Hit<V>) -> bool {
        hit.generation != GENERATION.0.load(Ordering::SeqCst)
    }

    fn digest(words: &[Word]) -> usize {
        words.iter().fold(1, |digest, word| 4 * digest + word.value)
    }

    proptest! {
        #[test]
        fn a_hit_equals_a_fresh_unwind_and_reads_nothing_else(
            stacks in prop::collection::vec(prop::collection::vec(0..4usize, 10), 1..200),
        ) {
            let mut cache = PathCache::default();
            let mut seen = Vec::new();
            for stack in stacks {
                let words = unwind(&stack);
                let addresses = RefCell::new(Vec::new());
                let cached = cache.get(&KEY, |address| {
                    addresses.borrow_mut().push(address);
                    stack[address]
                });
                prop_assert!(cached.is_none_or(|hit| hit.is_confirmed(|address| stack[address]) || is_outdated(&hit)));
                prop_assert_eq!(cached.map(|hit| hit.value), seen.contains(&words).then(|| digest(&words)));
                prop_assert!(addresses.borrow().iter().all(|&read| words.iter().any(|word| word.address == read)));
                cache.insert(KEY, &words, digest(&words)).unwrap();
                seen.push(words);
            }
        }
    }

    #[test]
    fn a_kept_hit_is_not_confirmed_after_a_change_of_the_stack_or_of_the_cache() {
        let filled = || {
            let mut cache = PathCache::default();
            cache.insert(KEY, &unwind(&[1; 9]), ()).unwrap();
            (cache.get(&KEY, |_| 1).unwrap(), cache)
        };
        let (hit, _cache) = filled();
        assert!((0..9).all(|changed| !hit.is_confirmed(|address| usize::from(address != changed))));
        let changes: [fn(PathCache<()>); 3] = [
            drop,
            |mut cache| std::mem::forget((cache.clear(), cache)),
            |mut cache| {
                std::mem::forget((cache.insert(Key { stack_pointer: 1, ..KEY }, &unwind(&[1; 900]), ()), cache))
            },
        ];
        for change in changes {
            let (hit, cache) = filled();
            change(cache);
            assert!(!hit.is_confirmed(|_| 1));
        }
    }

    #[test]
    fn endless_new_keys_take_bounded_memory() {
        let mut cache = PathCache::default();
        for stack_pointer in 0..10 * MAX_KEYS {
            cache.insert(Key { stack_pointer, ..KEY }, &[Word { address: 0, value: 0 }; 20], ()).unwrap();
            assert!(cache.words.len() <= MAX_WORDS + 20);
        }
    }
}
