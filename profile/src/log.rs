//! Writing the event log. Each thread fills a page of its own, and takes a lock only to hand over a full one.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_counters::without_cancellation;
use popmeter_eventlog::{Block, Budget, Codec, Event, Full, Log, MAX_EVENT_BYTES, Place, RequestId, Store, ThreadLog};
use popmeter_primitives::keeping_errno;
use popmeter_recording::NodeId;

use crate::Thread;
use crate::account::Slot;
use crate::ledger::Stay;

/// The replay numbers a block's events with 16 bits, and an event has at least one byte.
const PAGE: usize = 60 << 10;
/// A thread that is computing turns its page this early, so that it need not while others count its time.
const MARGIN: usize = 512;
/// In ticks. OpenMP calls and tasks that are shorter are not logged one by one.
pub(crate) const LONG: u64 = 1 << 14;

#[repr(align(128))]
struct Page {
    bytes: &'static [UnsafeCell<u8>],
    /// The bytes up to here are whole events. They change only under the lock of the [`Logs`].
    length: AtomicUsize,
}

// SAFETY: only its thread writes, and only past `length`. Others read up to there, under the lock.
unsafe impl Sync for Page {}

impl Page {
    fn new() -> Option<&'static Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(PAGE + MAX_EVENT_BYTES).ok()?;
        bytes.resize_with(PAGE + MAX_EVENT_BYTES, UnsafeCell::default);
        popmeter_primitives::try_leak(Self { bytes: bytes.leak(), length: AtomicUsize::new(0) }).ok().map(|page| &*page)
    }

    /// Only under the lock.
    fn written(&self) -> &[u8] {
        // SAFETY: see `Page`.
        unsafe { std::slice::from_raw_parts(self.bytes.as_ptr().cast(), self.length.load(Ordering::Acquire)) }
    }
}

/// What all threads have handed over.
pub(crate) struct Logs {
    log: Log,
    /// By thread: the page that it is filling, and the state at the start of that.
    pages: Vec<(&'static Page, Codec)>,
}

impl Logs {
    pub fn new(budget: Budget) -> Self {
        Self { log: Log { store: Store::new(budget), threads: Vec::new(), stopped: None }, pages: Vec::new() }
    }

    fn add_thread(&mut self, slot: Slot) -> Result<(&'static Page, usize), Full> {
        let Log { store, threads, .. } = &mut self.log;
        let has_room = threads.try_reserve(1).and(self.pages.try_reserve(1)).is_ok();
        let page = has_room.then(Page::new).flatten().ok_or(Full::Failed(std::io::ErrorKind::OutOfMemory))?;
        store.in_memory += PAGE as u64;
        threads.push(ThreadLog { slot, blocks: Vec::new() });
        self.pages.push((page, Codec::default()));
        Ok((page, threads.len() - 1))
    }

    fn turn(&mut self, thread: usize, next: Codec) -> Result<(), Full> {
        let Log { store, threads, .. } = &mut self.log;
        let ((page, codec), blocks) = (&mut self.pages[thread], &mut threads[thread].blocks);
        blocks.try_reserve(1).map_err(|_| Full::Failed(std::io::ErrorKind::OutOfMemory))?;
        blocks.push(Block { place: store.put(page.written())?, codec: std::mem::replace(codec, next) });
        page.length.store(0, Ordering::Relaxed);
        Ok(())
    }

    /// Takes the open pages as they are. Their threads may be alive.
    pub fn close(self) -> Log {
        let Self { mut log, pages } = self;
        for (thread, (page, codec)) in log.threads.iter_mut().zip(pages) {
            let place = Place::Memory(page.written().to_vec());
            log.store.in_memory = log.store.in_memory - PAGE as u64 + place.size();
            thread.blocks.push(Block { place, codec });
        }
        log
    }
}

pub(crate) struct Writer {
    /// Too high for any page while there is none.
    length: usize,
    page: &'static Page,
    /// Those of the page, one load nearer.
    bytes: *mut u8,
    codec: Codec,
    is_on: bool,
    /// Its number among the [`Logs`].
    number: usize,
    /// The last of the empty polls since the last logged call, and the ticks of all.
    pub polls: (NodeId, u64),
    last_request: RequestId,
    /// The ticks of tasks that are not logged yet.
    pub in_tasks: u64,
}

impl Writer {
    pub fn new(is_on: bool, slot: Slot) -> Self {
        static NO_PAGE: Page = Page { bytes: &[], length: AtomicUsize::new(0) };
        let (page, bytes, (codec, number, polls, in_tasks)) = (&NO_PAGE, std::ptr::null_mut(), Default::default());
        Self {
            length: usize::MAX,
            page,
            bytes,
            codec,
            is_on,
            number,
            polls,
            last_request: u64::from(slot % (1 << 18)) << 40,
            in_tasks,
        }
    }

    #[inline(always)]
    fn append(&mut self, encode: impl FnOnce(&mut Codec, &mut [u8; MAX_EVENT_BYTES]) -> Option<usize>) -> Option<()> {
        let length = Some(self.length).filter(|&length| length < PAGE)?;
        // SAFETY: the room lies in the page, and no other thread reads it yet.
        let grown = length + encode(&mut self.codec, unsafe { &mut *self.bytes.add(length).cast() })?;
        self.length = grown;
        self.page.length.store(grown, Ordering::Release);
        Some(())
    }

