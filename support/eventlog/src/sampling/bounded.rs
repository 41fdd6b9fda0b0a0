//! The log of a running process: takes the threads' events, and drops sections whenever it outgrows its budget.

use std::collections::VecDeque;
use std::ops::Range;

use super::cutter::{BlockSink, CutSection, Cutter, SILENCES_KEPT};
use super::points::{SamplePoints, active_length};
use super::recorded::RecordedLog;
use super::sections::{ClockReading, Section, Sections, interpolate};
use crate::log::{Block, Log, ThreadLog};
use crate::store::{BlockStore, Budget, StoreFull, StoredBytes};

/// A cell may take the budget divided by this, which leaves room for 100 to 200 windows.
const CELLS_IN_BUDGET: u64 = 256;
/// The bounds of that size. A budget beyond the upper one gives more windows, and not longer ones.
const CELL_BYTES: [u64; 2] = [8 << 10, 128 << 10];
/// Events are left unread until there are this many bytes of them, so that a short run does not pay for that work.
const MAX_UNREAD: u64 = 16 << 20;
/// The level is not raised if that would leave fewer sample points. A tiny budget is exceeded instead.
const FEWEST_POINTS: u64 = 8;

/// The log of one process while it runs.
pub struct BoundedLog {
    log: Log,
    cutter: Cutter,
    sections: Sections,
    /// The budget for the log's disk space is only a part of the user's, which the store gets back at the end.
    whole_disk: u64,
    /// The bytes of memory that the threads' own pages take.
    page_bytes: u64,
    /// The first reading of the clocks, and those from the start of the present section on.
    first_reading: Option<ClockReading>,
    readings: VecDeque<ClockReading>,
    is_reading: bool,
    points: SamplePoints,
    /// The longest silences in system time, the longest first.
    silences: Vec<Range<u64>>,
    /// Sections are dropped again only when the log has grown beyond this, even if it is over its budget.
    next_thinning: u64,
    /// Why the disk could not be used as far as the budget allows, if it could not.
    disk_failure: Option<StoreFull>,
}

impl BoundedLog {
    /// The log takes up to a quarter of the budget's disk space, and leaves the rest for the replay's working data.
    pub fn new(budget: Budget) -> Self {
        let whole_disk = budget.disk;
        Self {
            log: Log { store: BlockStore::new(Budget { disk: whole_disk / 4, ..budget }), threads: Vec::new() },
            cutter: Cutter::new(),
            sections: Sections::default(),
            whole_disk,
            page_bytes: 0,
            first_reading: None,
            readings: VecDeque::new(),
            is_reading: false,
            points: SamplePoints { level: 0 },
            silences: Vec::new(),
            next_thinning: 0,
            disk_failure: None,
        }
    }

    /// Adds a thread whose own page takes `page_bytes` of the budget, and returns its index.
    pub fn add_thread(&mut self, location_id: u32, page_bytes: u64) -> usize {
        self.cutter.add_thread();
        self.log.threads.push(ThreadLog { location_id, blocks: Vec::new() });
        self.page_bytes += page_bytes;
        self.log.store.usage.in_memory += page_bytes;
        self.log.threads.len() - 1
    }

    /// Notes what the clocks read now. The first reading must be from the start of the log.
    pub fn note_clocks(&mut self, reading: ClockReading) {
        self.first_reading.get_or_insert(reading);
        self.readings.push_back(reading);
    }

    /// Adds whole events of one thread, which must be less than 64 KiB.
    pub fn append(&mut self, thread: usize, bytes: &[u8]) {
        self.cutter.append(thread, bytes);
        self.log.store.usage.in_memory += bytes.len() as u64;
        self.is_reading |= self.cutter.backlog_bytes as u64 > MAX_UNREAD.min(self.log.store.budget.memory / 2);
    }

    /// Whether [`Self::work`] has anything to do.
    pub fn has_work(&self) -> bool {
        self.is_reading
    }

