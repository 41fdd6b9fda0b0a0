//! Reads the bytes that the threads have logged, in the order of time, and cuts them into sections.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use crate::codec::Codec;
use crate::event::Event;
use crate::state::LogState;

/// The most bytes in one piece of a thread's backlog, and so in one block. An event has at least one byte.
const MAX_PIECE_BYTES: usize = u16::MAX as usize;

/// The number of the longest silences that are kept track of. A silence is a time in which no call was left.
pub(super) const SILENCES_KEPT: usize = 16;

/// Takes a block of the present section: its thread's index, the codec's state before it, and its bytes.
pub(super) type BlockSink<'a> = dyn FnMut(usize, Codec, &[u8]) + 'a;

/// What one thread has logged and the cutter has not passed on yet.
#[derive(Default)]
struct ThreadBacklog {
    /// Runs of whole events.
    pieces: VecDeque<Vec<u8>>,
    /// The part of the first piece that has been read, and that no block has taken yet.
    read: Range<usize>,
    /// The codec's state at the start of that part, and at its end.
    codec_before: Codec,
    codec: Codec,
    has_used_mpi: bool,
}

impl ThreadBacklog {
    /// The tick by which the next event is ordered among other threads', or `None` if there is no event.
    fn next_tick(&self) -> Option<u64> {
        let mut unread = self.pieces.iter().zip([self.read.end, 0]).map(|(piece, read)| &piece[read..]);
        let mut codec = self.codec;
        codec.decode(&mut unread.find(|bytes| !bytes.is_empty())?);
        Some(codec.leave)
    }

    /// Passes on what has been read as a block, and returns its size.
    fn pass_on(&mut self, thread: usize, sink: &mut BlockSink<'_>) -> usize {
        let read = std::mem::replace(&mut self.read, 0..0);
        let Some(piece) = self.pieces.front() else { return 0 };
        if !read.is_empty() {
            sink(thread, std::mem::replace(&mut self.codec_before, self.codec), &piece[read.clone()]);
        }
        if read.end == piece.len() {
            self.pieces.pop_front();
        } else {
            self.read = read.end..read.end;
        }
        read.len()
    }
}

/// A section that has been read to its end.
pub(super) struct CutSection {
    /// The tick at which its last call was left.
    pub end: u64,
    /// The bytes of its events.
    pub bytes: u64,
    /// Its silences that are among the longest so far, in ticks.
    pub silences: Vec<Range<u64>>,
}

/// The longest silences so far, in ticks.
#[derive(Default)]
struct LongestSilences {
    /// The longest first.
    all: Vec<Range<u64>>,
    /// The length that a silence must exceed to be among them.
    least: u64,
}

impl LongestSilences {
    #[cold]
    fn add(&mut self, silence: Range<u64>) {
        let length = |silence: &Range<u64>| silence.end - silence.start;
        self.all.insert(self.all.partition_point(|other| length(other) >= length(&silence)), silence);
        self.all.truncate(SILENCES_KEPT);
        self.least = self.all.get(SILENCES_KEPT - 1).map_or(0, length);
    }
}

#[derive(Default)]
pub(super) struct Cutter {
    threads: Vec<ThreadBacklog>,
    pub state: LogState,
    /// The bytes that have been logged and not passed on.
    pub backlog_bytes: usize,
    /// The bytes that have been read in the present section.
    section_bytes: usize,
    /// The tick at which the present section starts, and the latest at which a call in it was left.
    section_start: u64,
    latest: u64,
    silences: LongestSilences,
    /// By how many ticks a thread may be read ahead of the others, if the order of its events does not matter.
    slack: u64,
    mpi_threads: usize,
}

impl Cutter {
    pub fn new() -> Self {
        let mut cutter = Self::default();
        cutter.state.undo.section = 1;
        cutter
    }

    pub fn add_thread(&mut self) {
        self.threads.push(ThreadBacklog::default());
        self.state.add_thread();
    }

