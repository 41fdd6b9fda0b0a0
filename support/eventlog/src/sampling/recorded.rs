//! The log of a run that has ended, and the logs of its windows.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::ops::Range;

use super::points::{SamplePoints, active_length};
use super::sections::Sections;
use crate::event::{Event, TeamEvent};
use crate::log::{Log, ThreadLog};
use crate::state::{GroupTally, LogState, SentTotals};
use crate::store::StoreFull;

/// What one process has kept of its run.
pub struct RecordedLog {
    /// The blocks of the kept sections. The replay can read this as it is only if [`Sections::is_whole`].
    pub log: Log,
    pub sections: Sections,
    /// The system time that the log spans.
    pub time: Range<u64>,
    /// The windows around these points have been kept, and so have those around the `silences`, which are the longest
    /// intervals of system time in which no call was left.
    pub points: SamplePoints,
    pub silences: Vec<Range<u64>>,
    /// Why sections were dropped, if any were.
    pub shortage: StoreFull,
    pub(super) final_state: LogState,
}

/// One process's part of a window, with all that is needed to replay it alone.
#[derive(Default)]
pub struct WindowLog {
    /// Its times are nanoseconds on the job's clock. Its store has no limit, since a window is small.
    pub log: Log,
    /// The node, the entry and the exit of each of the master's calls.
    pub master_calls: Vec<(u32, u64, u64)>,
    /// The messages that had been sent and received before, for the groups that the window uses.
    pub tallies: Vec<GroupTally>,
}

impl RecordedLog {
    /// The nanoseconds of the run that are not in a long silence.
    pub fn active_length(&self) -> u64 {
        active_length(self.time.end.saturating_sub(self.time.start), &self.silences)
    }

    /// All sends of the run, by their destination's rank in `MPI_COMM_WORLD`.
    pub fn sent(&self) -> BTreeMap<u32, SentTotals> {
        self.final_state.sent()
    }

    /// The messages of the whole run, and the ids of the communicators that they are known for.
    pub fn final_tallies(&self) -> (Vec<GroupTally>, BTreeSet<u64>) {
        (self.final_state.tallies(), self.final_state.communicator_ids())
    }

    /// Makes the log for the part `time` of the window around `cell`. The cell is in system time. `time` is on the job's
    /// clock, to which `convert` converts ticks. Calls that reach beyond `time` are cut to it.
    ///
    /// `master_id` is the location of the master thread.
    pub fn window(
        &self,
        cell: &Range<u64>,
        time: Range<u64>,
        convert: impl Fn(u64) -> u64,
        master_id: u32,
    ) -> Result<WindowLog, Box<dyn Error>> {
        let Log { store, threads } = &self.log;
        let mut sections = &self.sections.kept[self.sections.with_margins(cell)];
        sections = &sections[sections.partition_point(|section| convert(section.end.ticks) < time.start)..];
        let (Some(first), Some(last), false) = (sections.first(), sections.last(), threads.is_empty()) else {
            return Ok(WindowLog::default());
        };
        let mut state = LogState::default();
        threads.iter().for_each(|_| state.add_thread());
        let mut bytes = Vec::new();
        for section in sections {
            store.read(&section.undo_record, &mut bytes)?;
            state.restore(first.number, &bytes)?;
        }

        let mut parts = Vec::new();
        for thread in threads {
            let blocks = &thread.blocks[thread.blocks.partition_point(|block| block.section < first.number)..];
            let mut part = ThreadPart::default();
            for block in blocks.iter().take_while(|block| block.section <= last.number) {
                store.read(&block.place, &mut bytes)?;
                let (mut codec, mut rest) = (block.codec, &bytes[..]);
                while !rest.is_empty() {
                    let event = codec.decode(&mut rest).ok_or("its log is damaged")?;
                    part.add(event, codec.leave, &time, &convert);
                }
            }
            parts.push(part);
        }

        // The state is brought from the start of the first section to the start of the window.
        let earlier = parts
            .iter()
            .enumerate()
            .flat_map(|(thread, part)| part.earlier.iter().map(move |&(tick, event)| (tick, thread, event)));
        let mut earlier = Vec::from_iter(earlier);
        earlier.sort_by_key(|&(tick, ..)| tick);
        for (_, thread, event) in earlier {
            state.follow(thread, event);
        }
        let ended = |event: &Event| match *event {
            Event::Completed { request } | Event::Cancelled { request } => Some(request),
            _ => None,
        };
        let ended_later = parts.iter().flat_map(|part| &part.events).filter_map(ended).collect();
        let master = threads.iter().position(|thread| thread.location_id == master_id).unwrap_or(0);
        let first_events = state.first_events(time.start, master, &ended_later);
        let call = |event: &Event| match *event {
            Event::Call { node, enter, leave } => Some((node, enter, leave)),
            _ => None,
        };
        let master_calls = parts[master].events.iter().filter_map(call).collect();
        let join = |((thread, first), part): ((&ThreadLog, Vec<Event>), ThreadPart)| {
            ThreadLog::of(thread.location_id, first.into_iter().chain(part.events))
        };
        let threads = threads.iter().zip(first_events).zip(parts).map(join).collect();
        Ok(WindowLog { log: Log { threads, ..Log::default() }, master_calls, tallies: state.tallies() })
    }
}

/// Where a call lies relative to a window.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Position {
    #[default]
    Before,
    Inside,
    /// It is the first call after the window.
    Next,
    Later,
}

/// Sorts the events of one thread by where their calls lie.
#[derive(Default)]
struct ThreadPart {
    /// The events of the calls that were left before the window, each with the tick of that.
    earlier: Vec<(u64, Event)>,
    events: Vec<Event>,
    /// The position of the latest call.
    position: Position,
}

impl ThreadPart {
    /// `left_at` is the tick at which the event's call was left.
    #[inline]
    fn add(&mut self, mut event: Event, left_at: u64, time: &Range<u64>, convert: impl Fn(u64) -> u64) {
        if let Event::Call { enter, leave, .. } = &mut event {
            let (entered, left) = (convert(*enter), convert(*leave));
            self.position = match self.position {
                Position::Before if left < time.start => Position::Before,
                Position::Before | Position::Inside if entered <= time.end => Position::Inside,
                Position::Before | Position::Inside => Position::Next,
                Position::Next | Position::Later => Position::Later,
            };
            if self.position != Position::Before {
                (*enter, *leave) = (entered.clamp(time.start, time.end), left.clamp(time.start, time.end));
            }
        }
        if let Event::Polled { ticks, .. } = &mut event {
            *ticks = convert(left_at) - convert(left_at.saturating_sub(*ticks));
        }
        match (self.position, event) {
            (Position::Before, _) => self.earlier.push((left_at, event)),
            // The next call stays as one of no length and no effect, since it tells which computation has led to it.
            (Position::Inside, _) | (Position::Next, Event::Call { .. } | Event::Polled { .. }) => {
                self.events.push(event)
            }
            // The time before these two is no computation.
            (Position::Next, Event::Team(TeamEvent::Begin { .. } | TeamEvent::Join)) => _ = self.events.pop(),
            (Position::Next | Position::Later, _) => {}
        }
    }
}
