//! The backward-pass log: a stack of what the forward pass has found in each chunk.
//!
//! It is kept in the event log's store, so it spills to disk within the user's budget.

use std::error::Error;
use std::ops::Range;

use popmeter_eventlog::{BlockStore, StoreFull, StoredBytes};
use serde::{Deserialize, Serialize};

use crate::delay::{CausedWait, CausedWaits, WaitId};
use crate::model::activity::ActivityId;
use crate::model::findings::DelayKind;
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
pub struct LoggedChunk {
    /// The time that goes into the results.
    pub counted: Range<u64>,
    /// The segments of each location.
    pub timelines: Vec<ChunkSegments>,
    /// This rank's waits. A wait's index here is the number by which its causer knows it.
    pub waits: Vec<LoggedWait>,
    pub caused: CausedWaits,
}

/// A [`CausedWait`] in small numbers, for which postcard needs few bytes. The steps are from the caused wait before it.
#[derive(Serialize, Deserialize)]
struct StoredCause {
    rank: u32,
    number_step: i32,
    location: u32,
    delay: DelayKind,
    end_step: i64,
    interval_length: u64,
    length: u64,
    causer_nanos: u64,
    /// How many of the chunk's excesses are this wait's. They follow those of the wait before it.
    excesses: u32,
}

/// The form in which a [`LoggedChunk`] is encoded.
#[derive(Serialize, Deserialize)]
struct StoredChunk {
    counted: Range<u64>,
    timelines: Vec<ChunkSegments>,
    waits: Vec<LoggedWait>,
    causes: Vec<StoredCause>,
    excesses: Vec<(ActivityId, u64)>,
}

/// The offset and the length of the previous chunk, if that is on disk. It is stored in front of each chunk. Chunks on
/// disk are chained like this because a list of them in memory would grow with the run.
type PreviousOnDisk = Option<(u64, usize)>;

impl LoggedChunk {
    fn into_stored(self) -> StoredChunk {
        let Self { counted, timelines, waits, caused } = self;
        let mut excesses = Vec::with_capacity(caused.excesses.len());
        let (mut number, mut end) = (0, 0);
        let causes = caused.waits.iter().map(|wait| {
            excesses.extend(&caused.excesses[wait.excesses.start as usize..wait.excesses.end as usize]);
            StoredCause {
                rank: wait.id.rank,
                number_step: wait.id.number.wrapping_sub(std::mem::replace(&mut number, wait.id.number)) as i32,
                location: wait.location,
                delay: wait.delay,
                end_step: wait.end.wrapping_sub(std::mem::replace(&mut end, wait.end)) as i64,
                interval_length: wait.interval_length,
                length: wait.length,
                causer_nanos: wait.causer_nanos,
                excesses: wait.excesses.end - wait.excesses.start,
            }
        });
        StoredChunk { counted, timelines, waits, causes: causes.collect(), excesses }
    }

    /// Decodes what [`BackwardLog::pop_chunk`] has returned, on any rank.
    pub fn decode(bytes: &[u8]) -> Result<Self, Box<dyn Error>> {
        let (_, StoredChunk { counted, timelines, waits, causes, excesses }) =
            postcard::from_bytes::<(PreviousOnDisk, _)>(bytes)?;
        let (mut number, mut end, mut excesses_end) = (0u32, 0u64, 0);
        let caused = causes.iter().map(|cause| {
            number = number.wrapping_add_signed(cause.number_step);
            end = end.wrapping_add_signed(cause.end_step);
            excesses_end += cause.excesses;
            CausedWait {
                id: WaitId { rank: cause.rank, number },
                location: cause.location,
                delay: cause.delay,
                end,
                interval_length: cause.interval_length,
                length: cause.length,
                causer_nanos: cause.causer_nanos,
                excesses: excesses_end - cause.excesses..excesses_end,
            }
        });
        Ok(Self { counted, timelines, waits, caused: CausedWaits { waits: caused.collect(), excesses } })
    }
}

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
        self.bytes = postcard::to_extend(&(previous, chunk.into_stored()), std::mem::take(&mut self.bytes))?;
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
        if let Some((offset, length)) = postcard::from_bytes::<PreviousOnDisk>(&bytes)? {
            self.chunks.push(StoredBytes::Disk { offset, length });
        }
        Ok(bytes)
    }
}
