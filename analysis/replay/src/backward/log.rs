//! The backward-pass log: a stack of what the forward pass has found in each chunk.
//!
//! It is kept in the event log's store, so it spills to disk within the user's budget.

use std::error::Error;

use popmeter_eventlog::{BlockStore, StoreFull, StoredBytes};
use serde::{Deserialize, Serialize};

use crate::delay::CausedWaits;
use crate::timeline::history::{RankHistory, WaitInterval};
use crate::timeline::segments::ChunkSegments;

/// A wait of this rank. Its times are not stored: a location's n-th wait is the n-th waiting segment of its timeline.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LoggedWait {
    pub location: u32,
    pub cause_rank: u32,
    pub cause_location: u32,
    /// Whether the wait was reported to its causer, which then expects to be sent its propagation factor.
    pub is_reported: bool,
}

/// What one rank saves of one chunk.
#[derive(Default, Serialize, Deserialize)]
pub struct LoggedChunk {
    /// The segments of each location.
    pub timelines: Vec<ChunkSegments>,
    /// This rank's waits. A wait's index here is the number by which its causer knows it.
    pub waits: Vec<LoggedWait>,
    pub caused: CausedWaits,
    /// The offset and the length of the previous chunk, if that is on disk. Chunks on disk are chained like this
    /// because a list of them in memory would grow with the run.
    previous_on_disk: Option<(u64, usize)>,
}

/// The saved chunks of one rank.
#[derive(Default)]
pub struct BackwardLog {
    /// The encoded chunks that no later chunk points to, the latest last.
    chunks: Vec<StoredBytes>,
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
        let mut chunk = LoggedChunk { timelines, waits, caused, previous_on_disk: None };
        if let Some(&StoredBytes::Disk { offset, length }) = self.chunks.last() {
            chunk.previous_on_disk = Some((offset, length));
            self.chunks.pop();
        }
        match store.put(&postcard::to_stdvec(&chunk)?) {
            Ok(stored) => self.chunks.push(stored),
            Err(full) => self.overflow = Some(full),
        }
        Ok(())
    }

    /// Takes the latest chunk off the log.
    pub fn pop_chunk(&mut self, store: &BlockStore) -> Result<LoggedChunk, Box<dyn Error>> {
        let mut bytes = Vec::new();
        store.read(&self.chunks.pop().ok_or("its backward-pass log is too short")?, &mut bytes)?;
        let chunk: LoggedChunk = postcard::from_bytes(&bytes)?;
        if let Some((offset, length)) = chunk.previous_on_disk {
            self.chunks.push(StoredBytes::Disk { offset, length });
        }
        Ok(chunk)
    }
}
