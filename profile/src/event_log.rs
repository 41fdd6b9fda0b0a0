//! The pages of the event log. Each thread fills a page of its own through a [`LogWriter`], and takes a lock only to
//! hand a full page to the [`SharedLog`], which keeps as much of the log as its budget allows.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_counters::Clock;
use popmeter_eventlog::{BoundedLog, Budget, ClockReading, Codec, Event, MAX_EVENT_BYTES, RecordedLog, RequestId};
use popmeter_primitives::{OutOfMemory, address_space};

use crate::location::LocationId;

/// The size of a page. The replay numbers a block's events with 16 bits, and an event has at least one byte.
const PAGE_BYTES: usize = 60 << 10;
/// A thread that is computing turns its page when less than this is left. The rest is for events logged inside a call,
/// where the time of turning the page would count as the call's.
const MARGIN_BYTES: usize = 512;
/// The length from which something counts as long. Shorter OpenMP calls and tasks are not logged one by one.
pub(crate) const LONG_NANOS: u64 = 8000;
/// The page that one thread is filling. It has room for one more event beyond [`PAGE_BYTES`].
#[repr(align(128))]
struct LogPage {
    bytes: &'static [Cell<u8>],
    /// The bytes before this offset are whole events. They are overwritten only after the page has been turned, which
    /// happens under the lock of the [`SharedLog`].
    length: AtomicUsize,
}

// SAFETY: only the page's own thread writes to it, and only past `length`. Other threads read only up to `length`,
// under the lock of the `SharedLog`.
unsafe impl Sync for LogPage {}

impl LogPage {
    /// With `is_prefaulted`, the system provides all of the page's memory now, and otherwise as it is filled.
    fn new(is_prefaulted: bool) -> Option<&'static Self> {
        let size = (PAGE_BYTES + MAX_EVENT_BYTES).next_multiple_of(address_space::page_size());
        // SAFETY: the mapping is new, has this many bytes, and is never unmapped.
        let bytes = unsafe { std::slice::from_raw_parts_mut(address_space::map(size).ok()?.as_ptr(), size) };
        if is_prefaulted {
            bytes.fill(0);
        }
        let bytes = Cell::from_mut(bytes).as_slice_of_cells();
        popmeter_primitives::try_leak(Self { bytes, length: AtomicUsize::new(0) }).ok().map(|page| &*page)
    }

    /// The events so far. To be called only under the lock of the [`SharedLog`].
    fn written(&self) -> &[u8] {
        // SAFETY: the bytes before `length` are initialised, and do not change while the caller holds the lock.
        unsafe { std::slice::from_raw_parts(self.bytes.as_ptr().cast(), self.length.load(Ordering::Acquire)) }
    }
}

/// The event log of the whole process. The recorder keeps it behind a lock.
pub(crate) struct SharedLog {
    log: BoundedLog,
    /// For each thread: the page that it is filling, and how many bytes of that the log has taken already.
    pages: Vec<(&'static LogPage, usize)>,
    clock: Clock,
    /// What to add to this host's monotonic clock to get that of rank 0's host, as it was at the start.
    clock_offset: i64,
}

impl SharedLog {
    pub fn new(budget: Budget, clock: Clock) -> Self {
        Self { log: BoundedLog::new(budget), pages: Vec::new(), clock, clock_offset: 0 }
    }

    /// Marks the start of the run. The ranks choose the windows that they keep by their clocks plus this offset.
    pub fn start(&mut self, clock_offset: i64) {
        self.clock_offset = clock_offset;
        self.note_clocks();
    }

    fn note_clocks(&mut self) {
        let now = self.clock.stamp();
        self.log
            .note_clocks(ClockReading { ticks: now.ticks, nanos: now.nanos.saturating_add_signed(self.clock_offset) });
    }

    /// Returns the first page of a new thread, and the thread's index.
    fn add_thread(&mut self, location: LocationId) -> Result<(&'static LogPage, usize), OutOfMemory> {
        // The first thread usually makes the MPI calls, which page faults would lengthen. Most others log little.
        let page = LogPage::new(self.pages.is_empty()).ok_or(OutOfMemory)?;
        self.pages.push((page, 0));
        Ok((page, self.log.add_thread(location, PAGE_BYTES as u64)))
    }

    /// Copies to the log what is new in a thread's page. The thread may still be running.
    fn take_events(&mut self, thread: usize) {
        let (page, taken) = &mut self.pages[thread];
        let written = page.written();
        self.log.append(thread, &written[std::mem::replace(taken, written.len())..]);
    }

    fn take_all_events(&mut self) {
        (0..self.pages.len()).for_each(|thread| self.take_events(thread));
    }