    /// Cuts about `bytes` of the events into sections, and keeps the log within its budget. If there is such work, all
    /// threads' events up to now must have been appended, and the clocks must have been noted.
    pub fn work(&mut self, bytes: usize) {
        let goal = self.cutter.backlog_bytes.saturating_sub(bytes);
        while self.is_reading && self.cutter.backlog_bytes > goal {
            let size = self.section_size();
            let Some(section) = self.with_sink(|cutter, sink| cutter.cut(size, sink)) else { break };
            self.add_section(section);
            if self.used() > self.capacity().max(self.next_thinning) {
                self.thin();
            }
        }
    }

    /// Ends the log. All events must have been appended, and the clocks must have been noted.
    pub fn close(mut self) -> RecordedLog {
        self.section_size();
        self.is_reading = true;
        self.work(usize::MAX);
        let last = self.with_sink(|cutter, sink| cutter.end_section(sink));
        let end = self.readings.back().map_or(0, |now| now.ticks).max(last.end);
        // The time after the last call is a silence like any other.
        self.note_silence(last.end..end);
        self.add_section(CutSection { end, ..last });
        let Self { mut log, sections, points, silences, .. } = self;
        log.store.usage.in_memory -= self.page_bytes;
        if self.disk_failure.is_none() {
            log.store.budget.disk = self.whole_disk;
        }
        RecordedLog {
            time: sections.time(self.first_reading.unwrap_or_default()),
            log,
            sections,
            points,
            silences,
            shortage: self.disk_failure.unwrap_or(StoreFull::Budget),
            final_state: self.cutter.state,
        }
    }

    fn used(&self) -> u64 {
        self.log.store.usage.in_memory + self.log.store.usage.on_disk
    }

    /// The bytes that the log may take. However many threads there are, half of the budget is left for sections.
    fn capacity(&self) -> u64 {
        let Budget { memory, disk, .. } = self.log.store.budget;
        let budget = memory.saturating_add(disk);
        budget.max(self.page_bytes + budget / 2)
    }

    /// Decides the sizes of cells and sections, and returns the second.
    fn section_size(&mut self) -> usize {
        let capacity = self.capacity();
        let cell = (capacity / CELLS_IN_BUDGET).clamp(CELL_BYTES[0], CELL_BYTES[1]);
        // Each thread has a block in each section, and blocks should not be tiny.
        let for_threads = 256 * self.log.threads.len() as u64;
        let section = (cell / 8).max(for_threads);
        // A cell that has been kept must stay one, so its size can change only while the log is whole.
        if self.sections.is_whole() {
            self.sections.cell_bytes = cell.max(8 * section);
        }
        section as usize
    }

