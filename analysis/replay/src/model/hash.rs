//! Hashing, within a rank and between ranks.

use std::hash::{BuildHasherDefault, Hasher};

/// A map with a fast hash function that has a fixed seed.
pub type ReplayMap<K, V> = std::collections::HashMap<K, V, BuildHasherDefault<WordHasher>>;

/// Hashes a number with one multiplication. The replay looks up several numbers for each call.
#[derive(Default)]
pub struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = scramble(self.0 ^ word);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

/// Spreads each bit of `word` over both ends of the result.
#[inline]
fn scramble(word: u64) -> u64 {
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Identifies a channel, a communicator or a collective instance. Each rank derives it by [`stable_hash`] from what it
/// knows itself, so all ranks get the same key without a message.
pub type MatchKey = u64;

/// A hash that is the same on all hosts, whatever their processor.
pub fn stable_hash(words: impl IntoIterator<Item = u64>) -> u64 {
    words
        .into_iter()
        .fold(0x243f_6a88_85a3_08d3, |hash: u64, word| scramble(hash ^ word).wrapping_add(hash.rotate_left(29)))
}
