//! What a rank saves of one chunk, and the bytes in which it is saved.
//!
//! The size of these decides how long a run can be replayed exactly. So times are stored as lengths and differences,
//! what a wait has in common with the one before it is left out, and each number takes only the bytes that it needs.

use std::ops::Range;

use crate::delay::{CausedWait, CausedWaits, WaitId};
use crate::timeline::profile::SegmentState;
use crate::timeline::segments::ChunkSegments;

/// A wait of this rank. Its times are not stored: a location's n-th wait is the n-th waiting segment of its timeline.
#[derive(Clone, Copy, PartialEq, Eq)]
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

/// Appends numbers in LEB128: seven bits to a byte, the lowest first, with the top bit set in all bytes but the last.
#[inline(always)]
fn write<const N: usize>(bytes: &mut Vec<u8>, numbers: [u64; N]) {
    for mut number in numbers {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
}

/// Takes one number off the front of `bytes`.
#[inline(always)]
fn read(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Reads the length of a list whose items take at least a byte each.
fn read_count(bytes: &mut &[u8]) -> Option<usize> {
    read(bytes).map(|count| count as usize).filter(|&count| count <= bytes.len())
}

impl LoggedChunk {
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        write(bytes, [self.counted.start, self.counted.end, self.timelines.len() as u64]);
        for ChunkSegments { end, segments } in &self.timelines {
            write(bytes, [*end, segments.len() as u64]);
            for &(state, length) in segments {
                write(bytes, [state.0.into(), length]);
            }
        }
        // Each run of equal waits is stored once, with its length.
        for run in self.waits.chunk_by(|a, b| a == b) {
            let LoggedWait { location, cause_rank, cause_location, is_reported } = run[0];
            let length_and_flag = (run.len() as u64) << 1 | u64::from(is_reported);
            write(bytes, [length_and_flag, location.into(), cause_rank.into(), cause_location.into()]);
        }
        write(bytes, [0]);
        encode_caused(&self.caused, bytes);
    }

    /// Returns `None` if the bytes are damaged.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        let counted = read(bytes)?..read(bytes)?;
        let mut timelines = Vec::new();
        for _ in 0..read_count(bytes)? {
            let (end, count) = (read(bytes)?, read_count(bytes)?);
            let mut segments = Vec::with_capacity(count);
            for _ in 0..count {
                segments.push((SegmentState(read(bytes)? as u32), read(bytes)?));
            }
            timelines.push(ChunkSegments { end, segments });
        }
        let mut waits = Vec::new();
        while let length_and_flag @ 1.. = read(bytes)? {
            let wait = LoggedWait {
                location: read(bytes)? as u32,
                cause_rank: read(bytes)? as u32,
                cause_location: read(bytes)? as u32,
                is_reported: length_and_flag & 1 == 1,
            };
            waits.extend(std::iter::repeat_n(wait, (length_and_flag >> 1) as usize));
        }
        Some(Self { counted, timelines, waits, caused: decode_caused(bytes)? })
    }
}

/// Stores the waits in runs. Those of a run have the same waiting rank, location and kind.
fn encode_caused(caused: &CausedWaits, bytes: &mut Vec<u8>) {
    let source = |wait: &CausedWait| (wait.id.rank, wait.location, wait.delay);
    let (mut number, mut end) = (0, 0);
    write(bytes, [caused.waits.len() as u64, caused.excesses.len() as u64]);
    for run in caused.waits.chunk_by(|a, b| source(a) == source(b)) {
        let (rank, location, delay) = source(&run[0]);
        write(bytes, [run.len() as u64, rank.into(), location.into()]);
        borsh::to_writer(&mut *bytes, &delay).expect("a vector takes all bytes");
        for wait in run {
            let excesses = &caused.excesses[wait.excesses.start as usize..wait.excesses.end as usize];
            write(bytes, [step(number, wait.id.number.into()), step(end, wait.end), wait.interval_length]);
            write(bytes, [wait.length, wait.causer_nanos, excesses.len() as u64]);
            for &(activity, nanos) in excesses {
                write(bytes, [activity.into(), nanos]);
            }
            (number, end) = (wait.id.number.into(), wait.end);
        }
    }
}

fn decode_caused(bytes: &mut &[u8]) -> Option<CausedWaits> {
    let count = read_count(bytes)?;
    let (mut waits, mut excesses) = (Vec::with_capacity(count), Vec::with_capacity(read_count(bytes)?));
    let (mut number, mut end) = (0, 0);
    while waits.len() < count {
        let (run, rank, location) = (read_count(bytes)?, read(bytes)? as u32, read(bytes)? as u32);
        let delay = borsh::BorshDeserialize::deserialize(bytes).ok()?;
        for _ in 0..run {
            (number, end) = (after_step(number, read(bytes)?), after_step(end, read(bytes)?));
            let (interval_length, length, causer_nanos) = (read(bytes)?, read(bytes)?, read(bytes)?);
            let first = excesses.len() as u32;
            for _ in 0..read_count(bytes)? {
                excesses.push((read(bytes)? as u32, read(bytes)?));
            }
            let (id, excesses) = (WaitId { rank, number: number as u32 }, first..excesses.len() as u32);
            waits.push(CausedWait { id, location, delay, end, interval_length, length, causer_nanos, excesses });
        }
    }
    Some(CausedWaits { waits, excesses })
}

/// The difference of two numbers, with its sign in the lowest bit, so that a small step back is small too.
#[inline]
fn step(from: u64, to: u64) -> u64 {
    let difference = to.wrapping_sub(from) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

/// The inverse of [`step`].
#[inline]
fn after_step(from: u64, step: u64) -> u64 {
    from.wrapping_add((step >> 1) ^ (step & 1).wrapping_neg())
}