    /// Adds whole events of one thread, at most [`MAX_PIECE_BYTES`] of them.
    pub fn append(&mut self, thread: usize, bytes: &[u8]) {
        let pieces = &mut self.threads[thread].pieces;
        match pieces.back_mut() {
            _ if bytes.is_empty() => {}
            Some(last) if last.len() + bytes.len() <= MAX_PIECE_BYTES / 8 => last.extend_from_slice(bytes),
            _ => pieces.push_back(bytes.to_vec()),
        }
        self.backlog_bytes += bytes.len();
    }

    /// Reads on until the present section has `size` bytes, and then ends it. Returns `None` if the backlog runs out
    /// before that, and the section stays open.
    pub fn cut(&mut self, size: usize, sink: &mut BlockSink<'_>) -> Option<CutSection> {
        let next_of = |(thread, backlog): (usize, &ThreadBacklog)| Some(Reverse((backlog.next_tick()?, thread)));
        let mut next: BinaryHeap<_> = self.threads.iter().enumerate().filter_map(next_of).collect();
        loop {
            let &Reverse((tick, thread)) = next.peek()?;
            // Once the section is full, the other threads only catch up with the one that has been read furthest.
            let is_full = self.section_bytes >= size;
            if is_full && tick > self.latest {
                return Some(self.end_section(sink));
            }
            next.pop();
            let is_order_free = !self.threads[thread].has_used_mpi || self.mpi_threads == 1;
            let others = next.peek().map_or(u64::MAX, |Reverse((tick, _))| *tick);
            let until = if is_order_free { others.saturating_add(self.slack) } else { others };
            if is_full {
                self.read_thread(thread, until.min(self.latest), usize::MAX, sink);
            } else {
                self.read_thread(thread, until, size, sink);
            }
            next.extend(next_of((thread, &self.threads[thread])));
        }
    }

    /// Reads a thread's calls that were left up to the tick `until`, and stops early once the section has `size` bytes.
    fn read_thread(&mut self, thread: usize, until: u64, size: usize, sink: &mut BlockSink<'_>) {
        let backlog = &mut self.threads[thread];
        self.state.turn_to(thread);
        let mut uses_mpi = false;
        while let Some(piece) = backlog.pieces.front() {
            let (mut rest, mut codec) = (&piece[backlog.read.end..], backlog.codec);
            let unread = rest.len();
            // No call is begun once fewer bytes than this are left.
            let least_left = unread.saturating_sub(size.saturating_sub(self.section_bytes));
            while !rest.is_empty() {
                let before = (rest, codec.enter, codec.leave);
                let is_read = codec.decode_and(
                    &mut rest,
                    #[inline(always)]
                    |event| {
                        if let Event::Call { leave, .. } = event {
                            if leave > until || before.0.len() <= least_left {
                                return false;
                            }
                            if leave > self.latest {
                                if leave - self.latest > self.silences.least && self.latest > 0 {
                                    self.silences.add(self.latest..leave);
                                }
                                self.latest = leave;
                            }
                        }
                        uses_mpi |= self.state.follow(thread, event);
                        true
                    },
                );
                if !is_read.expect("the recorder has written whole events") {
                    (rest, codec.enter, codec.leave) = before;
                    break;
                }
            }
            self.section_bytes += unread - rest.len();
            (backlog.read.end, backlog.codec) = (piece.len() - rest.len(), codec);
            if !rest.is_empty() {
                break;
            }
            self.backlog_bytes -= backlog.pass_on(thread, sink);
        }
        if uses_mpi && !std::mem::replace(&mut backlog.has_used_mpi, true) {
            self.mpi_threads += 1;
        }
    }

    /// Ends the present section with what has been read. The caller must take its undo record and number the next.
    pub fn end_section(&mut self, sink: &mut BlockSink<'_>) -> CutSection {
        for (thread, backlog) in self.threads.iter_mut().enumerate() {
            self.backlog_bytes -= backlog.pass_on(thread, sink);
        }
        let start = std::mem::replace(&mut self.section_start, self.latest);
        self.slack = if start == 0 { 0 } else { (self.latest - start) / 4 };
        let bytes = std::mem::take(&mut self.section_bytes) as u64;
        CutSection {
            end: self.latest,
            bytes,
            silences: self.silences.all.iter().filter(|silence| silence.start >= start).cloned().collect(),
        }
    }
}
