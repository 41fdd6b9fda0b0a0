//! All numbers of one run, as one array. Equal lists are stored once, which saves much because most metrics repeat rows
//! of their parent.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hasher};

use crate::html::compression::packed;

pub const NUMBER_BYTES: usize = size_of::<f64>();

#[derive(Clone, Default)]
pub struct NumberStore {
    numbers: Vec<f64>,
    /// Where each list starts, by its fingerprint.
    starts: HashMap<u64, usize>,
}

/// A hash of the numbers' bits. Its seeds are fixed, so that the same profile always gives the same page.
pub fn fingerprint(numbers: &[f64]) -> u64 {
    let mut hasher = ahash::RandomState::with_seeds(1, 2, 3, 4).build_hasher();
    for number in numbers {
        hasher.write_u64(number.to_bits());
    }
    hasher.finish()
}

impl NumberStore {
    /// Adds `list` unless an equal one is there already, and returns the index at which it starts.
    pub fn add(&mut self, list: &[f64]) -> usize {
        let start = self.starts.entry(fingerprint(list)).or_insert(self.numbers.len());
        let is_same = |known: &[f64]| known.iter().zip(list).all(|(a, b)| a.to_bits() == b.to_bits());
        if !self.numbers.get(*start..*start + list.len()).is_some_and(is_same) {
            *start = self.numbers.len();
            self.numbers.extend(list);
        }
        *start
    }

    /// The size in bytes before compression.
    pub fn size(&self) -> usize {
        self.numbers.len() * NUMBER_BYTES
    }

    /// The numbers as gzipped little-endian doubles, which the page reads as a `Float64Array`.
    pub fn packed(&self) -> Vec<u8> {
        packed(&Vec::from_iter(self.numbers.iter().flat_map(|number| number.to_le_bytes())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lists_share_their_place() {
        let mut store = NumberStore::default();
        let starts = [&[1.0, f64::NAN][..], &[2.0], &[1.0, f64::NAN], &[2.0, 1.0]].map(|list| store.add(list));
        assert_eq!((starts, store.size()), ([0, 2, 0, 3], 40));
    }
}
