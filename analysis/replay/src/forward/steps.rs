//! Reads a rank's logs forwards, and merges its threads into one series of steps in the order of time.
//!
//! Ticks become nanoseconds on the job's clock here, and each request gets the outcome that the pre-pass has found.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::error::Error;

use popmeter_eventlog::{Block, BlockStore, Codec, Event, RequestId, SendMode, StoredBytes, ThreadLog};

use crate::model::call::{FailedPolls, LoggedCall};
use crate::model::timebase::Timebase;
use crate::prepass::{BlockOutcomes, RequestOutcome, RequestOutcomes};

/// Replaces the id of a request that no logged call completes, so that nothing is kept for its completion.
pub const NEVER_COMPLETED: RequestId = RequestId::MAX;

/// One step of a rank. `thread` is the index of the thread's log, which need not be its location.
pub enum LogStep {
    Enter {
        thread: u32,
        call: LoggedCall,
    },
    /// Something that the call of the latest `Enter` does, such as starting a send.
    Event(Event),
    Leave {
        thread: u32,
        time: u64,
    },
}

impl LogStep {
    fn time(&self) -> Option<u64> {
        match *self {
            Self::Enter { call, .. } => Some(call.enter),
            Self::Event(_) => None,
            Self::Leave { time, .. } => Some(time),
        }
    }
}

/// Decodes the log of one thread, one call at a time.
struct ThreadReader<'a> {
    /// The blocks after the present one, each with its request outcomes.
    blocks: std::iter::Zip<std::slice::Iter<'a, Block>, std::slice::Iter<'a, Option<StoredBytes>>>,
    /// The present block, and the offset of its next event.
    bytes: Vec<u8>,
    position: usize,
    codec: Codec,
    /// The outcomes for the rest of the present block.
    outcomes: BlockOutcomes,
    /// The index in the present block of its next event.
    event_index: u16,
    /// The call whose events are being read, or that the thread is in.
    call: LoggedCall,
    /// The call after that one, once its `Event::Call` has been read.
    following: Option<LoggedCall>,
}

/// Rewrites the last of `steps`, which starts a request, by how that ended. Removes it if it never moved a message.
fn apply_outcome(steps: &mut VecDeque<LogStep>, outcome: RequestOutcome) {
    let Some(LogStep::Event(event)) = steps.back_mut() else { return };
    match (event, outcome) {
        // A partitioned send logs an event whenever partitions become ready. The pre-pass pairs only the last of those
        // with the completion, so this drops the others.
        (_, RequestOutcome::Cancelled)
        | (Event::Send { mode: SendMode::Partitions, .. }, RequestOutcome::NeverCompleted) => _ = steps.pop_back(),
        (Event::Receive { source, tag, .. }, RequestOutcome::Matched { source: real_source, tag: real_tag }) => {
            *source = Some(real_source);
            *tag = Some(real_tag);
        }
        (
            Event::Send { request, .. }
            | Event::Receive { request, .. }
            | Event::MatchedReceive { request, .. }
            | Event::Collective { request, .. },
            RequestOutcome::NeverCompleted,
        ) => {
            *request = Some(NEVER_COMPLETED);
        }
        _ => {}
    }
}

impl ThreadReader<'_> {
    /// Loads the next block. Returns whether there was one.
    #[cold]
    fn next_block(&mut self, store: &BlockStore) -> Result<bool, Box<dyn Error>> {
        let Some((block, outcomes)) = self.blocks.next() else { return Ok(false) };
        if let Some(outcomes) = outcomes {
            store.read(outcomes, &mut self.bytes)?;
            self.outcomes = postcard::from_bytes(&self.bytes)?;
        }
        store.read(&block.place, &mut self.bytes)?;
        self.position = 0;
        self.codec = block.codec;
        self.event_index = 0;
        Ok(true)
    }

    /// Reads the events of `self.call`, up to and including the start of the next call. Events that describe the call
    /// itself complete `self.call`, and all others go to `steps`.
    fn read_events(
        &mut self,
        store: &BlockStore,
        timebase: &Timebase,
        steps: &mut VecDeque<LogStep>,
    ) -> Result<(), Box<dyn Error>> {
        while self.position < self.bytes.len() || self.next_block(store)? {
            let mut rest = &self.bytes[self.position..];
            let event = self.codec.decode(&mut rest).ok_or("its log is damaged")?;
            self.position = self.bytes.len() - rest.len();
            let index = self.event_index;
            self.event_index = index.wrapping_add(1);
            match event {
                Event::Call { node, enter, leave } => {
                    // All later code relies on a thread's times never going backwards.
                    let enter = timebase.time(enter).max(self.call.leave);
                    let leave = timebase.time(leave).max(enter);
                    self.following = Some(LoggedCall { node, enter, leave, ..LoggedCall::default() });
                    break;
                }
                Event::Polled { node, ticks } => self.call.polls = FailedPolls { node, nanos: timebase.length(ticks) },
                Event::Team(team) => self.call.team = Some(team),
                Event::PollingLoop => self.call.is_polling_loop = true,
                Event::Untimed => self.call.is_untimed = true,
                _ => {
                    steps.push_back(LogStep::Event(event));
                    if let Some((_, outcome)) = self.outcomes.pop_if(|(event, _)| *event == index) {
                        apply_outcome(steps, outcome);
                    }
                }
            }
        }
        Ok(())
    }
}

