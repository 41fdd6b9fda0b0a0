//! The numbers of one run, as one array. Equal lists are in it once, as most metrics repeat their parent's rows.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hasher};

pub const NUMBER_BYTES: usize = size_of::<f64>();

#[derive(Clone, Default)]
pub struct Pool {
    numbers: Vec<f64>,
    starts: HashMap<u64, usize>,
}

pub fn fingerprint(numbers: &[f64]) -> u64 {
    let mut hasher = ahash::RandomState::with_seeds(1, 2, 3, 4).build_hasher();
    numbers.iter().for_each(|number| hasher.write_u64(number.to_bits()));
    hasher.finish()
}

impl Pool {
    /// Gives where the list starts.
    pub fn add(&mut self, list: &[f64]) -> usize {
        let start = self.starts.entry(fingerprint(list)).or_insert(self.numbers.len());
        let is_same = |known: &[f64]| known.iter().zip(list).all(|(a, b)| a.to_bits() == b.to_bits());
        if !self.numbers.get(*start..*start + list.len()).is_some_and(is_same) {
            *start = self.numbers.len();
            self.numbers.extend(list);
        }
        *start
    }

    pub fn size(&self) -> usize {
        self.numbers.len() * NUMBER_BYTES
    }

    pub fn packed(&self) -> Vec<u8> {
        super::page::packed(&Vec::from_iter(self.numbers.iter().flat_map(|number| number.to_le_bytes())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lists_share_their_place() {
        let mut pool = Pool::default();
        let starts = [&[1.0, f64::NAN][..], &[2.0], &[1.0, f64::NAN], &[2.0, 1.0]].map(|list| pool.add(list));
        assert_eq!((starts, pool.size()), ([0, 2, 0, 3], 40));
    }
}
