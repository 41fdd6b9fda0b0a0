//! Recognises a call path that has Python's frames. From Python 3.11, different Python callers have the same native stack,
//! so the words of the stack decide only a part of the path, and a digest of the Python frames the rest.

use popmeter_primitives::{FastMap, OutOfMemory};

use crate::python::Interpreter;
use crate::unwind::cache::{PathCache, PathKey};
use crate::unwind::step::StackWord;

/// The paths are forgotten when there are this many.
const MAX_PATHS: usize = 1 << 14;

/// Like a [`PathCache`], it must stay on one thread.
pub struct PythonPathCache<V> {
    /// Gives each native stack a number.
    native_stacks: PathCache<u64>,
    numbers_given: u64,
    /// The key is the number of the native stack, and the digest.
    paths: FastMap<(u64, u64), V>,
}

impl<V> Default for PythonPathCache<V> {
    fn default() -> Self {
        Self { native_stacks: PathCache::default(), numbers_given: 0, paths: FastMap::default() }
    }
}

impl<V: Copy> PythonPathCache<V> {
    /// Finds the calling thread's path under `key`. `read` returns the stack word at an address.
    #[inline]
    pub fn get(&self, key: &PathKey, read: impl Fn(usize) -> usize) -> Option<V> {
        let native = self.native_stacks.get(key, read)?.value;
        // SAFETY: the stack is one that was inserted, and so has no signal handler on it.
        let digest = unsafe { Interpreter::current()?.digest() };
        self.paths.get(&(native, digest)).copied()
    }

    /// Adds a path that a walk has found to depend on `words` and on the Python frames with this digest.
    pub fn insert(&mut self, key: PathKey, words: &[StackWord], digest: u64, value: V) -> Result<(), OutOfMemory> {
        if self.paths.len() >= MAX_PATHS {
            self.clear();
        }
        self.numbers_given += 1;
        self.native_stacks.insert(key, words, self.numbers_given)?;
        let read = |address| words.iter().find(|word| word.address == address).map_or(0, |word| word.value);
        self.paths.try_reserve(1)?;
        self.paths.extend(self.native_stacks.get(&key, read).map(|native| ((native.value, digest), value)));
        Ok(())
    }

    pub fn clear(&mut self) {
        self.native_stacks.clear();
        self.paths.clear();
    }
}
