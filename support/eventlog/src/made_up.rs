//! Writes a log from made-up events as the recorder would, for the tests and benchmarks of the analysis.

use crate::codec::{Codec, MAX_EVENT_BYTES};
use crate::event::Event;
use crate::sampling::{BoundedLog, ClockReading, RecordedLog};
use crate::store::Budget;

const PAGE_BYTES: usize = 8 << 10;

/// The log of a process whose thread number `n` has the location `n`.
pub struct MadeUpLog<C> {
    log: BoundedLog,
    /// Each thread's encoder, and the events that the log has not got yet.
    pages: Vec<(Codec, Vec<u8>)>,
    /// Gives the system time at a tick.
    system_clock: C,
    latest: u64,
}

impl<C: Fn(u64) -> u64> MadeUpLog<C> {
    /// The run starts at the tick `start`.
    pub fn new(budget: Budget, start: u64, system_clock: C) -> Self {
        let mut log = BoundedLog::new(budget);
        log.note_clocks(ClockReading { ticks: start, nanos: system_clock(start) });
        Self { log, pages: Vec::new(), system_clock, latest: start }
    }

    /// Logs events of one thread. The threads must take turns about in the order of time.
    pub fn add(&mut self, thread: usize, events: impl IntoIterator<Item = Event>) {
        while self.pages.len() <= thread {
            self.log.add_thread(self.pages.len() as u32, 0);
            self.pages.push(Default::default());
        }
        let mut room = [0; MAX_EVENT_BYTES];
        for event in events {
            let (codec, page) = &mut self.pages[thread];
            let length = codec.encode(event, &mut room);
            page.extend_from_slice(&room[..length]);
            self.latest = self.latest.max(codec.leave);
            if page.len() >= PAGE_BYTES {
                self.turn_pages();
                self.log.work(3 * PAGE_BYTES * self.pages.len());
            }
        }
    }

    fn turn_pages(&mut self) {
        for (thread, (_, page)) in self.pages.iter_mut().enumerate() {
            self.log.append(thread, page);
            page.clear();
        }
        self.log.note_clocks(ClockReading { ticks: self.latest, nanos: (self.system_clock)(self.latest) });
    }

    /// Ends the log at the tick `end`.
    pub fn close(mut self, end: u64) -> RecordedLog {
        self.latest = self.latest.max(end);
        self.turn_pages();
        self.log.close()
    }
}