    /// Runs `read` with a sink that puts blocks into the store.
    fn with_sink<T>(&mut self, read: impl FnOnce(&mut Cutter, &mut BlockSink<'_>) -> T) -> T {
        let Self { log: Log { store, threads }, cutter, disk_failure, .. } = self;
        let section = cutter.state.undo.section;
        read(cutter, &mut |thread, codec, bytes| {
            // The bytes leave the backlog, and the block's entry in the list is new.
            store.usage.in_memory = store.usage.in_memory + size_of::<Block>() as u64 - bytes.len() as u64;
            threads[thread].blocks.push(Block { place: put(store, bytes, disk_failure), codec, section });
        })
    }

    fn system_time(&self, ticks: u64) -> u64 {
        let after = self.readings.partition_point(|reading| reading.ticks < ticks).max(1);
        let after = after.min(self.readings.len().saturating_sub(1));
        let point = |index: usize| self.readings.get(index).map_or([0; 2], |reading| [reading.ticks, reading.nanos]);
        interpolate(ticks, point(after.saturating_sub(1)), point(after))
    }

    fn note_silence(&mut self, ticks: Range<u64>) {
        let silence = self.system_time(ticks.start)..self.system_time(ticks.end);
        let length = |silence: &Range<u64>| silence.end.saturating_sub(silence.start);
        self.silences.insert(self.silences.partition_point(|other| length(other) >= length(&silence)), silence);
        // A log of less than a megabyte has no room for all their windows.
        self.silences.truncate(SILENCES_KEPT.min((self.capacity() >> 16) as usize));
    }

    fn add_section(&mut self, CutSection { end, bytes, silences }: CutSection) {
        silences.into_iter().for_each(|silence| self.note_silence(silence));
        let start = self.sections.kept.last().map_or(self.first_reading.unwrap_or_default(), |last| last.end);
        let end = ClockReading { ticks: end, nanos: self.system_time(end).max(start.nanos) };
        while self.readings.len() > 2 && self.readings[1].ticks <= end.ticks {
            self.readings.pop_front();
        }
        let undo = &mut self.cutter.state.undo;
        let undo_record = put(&mut self.log.store, &undo.bytes, &mut self.disk_failure);
        self.log.store.usage.in_memory += size_of::<Section>() as u64;
        let before = self.sections.total_bytes();
        self.sections.kept.push(Section {
            number: undo.section,
            start,
            end,
            bytes: before..before + bytes,
            undo_record,
        });
        undo.section += 1;
        undo.bytes.clear();
    }

    /// Drops the sections that are in no window, and raises the level until a tenth of the budget is free.
    fn thin(&mut self) {
        let time = self.sections.time(self.first_reading.unwrap_or_default());
        let length = active_length(time.end.saturating_sub(time.start), &self.silences);
        let capacity = self.capacity();
        // More points than this could fit only if most of the run had hardly any calls.
        let finest = SamplePoints::at_most(8 * capacity / self.sections.cell_bytes, length);
        self.points.level = self.points.level.max(finest.level);
        loop {
            self.keep_windows(time.clone());
            if self.used() <= capacity / 10 * 9 || length >> self.points.level < 2 * FEWEST_POINTS {
                break;
            }
            self.points.level += 1;
        }
        self.next_thinning = self.used() + self.used() / 16;
    }

    fn keep_windows(&mut self, time: Range<u64>) {
        let Self { log: Log { store, threads }, sections, points, silences, .. } = self;
        let mut is_kept = vec![false; sections.kept.len()];
        let cells = points.within(time).map(|(point, _)| sections.cell(point, points.level));
        for cell in cells.chain(silences.iter().cloned()) {
            is_kept[sections.with_margins(&cell)].fill(true);
        }
        // The latest sections may yet turn out to be in the cell of the next point, or in its margin.
        let end = sections.total_bytes();
        let oldest_needed =
            sections.kept.partition_point(|section| end - section.bytes.end > sections.cell_bytes / 2 * 3);
        is_kept[oldest_needed.saturating_sub(2)..].fill(true);

        let mut is_kept = is_kept.into_iter();
        for dropped in sections.kept.extract_if(.., |_| is_kept.next() == Some(false)) {
            store.release(&dropped.undo_record);
            store.usage.in_memory -= size_of::<Section>() as u64;
        }
        let is_dropped = |number| sections.kept.binary_search_by_key(&number, |section| section.number).is_err();
        for thread in threads {
            for dropped in thread.blocks.extract_if(.., |block| is_dropped(block.section)) {
                store.release(&dropped.place);
                store.usage.in_memory -= size_of::<Block>() as u64;
            }
        }
    }
}

/// Stores `bytes` whatever happens. If the disk fails, its budget shrinks to what it holds, so the log is soon thinned.
fn put(store: &mut BlockStore, bytes: &[u8], disk_failure: &mut Option<StoreFull>) -> StoredBytes {
    store.put(bytes).unwrap_or_else(|full| {
        if full != StoreFull::Budget {
            *disk_failure = Some(full);
            store.budget.disk = store.usage.on_disk;
        }
        store.put_beyond_budget(bytes)
    })
}
