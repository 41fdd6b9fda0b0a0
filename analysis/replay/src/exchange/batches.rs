//! Packs many small messages into one batch for each destination, and unpacks the batches that arrive.
//!
//! A batch is just its messages one after another, so sender and receiver must agree on their type. They are encoded
//! with borsh, which is faster for this than the postcard that is used elsewhere (see `Cargo.toml`).

use std::error::Error;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::model::hash::ReplayMap;

/// The number of entries in [`SendBuffers::cache`].
const CACHE_SIZE: usize = 32;

/// The batches that this rank has yet to send.
#[derive(Default)]
pub struct SendBuffers {
    /// Each batch comes with its destination rank.
    batches: Vec<(u32, Vec<u8>)>,
    /// A direct-mapped cache from `rank % CACHE_SIZE` to the index of that rank's batch. An entry may be stale.
    cache: [u32; CACHE_SIZE],
    /// The index of each rank's batch. The first batch is not listed, because it is often the only one.
    indexes: ReplayMap<u32, usize>,
}

impl SendBuffers {
    #[inline(always)]
    fn batch(&mut self, to: u32) -> &mut Vec<u8> {
        let cached = self.cache[to as usize % CACHE_SIZE] as usize;
        let is_hit = self.batches.get(cached).is_some_and(|&(rank, _)| rank == to);
        let index = if is_hit { cached } else { self.find_or_add(to) };
        &mut self.batches[index].1
    }

    #[inline(never)]
    fn find_or_add(&mut self, to: u32) -> usize {
        let count = self.batches.len();
        let index = match self.batches.first() {
            Some(&(first, _)) if first != to => *self.indexes.entry(to).or_insert(count),
            _ => 0,
        };
        if index == count {
            self.batches.push((to, Vec::with_capacity(128)));
        }
        self.cache[to as usize % CACHE_SIZE] = index as u32;
        index
    }

    /// Appends a message to the batch for rank `to`, which may be this rank.
    #[inline]
    pub fn send(&mut self, to: u32, message: impl BorshSerialize) {
        message.serialize(self.batch(to)).expect("messages are a few numbers");
    }

    /// Removes all batches, and returns each with its destination.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = (u32, Vec<u8>)> {
        if self.batches.len() > 1 {
            self.indexes.clear();
        }
        self.batches.drain(..)
    }
}

/// The batches that have arrived, each with the rank of its sender.
#[derive(Default)]
pub struct ReceivedBatches(pub(super) Vec<(u32, Vec<u8>)>);

impl ReceivedBatches {
    /// Decodes all messages, and passes each to `handle` with the rank of its sender.
    #[inline]
    pub fn read<M: BorshDeserialize>(&self, mut handle: impl FnMut(u32, M)) -> Result<(), Box<dyn Error>> {
        for (from, batch) in &self.0 {
            let mut rest = &batch[..];
            while !rest.is_empty() {
                handle(*from, M::deserialize(&mut rest)?);
            }
        }
        Ok(())
    }
}
