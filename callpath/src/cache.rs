//! Knows a call path again by the stack words that its unwinding depended on.
//!
//! Equal words so far mean an equal address for the next one, so the paths under one key form a trie: a run of words,
//! with a branch wherever another value has been seen. A look-up reads only what a fresh unwind would read.

use std::hash::{Hash, Hasher};

use crate::{FastMap, OutOfMemory, Word};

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

/// A cached path. Whoever expects it again can keep this, and so skip the search.
#[derive(Clone, Copy)]
pub struct Hit<V> {
    start: u32,
    end: u32,
    generation: u64,
    pub value: V,
}

pub struct PathCache<V> {
    /// Each path's words, one path after the other.
    words: Vec<Word>,
    roots: FastMap<Key, Hit<V>>,
    /// By the index of the word that differed, and the value found there.
    branches: FastMap<(u32, usize), Hit<V>>,
    generation: u64,
}

impl<V> Default for PathCache<V> {
    fn default() -> Self {
        Self { words: Vec::new(), roots: FastMap::default(), branches: FastMap::default(), generation: 0 }
    }
}

impl<V: Copy> PathCache<V> {
    #[inline(always)]
    fn words(&self, hit: &Hit<V>) -> &[Word] {
        &self.words[hit.start as usize..hit.end as usize]
    }

    /// Whether an earlier hit for the same key is the answer again. `read` gets only addresses that were inserted.
    /// This cannot panic.
    #[inline(always)]
    pub fn confirms(&self, hit: &Hit<V>, read: impl Fn(usize) -> usize) -> bool {
        if hit.generation != self.generation {
            return false;
        }
        let Some(mut words) = self.words.get(hit.start as usize..hit.end as usize) else { return false };
        // Four at a time, since the loop costs as much as a comparison.
        while let [a, b, c, d, rest @ ..] = words {
            if read(a.address) != a.value
                || read(b.address) != b.value
                || read(c.address) != c.value
                || read(d.address) != d.value
            {
                return false;
            }
            words = rest;
        }
        words.iter().all(|word| read(word.address) == word.value)
    }

    #[inline]
    pub fn get(&self, key: &Key, read: impl Fn(usize) -> usize) -> Option<Hit<V>> {
        let (mut hit, mut equal) = (self.roots.get(key)?, 0);
        loop {
            let words = self.words(hit);
            let Some(index) = (equal..words.len()).find(|&index| read(words[index].address) != words[index].value)
            else {
                return Some(*hit);
            };
            hit = self.branches.get(&(hit.start + index as u32, read(words[index].address)))?;
            equal = index + 1;
        }
    }

    pub fn insert(&mut self, key: Key, words: &[Word], value: V) -> Result<(), OutOfMemory> {
        if self.words.len() > MAX_WORDS || self.roots.len() + self.branches.len() > MAX_KEYS {
            self.clear();
        }
        let mut branch = None;
        let mut next = self.roots.get(&key);
        while let Some(hit) = next {
            let Some(index) = self.words(hit).iter().zip(words).position(|(known, new)| known != new) else {
                return Ok(());
            };
            next = self.branches.get(branch.insert((hit.start + index as u32, words[index].value)));
        }
        self.words.try_reserve(words.len())?;
        self.roots.try_reserve(1)?;
        self.branches.try_reserve(1)?;
        let start = self.words.len() as u32;
        self.words.extend(words);
        let hit = Hit { start, end: self.words.len() as u32, generation: self.generation, value };
        match branch {
            Some(branch) => self.branches.insert(branch, hit),
            None => self.roots.insert(key, hit),
        };
        Ok(())
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.roots.clear();
        self.branches.clear();
        self.generation += 1;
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
                prop_assert!(cached.is_none_or(|hit| cache.confirms(&hit, |address| stack[address])));
                prop_assert_eq!(cached.map(|hit| hit.value), seen.contains(&words).then(|| digest(&words)));
                prop_assert!(addresses.borrow().iter().all(|&read| words.iter().any(|word| word.address == read)));
                cache.insert(KEY, &words, digest(&words)).unwrap();
                seen.push(words);
            }
        }
    }

    #[test]
    fn a_kept_hit_is_not_confirmed_after_a_change_or_a_flush() {
        let mut cache = PathCache::default();
        cache.insert(KEY, &unwind(&[1; 9]), ()).unwrap();
        let hit = cache.get(&KEY, |_| 1).unwrap();
        assert!((0..9).all(|changed| !cache.confirms(&hit, |address| usize::from(address != changed))));
        cache.clear();
        assert!(!cache.confirms(&hit, |_| 1));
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
