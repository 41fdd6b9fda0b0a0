//! Reads a rank's logs forwards, as one series of steps in the order of time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::error::Error;

use popmeter_eventlog::{Block, Codec, Event, Place, RequestId, SendMode, Store, Team, ThreadLog};

use crate::Timebase;
use crate::survey::{BlockFates, Fate, Fates};

/// Stands for a request that is not seen to complete.
pub const UNSEEN: RequestId = RequestId::MAX;

/// Times are the job's nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Call {
    pub node: u32,
    pub enter: u64,
    pub leave: u64,
    /// The node and the length of the empty polls since the call before.
    pub polled: (u32, u64),
    pub team: Option<Team>,
    pub is_untimed: bool,
}

pub enum Step {
    Enter {
        thread: u32,
        call: Call,
    },
    /// What the call that was just entered does. Requests have their fate applied.
    Does(Event),
    Leave {
        thread: u32,
        time: u64,
    },
}

impl Step {
    fn time(&self) -> Option<u64> {
        match *self {
            Self::Enter { call, .. } => Some(call.enter),
            Self::Does(_) => None,
            Self::Leave { time, .. } => Some(time),
        }
    }
}

struct Reader<'a> {
    blocks: std::iter::Zip<std::slice::Iter<'a, Block>, std::slice::Iter<'a, Option<Place>>>,
    bytes: Vec<u8>,
    position: usize,
    codec: Codec,
    fates: BlockFates,
    number: u16,
    /// The call whose events are next, or that the thread is in.
    call: Call,
    /// The call after that, once its first event has been read.
    following: Option<Call>,
}

fn with_fate(mut event: Event, fate: Fate) -> Option<Event> {
    match (&mut event, fate) {
        (_, Fate::Cancelled) | (Event::Send { mode: SendMode::Partitions, .. }, Fate::Unseen) => return None,
        (Event::Receive { source, tag, .. }, Fate::Arrived { source: real, tag: real_tag }) => {
            (*source, *tag) = (Some(real), Some(real_tag));
        }
        (
            Event::Send { request, .. }
            | Event::Receive { request, .. }
            | Event::Claim { request, .. }
            | Event::Collective { request, .. },
            Fate::Unseen,
        ) => {
            *request = Some(UNSEEN);
        }
        _ => {}
    }
    Some(event)
}

impl Reader<'_> {
    #[cold]
    fn next_block(&mut self, store: &Store) -> Result<bool, Box<dyn Error>> {
        let Some((block, fates)) = self.blocks.next() else { return Ok(false) };
        if let Some(fates) = fates {
            store.read(fates, &mut self.bytes)?;
            self.fates = postcard::from_bytes(&self.bytes)?;
        }
        store.read(&block.place, &mut self.bytes)?;
        (self.position, self.codec, self.number) = (0, block.codec, 0);
        Ok(true)
    }

    /// Reads up to the next call. What is not part of `self.call` goes to `steps`.
    fn read_events(
        &mut self,
        store: &Store,
        timebase: Timebase,
        steps: &mut VecDeque<Step>,
    ) -> Result<(), Box<dyn Error>> {
        while self.position < self.bytes.len() || self.next_block(store)? {
            let mut rest = &self.bytes[self.position..];
            let event = self.codec.decode(&mut rest).ok_or("its log is damaged")?;
            self.position = self.bytes.len() - rest.len();
            let number = self.number;
            self.number = number.wrapping_add(1);
            match event {
                Event::Call { node, enter, leave } => {
                    let enter = timebase.time(enter).max(self.call.leave);
                    self.following =
                        Some(Call { node, enter, leave: timebase.time(leave).max(enter), ..Call::default() });
                    break;
                }
                Event::Polled { node, ticks } => self.call.polled = (node, timebase.length(ticks)),
                Event::Team(team) => self.call.team = Some(team),
                Event::Untimed => self.call.is_untimed = true,
                _ => match self.fates.pop_if(|(event, _)| *event == number) {
                    Some((_, fate)) => steps.extend(with_fate(event, fate).map(Step::Does)),
                    None => steps.push_back(Step::Does(event)),
                },
            }
        }
        Ok(())
    }
}

pub struct Steps<'a> {
    timebase: Timebase,
    readers: Vec<Reader<'a>>,
    /// Each thread's next step: its time, and whether it leaves a call. At one time, entries come first.
    due: BinaryHeap<Reverse<(u64, bool, u32)>>,
    ready: VecDeque<Step>,
}

impl<'a> Steps<'a> {
    pub fn new(
        store: &Store,
        threads: &'a [ThreadLog],
        fates: &'a Fates,
        timebase: Timebase,
    ) -> Result<Self, Box<dyn Error>> {
        let mut steps = Self { timebase, readers: Vec::new(), due: BinaryHeap::new(), ready: VecDeque::new() };
        for ((log, fates), thread) in threads.iter().zip(fates).zip(0..) {
            let (bytes, position, codec, number, call, following) = Default::default();
            let blocks = log.blocks.iter().zip(fates);
            let mut reader = Reader { blocks, bytes, position, codec, fates: Vec::new(), number, call, following };
            reader.read_events(store, timebase, &mut VecDeque::new())?;
            steps.due.extend(reader.following.map(|call| Reverse((call.enter, false, thread))));
            steps.readers.push(reader);
        }
        Ok(steps)
    }

    /// Reads while `is_wanted` accepts the time of the next step and the number of those that are ready.
    fn read_while(&mut self, store: &Store, is_wanted: impl Fn(u64, usize) -> bool) -> Result<(), Box<dyn Error>> {
        while let Some(mut due) = self.due.peek_mut().filter(|due| is_wanted(due.0.0, self.ready.len())) {
            let Reverse((time, leaves, thread)) = *due;
            let reader = &mut self.readers[thread as usize];
            if leaves {
                self.ready.push_back(Step::Leave { thread, time });
                match reader.following {
                    Some(call) => *due = Reverse((call.enter, false, thread)),
                    None => _ = std::collections::binary_heap::PeekMut::pop(due),
                }
                continue;
            }
            reader.call = reader.following.take().expect("it is due");
            let place = self.ready.len();
            self.ready.push_back(Step::Leave { thread, time });
            reader.read_events(store, self.timebase, &mut self.ready)?;
            self.ready[place] = Step::Enter { thread, call: reader.call };
            *due = Reverse((reader.call.leave, true, thread));
        }
        Ok(())
    }

    /// The time up to which there are about `count` steps, if there are more.
    pub fn horizon(&mut self, store: &Store, count: usize) -> Result<Option<u64>, Box<dyn Error>> {
        self.read_while(store, |_, ready| ready < count)?;
        Ok(self.ready.iter().rev().find_map(Step::time).filter(|_| !self.due.is_empty()))
    }

    pub fn take_until(&mut self, store: &Store, horizon: u64) -> Result<impl Iterator<Item = Step>, Box<dyn Error>> {
        self.read_while(store, |time, _| time <= horizon)?;
        let is_due = move |step: &mut Step| step.time().is_none_or(|time| time <= horizon);
        Ok(std::iter::from_fn(move || self.ready.pop_front_if(is_due)))
    }
}