    /// Copies a thread's page to the log, and empties it.
    fn store_page(&mut self, thread: usize) {
        self.take_events(thread);
        self.pages[thread].0.length.store(0, Ordering::Relaxed);
        self.pages[thread].1 = 0;
        if self.log.has_work() {
            self.take_all_events();
        }
        self.note_clocks();
        // The log works off more than a page each time, so that it catches up with what it had left unread.
        self.log.work(3 * PAGE_BYTES);
    }

    /// Ends the log, with what each open page holds now.
    pub fn close(mut self) -> RecordedLog {
        self.take_all_events();
        self.note_clocks();
        self.log.close()
    }
}

/// One thread's end of the event log.
pub(crate) struct LogWriter {
    /// The number of bytes in the page. While the thread has no page, or does not log, it is `usize::MAX`. So one
    /// comparison tells the hot path whether it may append.
    length: usize,
    page: &'static LogPage,
    /// The start of the page's bytes, kept here to save a load.
    bytes: *mut u8,
    codec: Codec,
    /// Whether the thread logs. It stops for good when the recorder does.
    pub is_on: bool,
    /// This thread's index in the [`SharedLog`].
    index: usize,
    /// The id that the thread has last given to a request.
    pub last_request: RequestId,
}

impl LogWriter {
    pub fn new(is_on: bool, location: LocationId) -> Self {
        static NO_PAGE: LogPage = LogPage { bytes: &[], length: AtomicUsize::new(0) };
        Self {
            length: usize::MAX,
            page: &NO_PAGE,
            bytes: std::ptr::null_mut(),
            codec: Codec::default(),
            is_on,
            index: 0,
            // Each location counts from a start of its own, so that threads need not share a counter.
            last_request: u64::from(location % (1 << 18)) << 40,
        }
    }

    pub fn has_page(&self) -> bool {
        !self.bytes.is_null()
    }

    /// Whether the page has room for one more event.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.length < PAGE_BYTES
    }

    /// Whether the page has room beyond the margin that is kept for events inside a call.
    #[inline(always)]
    pub fn has_ample_room(&self) -> bool {
        self.length < PAGE_BYTES - MARGIN_BYTES
    }

    /// Whether the page would still have ample room after `events` more events.
    #[inline(always)]
    pub fn has_ample_room_for(&self, events: usize) -> bool {
        self.length < PAGE_BYTES - MARGIN_BYTES - events * MAX_EVENT_BYTES
    }

    /// Gets the first page, or hands the full one to `shared`. [`Self::restart`] must follow, also after a failure.
    pub fn turn_page(&mut self, shared: &mut SharedLog, location: LocationId) -> Result<(), OutOfMemory> {
        if self.has_page() {
            shared.store_page(self.index);
        } else {
            (self.page, self.index) = shared.add_thread(location)?;
            self.bytes = self.page.bytes.as_ptr().cast::<u8>().cast_mut();
        }
        Ok(())
    }

    /// Goes on at the start of the page if turning it has succeeded, and otherwise stops logging for good.
    pub fn restart(&mut self, is_turned: bool) {
        self.is_on = is_turned;
        self.length = if is_turned { 0 } else { usize::MAX };
    }

    /// Appends any event. It is dropped if the page has no room.
    pub fn append_any(&mut self, event: Event) {
        self.append(|codec, room| Some(codec.encode(event, room)));
    }

    /// Lets `encode` write one event, and publishes it. `None` if the page is full, or if `encode` declines.
    #[inline(always)]
    fn append(&mut self, encode: impl FnOnce(&mut Codec, &mut [u8; MAX_EVENT_BYTES]) -> Option<usize>) -> Option<()> {
        let length = Some(self.length).filter(|&length| length < PAGE_BYTES)?;
        // SAFETY: the page has `MAX_EVENT_BYTES` of room after any length below `PAGE_BYTES`, and no other thread reads
        // past the published length.
        let grown = length + encode(&mut self.codec, unsafe { &mut *self.bytes.add(length).cast() })?;
        self.length = grown;
        self.page.length.store(grown, Ordering::Release);
        Some(())
    }

    /// The fast path: appends the event if it has a short form and the page is far from full. Otherwise it returns
    /// `None`.
    #[inline(always)]
    pub fn try_append(&mut self, event: Event) -> Option<()> {
        if self.has_ample_room() {
            self.append(
                #[inline(always)]
                |codec, room| codec.encode_short(event, room),
            )
        } else {
            None
        }
    }

    /// Like [`Self::try_append`], for an [`Event::Call`] in either form.
    #[inline(always)]
    pub fn try_append_call(&mut self, node: u32, enter: u64, leave: u64) -> Option<()> {
        if self.has_ample_room() {
            self.append(
                #[inline(always)]
                |codec, room| Some(codec.encode_call(node, enter, leave, room)),
            )
        } else {
            None
        }
    }

    /// The tick at which the last logged call was left.
    #[inline(always)]
    pub fn latest_exit(&self) -> u64 {
        self.codec.leave
    }
}
