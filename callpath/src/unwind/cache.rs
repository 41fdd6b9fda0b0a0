//! Recognises a call path by the stack words that its unwinding depended on, which is much cheaper than unwinding.
//!
//! The address of each word that a walk reads follows from the values of the words before it. So if two stacks agree in
//! their first words, a walk reads the next word at the same address in both. The paths under one [`PathKey`] therefore
//! form a trie: a run of words, with a branch wherever another value has been seen. A look-up compares the words
//! innermost first, and so reads only what a fresh unwind would read.

use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering;

use popmeter_primitives::{FastMap, OutOfMemory, address_space};

use crate::generation::{GENERATION, invalidate_hits};
use crate::unwind::step::StackWord;

/// The cache is emptied when it holds more words or more paths than these limits. Without them it could grow without
/// end: frames of variable size (`alloca`) give a new stack pointer, and so a new key, for each size.
const MAX_WORDS: usize = 1 << 17;
const MAX_KEYS: usize = 1 << 14;
/// Under a limit on the address space, the cache may be emptied sooner, but not before it holds this many words.
const LEAST_WORDS: usize = 1 << 10;

/// Everything that a cached value depends on, apart from stack words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathKey {
    pub return_address: usize,
    pub stack_pointer: usize,
    /// Three words that the cache's user chooses, such as the function that was called and the enclosing region.
    pub context: [usize; 3],
}

impl Hash for PathKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let [first, second, third] = self.context;
        hasher.write_usize(
            self.return_address ^ self.stack_pointer.rotate_left(32) ^ first << 16 ^ second << 8 ^ third << 24,
        );
    }
}

/// A path in the cache. Its words are `words[start..end]` of the [`PathCache`].
#[derive(Clone, Copy)]
struct CachedPath<V> {
    start: u32,
    end: u32,
    value: V,
}

/// The result of a look-up. A caller that expects the same path again can keep the hit and check it with
/// [`Self::is_confirmed`], which saves the hash look-ups.
#[derive(Clone, Copy)]
pub struct CacheHit<V> {
    /// `start..end` are the path's words inside the cache.
    start: *const [StackWord; 2],
    end: *const [StackWord; 2],
    /// The pointers are valid only as long as [`GENERATION`] has this value.
    generation: u64,
    pub value: V,
}

/// Maps the stacks of one thread to values of type `V`. The cache and its hits must stay on that thread.
pub struct PathCache<V> {
    /// The words of all paths, one path after the other. If a path has an odd number, its last word is stored twice, so
    /// that words can be compared in pairs.
    words: Vec<StackWord>,
    /// The first path that was inserted under each key.
    roots: FastMap<PathKey, CachedPath<V>>,
    /// The paths that branch off another. The key is the index in `words` of the first word that differs, and the value
    /// that the branching path has there.
    branches: FastMap<(u32, usize), CachedPath<V>>,
}

impl<V> CacheHit<V> {
    /// Whether the stack still has the words of this path, so that a look-up with the same key would give this hit
    /// again. `read` is called only with addresses that were inserted. This function cannot panic.
    #[inline(always)]
    pub fn is_confirmed(&self, read: impl Fn(usize) -> usize) -> bool {
        if self.generation != GENERATION.0.load(Ordering::Relaxed) {
            return false;
        }
        let mut pair = self.start;
        while pair != self.end {
            // SAFETY: a path consists of whole pairs. Only this thread moves or frees the cache's words, and it starts
            // a new generation whenever it does, which the check above would have seen.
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
        invalidate_hits();
    }
}

impl<V> Default for PathCache<V> {
    fn default() -> Self {
        Self { words: Vec::new(), roots: FastMap::default(), branches: FastMap::default() }
    }
}

impl<V: Copy> PathCache<V> {
    #[inline(always)]
    fn words(&self, path: &CachedPath<V>) -> &[StackWord] {
        &self.words[path.start as usize..path.end as usize]
    }

    /// Finds the path under `key` whose words are on the stack now. `read` returns the stack word at an address.
    #[inline]
    pub fn get(&self, key: &PathKey, read: impl Fn(usize) -> usize) -> Option<CacheHit<V>> {
        let mut path = self.roots.get(key)?;
        // The number of leading words that are known to match the stack.
        let mut equal = 0;
        loop {
            let words = self.words(path);
            let Some(index) = (equal..words.len()).find(|&index| read(words[index].address) != words[index].value)
            else {
                let std::ops::Range { start, end } = words.as_chunks().0.as_ptr_range();
                return Some(CacheHit {
                    start,
                    end,
                    generation: GENERATION.0.load(Ordering::SeqCst),
                    value: path.value,
                });
            };
            path = self.branches.get(&(path.start + index as u32, read(words[index].address)))?;
            equal = index + 1;
        }
    }

    /// Adds a path, unless it is there already. `words` must be in the order in which the walk read them.
    pub fn insert(&mut self, key: PathKey, words: &[StackWord], value: V) -> Result<(), OutOfMemory> {
        let must_grow = self.words.capacity() - self.words.len() <= words.len()
            || [self.roots.capacity() - self.roots.len(), self.branches.capacity() - self.branches.len()].contains(&0);
        let is_full = self.words.len() > MAX_WORDS || self.roots.len() + self.branches.len() > MAX_KEYS;
        if is_full || (must_grow && self.words.len() > LEAST_WORDS && address_space::is_scarce()) {
            self.clear();
        }
        // Follows the trie to the place where the new path branches off.
        let mut branch = None;
        let mut next = self.roots.get(&key);
        while let Some(path) = next {
            let Some(index) = self.words(path).iter().zip(words).position(|(known, new)| known != new) else {
                return Ok(());
            };
            next = self.branches.get(branch.insert((path.start + index as u32, words[index].value)));
        }
        if self.words.capacity() - self.words.len() <= words.len() {
            // Growing moves the words, into which the kept hits point.
            invalidate_hits();
            self.words.try_reserve(words.len() + 1)?;
        }
        self.roots.try_reserve(1)?;
        self.branches.try_reserve(1)?;
        let start = self.words.len() as u32;
        let padding = words.last().filter(|_| words.len() % 2 == 1);
        self.words.extend(words.iter().chain(padding));
        let path = CachedPath { start, end: self.words.len() as u32, value };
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
        invalidate_hits();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use proptest::prelude::*;

    use super::*;

    const KEY: PathKey = PathKey { return_address: 1, stack_pointer: 0, context: [0; 3] };

    /// Unwinds a toy stack on which each word gives the size of the next frame, and 0 ends the path.
    fn unwind(stack: &[usize]) -> Vec<StackWord> {
        let at = |address: usize| stack.get(address).map(|&value| StackWord { address, value });
        std::iter::successors(at(0), |word| at(word.address + word.value).filter(|_| word.value > 0)).collect()
    }

    /// The generation is global, so a test that runs in parallel can invalidate a hit at any time.
    fn is_outdated<V>(hit: &CacheHit<V>) -> bool {
        hit.generation != GENERATION.0.load(Ordering::SeqCst)
    }

    fn digest(words: &[StackWord]) -> usize {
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
                std::mem::forget((cache.insert(PathKey { stack_pointer: 1, ..KEY }, &unwind(&[1; 900]), ()), cache))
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
            cache.insert(PathKey { stack_pointer, ..KEY }, &[StackWord { address: 0, value: 0 }; 20], ()).unwrap();
            assert!(cache.words.len() <= MAX_WORDS + 20);
        }
    }
}