/// A thread's next `Enter` or `Leave`. The order of the fields makes an `Enter` come before a `Leave` at the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NextStep {
    time: u64,
    is_leave: bool,
    thread: u32,
}

/// Yields the steps of all threads of a rank in the order of time.
pub struct StepReader<'a> {
    timebase: &'a Timebase,
    readers: Vec<ThreadReader<'a>>,
    /// The next step of each thread that has one, the earliest on top.
    next: BinaryHeap<Reverse<NextStep>>,
    /// The steps that have been read and not yet taken. Another rank's earlier horizon can leave some for later chunks.
    ready: VecDeque<LogStep>,
    /// The time of the last `Enter` or `Leave` that has been read.
    last_time: u64,
}

impl<'a> StepReader<'a> {
    pub fn new(
        store: &BlockStore,
        threads: &'a [ThreadLog],
        outcomes: &'a RequestOutcomes,
        timebase: &'a Timebase,
    ) -> Result<Self, Box<dyn Error>> {
        let mut steps =
            Self { timebase, readers: Vec::new(), next: BinaryHeap::new(), ready: VecDeque::new(), last_time: 0 };
        for ((log, outcomes), thread) in threads.iter().zip(outcomes).zip(0..) {
            let mut reader = ThreadReader {
                blocks: log.blocks.iter().zip(outcomes),
                bytes: Vec::new(),
                position: 0,
                codec: Codec::default(),
                outcomes: Vec::new(),
                event_index: 0,
                call: LoggedCall::default(),
                following: None,
            };
            // This finds the first call. Events before it belong to no call, and are dropped.
            reader.read_events(store, timebase, &mut VecDeque::new())?;
            if let Some(call) = reader.following {
                steps.next.push(Reverse(NextStep { time: call.enter, is_leave: false, thread }));
            }
            steps.readers.push(reader);
        }
        Ok(steps)
    }

    /// Reads steps into `ready` for as long as `is_wanted` accepts the next step's time and the number that are ready.
    fn read_while(&mut self, store: &BlockStore, is_wanted: impl Fn(u64, usize) -> bool) -> Result<(), Box<dyn Error>> {
        while let Some(mut next) = self.next.peek_mut().filter(|next| is_wanted(next.0.time, self.ready.len())) {
            let Reverse(NextStep { time, is_leave, thread }) = *next;
            self.last_time = time;
            let reader = &mut self.readers[thread as usize];
            if is_leave {
                self.ready.push_back(LogStep::Leave { thread, time });
                match reader.following {
                    Some(call) => *next = Reverse(NextStep { time: call.enter, is_leave: false, thread }),
                    None => _ = PeekMut::pop(next),
                }
                continue;
            }
            reader.call = reader.following.take().expect("it is due");
            // The `Enter` must precede the call's events, but is complete only after them. A placeholder keeps its
            // place.
            let place = self.ready.len();
            self.ready.push_back(LogStep::Leave { thread, time });
            reader.read_events(store, self.timebase, &mut self.ready)?;
            self.ready[place] = LogStep::Enter { thread, call: reader.call };
            *next = Reverse(NextStep { time: reader.call.leave, is_leave: true, thread });
        }
        Ok(())
    }

    /// The number of blocks that have not been read yet.
    pub fn blocks_left(&self) -> usize {
        self.readers.iter().map(|reader| reader.blocks.len()).sum()
    }

    /// Returns the time up to which this rank has about `count` more steps, or `None` if its log ends before that.
    pub fn horizon(&mut self, store: &BlockStore, count: usize) -> Result<Option<u64>, Box<dyn Error>> {
        self.read_while(store, |_, ready| ready < count)?;
        Ok((!self.next.is_empty()).then_some(self.last_time))
    }

    /// Takes all steps up to and including the time `horizon`, and passes each to `handle`.
    pub fn take_until(
        &mut self,
        store: &BlockStore,
        horizon: u64,
        mut handle: impl FnMut(&LogStep),
    ) -> Result<(), Box<dyn Error>> {
        self.read_while(store, |time, _| time <= horizon)?;
        let mut taken = 0;
        for step in self.ready.iter().take_while(|step| step.time().is_none_or(|time| time <= horizon)) {
            handle(step);
            taken += 1;
        }
        self.ready.drain(..taken);
        Ok(())
    }
}