    /// If the event has a short form, and the page is far from full.
    #[inline(always)]
    fn try_append(&mut self, event: Event) -> Option<()> {
        if self.length < PAGE - MARGIN {
            self.append(
                #[inline(always)]
                |codec, room| codec.encode_short(event, room),
            )
        } else {
            None
        }
    }

    /// The end of the last logged call.
    #[inline(always)]
    pub fn latest(&self) -> u64 {
        self.codec.leave
    }
}

impl Thread {
    #[inline(always)]
    pub fn is_logging(&self) -> bool {
        self.log.is_on
    }

    /// Gets the first page, which the first event would otherwise wait for.
    pub(crate) fn prepare_log(&mut self) {
        if self.log.is_on && self.log.bytes.is_null() {
            self.make_room(None);
        }
    }

    /// The first of two numbers that no other request has.
    #[inline(always)]
    pub fn new_request(&mut self) -> RequestId {
        self.log.last_request += 2;
        self.log.last_request
    }

    /// Adds to what the last logged call did. It keeps `errno`.
    #[inline(always)]
    pub fn log(&mut self, event: Event) {
        if self.log.try_append(event).is_none() && self.log.is_on {
            // A copy, so that only this branch lays the event out in memory.
            self.log_any(&mut { event });
        }
    }

    /// Like `log`, without a copy of the code.
    #[inline(always)]
    pub fn log_rare(&mut self, mut event: Event) {
        self.log_any(&mut event);
    }

    #[cold]
    #[inline(never)]
    fn log_any(&mut self, &mut event: &mut Event) {
        let entered = if let Event::Call { enter, .. } = event { Some(enter) } else { None };
        if self.log.length < PAGE - MARGIN || (self.log.is_on && self.make_room(entered)) {
            self.log.append(|codec, room| Some(codec.encode(event, room)));
        }
    }

    /// Logs the call that the thread has just left.
    #[inline(always)]
    pub(crate) fn log_call(&mut self, stay: Option<Stay>) {
        match stay {
            Some(Stay { node, enter, leave }) => self.log_span(node, enter, leave),
            None => self.log_untimed(),
        }
    }

    #[cold]
    fn log_untimed(&mut self) {
        let node = if self.ledger.is_paused() { self.base.node } else { self.ledger.last.node };
        self.log_span(node, self.ledger.since, self.ledger.since);
        self.log(Event::Untimed);
    }

    /// The call that the thread has just left was a poll that found nothing. Only its time is kept.
    #[inline(always)]
    pub(crate) fn log_empty_poll(&mut self, stay: Option<Stay>) {
        if let Some(Stay { node, enter, leave }) = stay {
            self.log.polls = (node, self.log.polls.1.wrapping_add(leave - enter));
        }
    }

    #[inline(always)]
    pub(crate) fn log_span(&mut self, node: NodeId, enter: u64, leave: u64) {
        if self.log.polls.1 > 0 || self.log.try_append(Event::Call { node, enter, leave }).is_none() {
            self.log_any_span(node, enter, leave);
        }
    }

    #[cold]
    #[inline(never)]
    fn log_any_span(&mut self, node: NodeId, enter: u64, leave: u64) {
        self.log(Event::Call { node, enter, leave });
        if self.log.polls.1 > 0 {
            let (node, ticks) = std::mem::take(&mut self.log.polls);
            self.log(Event::Polled { node, ticks });
        }
    }

    /// Logs the part of an OpenMP call or of a task that has come after the last logged call.
    #[cold]
    pub(crate) fn log_long(&mut self, node: NodeId, enter: u64, leave: u64) {
        self.log_span(node, enter.max(self.log.latest()).min(leave), leave);
    }

    /// Returns whether there is room now. If not, the log ends with the entry into the call that is to be logged.
    #[cold]
    #[inline(never)]
    fn make_room(&mut self, entered: Option<u64>) -> bool {
        if self.ledger.inside && self.log.length < PAGE {
            return true;
        }
        let began = self.clock.now();
        self.log.is_on =
            keeping_errno(|| without_cancellation(|| self.turn_page(entered.unwrap_or(self.log.codec.enter))))
                .is_some();
        self.log.length = if self.log.is_on { 0 } else { usize::MAX };
        self.ledger.set_aside(self.clock.now().saturating_sub(began));
        self.log.is_on
    }

    fn turn_page(&mut self, missing_from: u64) -> Option<()> {
        // A forked child must not touch its parent's file.
        crate::Recorder::running()?;
        let mut logs = self.recorder.logs.lock();
        let logs = logs.as_mut()?;
        let turned = match (logs.log.stopped, self.log.bytes.is_null()) {
            (Some((_, full)), _) => Err(full),
            (None, false) => logs.turn(self.log.number, self.log.codec),
            (None, true) => logs.add_thread(self.slot).map(|(page, number)| {
                (self.log.page, self.log.bytes, self.log.number) =
                    (page, UnsafeCell::raw_get(page.bytes.as_ptr()), number)
            }),
        };
        let earliest = logs.log.stopped.map_or(missing_from, |(ticks, _)| ticks.min(missing_from));
        turned.map_err(|full| logs.log.stopped = Some((earliest, full))).ok()
    }
}
