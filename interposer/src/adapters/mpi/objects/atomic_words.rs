//! The storage for what is kept about an MPI object.

use std::sync::atomic::{AtomicU64, Ordering};

/// A few words that any thread may read or write. Where the first says whether the others are valid, a reader that
/// finds it set also sees the others.
///
/// MPI's rules keep threads from changing one object at the same time. But threads may share the handle of completed
/// sends, and may fill in the same cached facts at once. Atomic words make that harmless, and compile to plain moves.
pub struct AtomicWords<const N: usize>([AtomicU64; N]);

impl<const N: usize> Default for AtomicWords<N> {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; N])
    }
}

impl<const N: usize> AtomicWords<N> {
    #[inline(always)]
    pub fn get(&self) -> [u64; N] {
        std::array::from_fn(|index| self.0[index].load(Ordering::Acquire))
    }

    #[inline(always)]
    pub fn word(&self, index: usize) -> u64 {
        self.0[index].load(Ordering::Acquire)
    }

    /// Writes all words, the first one last.
    #[inline(always)]
    pub fn set(&self, words: [u64; N]) {
        for index in (0..N).rev() {
            self.0[index].store(words[index], Ordering::Release);
        }
    }

    #[inline(always)]
    pub fn set_first(&self, word: u64) {
        self.0[0].store(word, Ordering::Release);
    }
}
