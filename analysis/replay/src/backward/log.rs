//! The backward-pass log: a stack of what the forward pass has found in each chunk.
//!
//! It is kept in the event log's store, so it spills to disk within the user's budget.

use std::error::Error;

use borsh::BorshDeserialize;
use popmeter_eventlog::{BlockStore, StoreFull, StoredBytes};

use super::encoding::{LoggedChunk, LoggedWait};
use crate::delay::CausedWaits;
use crate::timeline::history::{RankHistory, WaitInterval};

/// The offset and the length of the previous chunk, if that is on disk. It is stored in front of each chunk. Chunks on
/// disk are chained like this because a list of them in memory would grow with the run.
type PreviousOnDisk = Option<(u64, usize)>;

/// The saved chunks of one rank.
#[derive(Default)]
pub struct BackwardLog {
    /// The encoded chunks that no later chunk points to, the latest last.
    chunks: Vec<StoredBytes>,
    /// Scratch space for encoding a chunk.
    bytes: Vec<u8>,
    /// The number of chunks that have been saved, which is the same on all ranks.
    pub chunk_count: usize,
    /// Why a chunk found no room, if one did not. There can then be no backward pass.
    pub overflow: Option<StoreFull>,
}

impl BackwardLog {
    /// Saves the present chunk, and takes its waits out of `history`.
    pub fn push_chunk(
        &mut self,
        history: &mut RankHistory,
        caused: CausedWaits,
        store: &mut BlockStore,
    ) -> Result<(), Box<dyn Error>> {
        let logged = |wait: WaitInterval| LoggedWait {
            location: wait.location,
            cause_rank: wait.cause.rank,
            cause_location: wait.cause.location,
            is_reported: wait.delay.is_some(),
        };
        let timelines = history.timelines.iter_mut().map(|timeline| timeline.export_chunk()).collect();
        let waits = history.waits.drain(..).map(logged).collect();
        self.chunk_count += 1;
        let chunk = LoggedChunk { counted: history.counted.clone(), timelines, waits, caused };
        let mut previous: PreviousOnDisk = None;
        if let Some(&StoredBytes::Disk { offset, length }) = self.chunks.last() {
            previous = Some((offset, length));
            self.chunks.pop();
        }
        self.bytes.clear();
        borsh::to_writer(&mut self.bytes, &previous)?;
        chunk.encode(&mut self.bytes);
        match store.put(&self.bytes) {
            Ok(stored) => self.chunks.push(stored),
            Err(full) => self.overflow = Some(full),
        }
        Ok(())
    }

    /// Takes the latest chunk off the log, still encoded.
    pub fn pop_chunk(&mut self, store: &BlockStore) -> Result<Vec<u8>, Box<dyn Error>> {
        let mut bytes = Vec::new();
        store.read(&self.chunks.pop().ok_or("its backward-pass log is too short")?, &mut bytes)?;
        let mut chunk = &bytes[..];
        if let Some((offset, length)) = PreviousOnDisk::deserialize(&mut chunk)? {
            self.chunks.push(StoredBytes::Disk { offset, length });
        }
        Ok(chunk.to_vec())
    }
}
