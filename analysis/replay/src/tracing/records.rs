//! Turns the steps of a rank's log into the records of a trace.

use std::ops::Range;

use popmeter_eventlog::{
    Collective, CollectivePattern, Event, NEIGHBOUR_TAG, RequestId, SendMode as LoggedMode, TeamEvent,
};
use popmeter_trace::{Pattern, Record, SendMode};

use super::TracedCalls;
use crate::forward::{LogStep, NEVER_COMPLETED};
use crate::matching::p2p::channel_key;
use crate::model::call::LoggedCall;
use crate::model::context::{ReplayContext, counted_nanos, counted_share};
use crate::model::hash::{MatchKey, ReplayMap, stable_hash};

/// By location and node, the calls in a window's counted time.
pub type CallsBySite = ReplayMap<(u32, u32), TracedCalls>;

#[derive(Default)]
struct LoggedCommunicator {
    id: u64,
    rank: u32,
    /// For blocking and for non-blocking collective operations: how many came before the log, and their communicator's number
    /// in the trace, once that has been defined.
    earlier: [u64; 2],
    numbers: [Option<u32>; 2],
    /// Each neighbour, and whether it is a source.
    neighbours: Vec<(u32, bool)>,
}

pub struct RecordEncoder<'a> {
    context: &'a ReplayContext,
    /// The records that have not been taken yet.
    pub bytes: Vec<u8>,
    pub calls: CallsBySite,
    /// The present location of each thread's log.
    locations: Vec<u32>,
    /// The call that the next events belong to, and the latest time at which the master has left one.
    call: LoggedCall,
    master_left: u64,
    communicators: ReplayMap<u32, LoggedCommunicator>,
    defined_communicators: u32,
    channels: ReplayMap<MatchKey, u32>,
    operations: u32,
    /// The operations that each active request stands for.
    requests: ReplayMap<RequestId, Range<u32>>,
}

impl<'a> RecordEncoder<'a> {
    /// `window_start` is the same on all ranks. `location_ids` has the recorder's id for each thread's log.
    pub fn new(context: &'a ReplayContext, window_start: u64, location_ids: impl Iterator<Item = u32>) -> Self {
        let mut encoder = Self {
            context,
            bytes: Vec::new(),
            calls: ReplayMap::default(),
            locations: location_ids.map(|id| context.location(id)).collect(),
            call: LoggedCall { enter: window_start, ..LoggedCall::default() },
            master_left: 0,
            communicators: ReplayMap::default(),
            defined_communicators: 0,
            channels: ReplayMap::default(),
            operations: 0,
            requests: ReplayMap::default(),
        };
        // A call of no length at the root marks the start.
        encoder.write_call(0, LoggedCall { enter: context.start, leave: context.start, ..LoggedCall::default() });
        encoder
    }

    fn write(&mut self, record: Record) {
        record.write(&mut self.bytes);
    }

    fn write_call(&mut self, thread: u32, mut call: LoggedCall) {
        call.enter = call.enter.max(self.call.enter);
        call.leave = call.leave.max(call.enter);
        let LoggedCall { node, enter, leave, .. } = call;
        self.write(Record::Call { thread, node, delay: enter - self.call.enter, length: leave - enter });
        let totals = self.calls.entry((thread, node)).or_default();
        totals.count += counted_share(&self.context.counted, enter, leave);
        totals.nanos += counted_nanos(&self.context.counted, enter, leave) as f64;
        self.call = call;
        if thread == 0 {
            self.master_left = leave;
        }
    }

    pub fn add(&mut self, step: &LogStep) {
        match *step {
            LogStep::Enter { thread, call } => self.enter(thread as usize, call),
            LogStep::Event(event) => self.add_event(event).unwrap_or_else(|| self.write(Record::UnknownPartner)),
            LogStep::Leave { .. } => {}
        }
    }

    /// Adds the closing call, which is not in the log. If the window ends before that, it only ends the last computation.
    pub fn finish(&mut self) {
        let ReplayContext { end, job_end, last_node, rank, .. } = *self.context;
        let enter = end.min(job_end).max(self.master_left);
        self.write_call(0, LoggedCall { node: last_node, enter, leave: job_end, ..LoggedCall::default() });
        if end <= job_end {
            self.write(Record::Communicator { key: 0, rank, earlier: 0 });
            let (communicator, pattern) = (self.defined_communicators, Pattern::Finalize);
            self.write(Record::Collective { communicator, pattern, is_root: false, bytes: 0, is_blocking: true });
        }
    }

    fn enter(&mut self, thread: usize, call: LoggedCall) {
        if let Some(TeamEvent::Begin { location_id, .. } | TeamEvent::Leave { location_id }) = call.team {
            self.locations[thread] = self.context.location(location_id);
        }
        self.write_call(self.locations[thread], call);
        match call.team {
            Some(TeamEvent::Fork { team, .. }) => self.write(Record::Fork { team }),
            Some(TeamEvent::Begin { team, .. }) => self.write(Record::Begin { team }),
            Some(TeamEvent::Barrier) => self.write(Record::TeamBarrier),
            Some(TeamEvent::Arrive) => self.write(Record::Arrive),
            Some(TeamEvent::Join) => self.write(Record::Join),
            Some(TeamEvent::Leave { .. }) | None => {}
        }
    }

    fn channel(&mut self, key: MatchKey) -> u32 {
        let next = self.channels.len() as u32;
        let number = *self.channels.entry(key).or_insert(next);
        if number == next {
            let under_way = self.context.under_way.by_channel.get(&key).copied().unwrap_or(0);
            self.write(Record::Channel { key, under_way });
        }
        number
    }

    /// A call from a callback has no time of its own in which it could wait.
    fn blocks(&self, request: Option<RequestId>) -> bool {
        request.is_none() && !self.call.is_untimed
    }

    fn start(&mut self, request: Option<RequestId>, operation: Record) {
        self.write(operation);
        self.operations += 1;
        if let Some(request) = request.filter(|&request| request != NEVER_COMPLETED) {
            self.requests.entry(request).or_insert(self.operations - 1..0).end = self.operations;
        }
    }

    fn complete(&mut self, request: RequestId) {
        for operation in self.requests.remove(&request).filter(|_| !self.call.is_untimed).unwrap_or_default() {
            self.write(Record::Complete { operations_ago: self.operations - operation });
        }
    }

    fn send(&mut self, request: Option<RequestId>, key: MatchKey, bytes: u64, mode: SendMode) {
        let channel = self.channel(key);
        self.start(request, Record::Send { channel, bytes, mode, is_blocking: self.blocks(request) });
    }

    fn receive(&mut self, request: Option<RequestId>, key: MatchKey) {
        let channel = self.channel(key);
        self.start(request, Record::Receive { channel, is_blocking: self.blocks(request) });
    }

    /// `None` if the event's partner is not known.
    fn add_event(&mut self, event: Event) -> Option<()> {
        let own = self.context.rank;
        match event {
            Event::Communicator { comm, id, rank, .. } => {
                self.communicators.insert(comm, LoggedCommunicator { id, rank, ..LoggedCommunicator::default() });
            }
            Event::EarlierCollectives { comm, blocking, nonblocking } => {
                self.communicators.get_mut(&comm)?.earlier = [blocking, nonblocking];
            }
            Event::Neighbour { comm, peer, is_source } => {
                self.communicators.get_mut(&comm)?.neighbours.push((peer, is_source));
            }
            Event::Send { request, comm, peer, tag, bytes, mode } => {
                let LoggedCommunicator { id, rank, .. } = *self.communicators.get(&comm)?;
                let mode = match mode {
                    LoggedMode::Standard | LoggedMode::Partitions => SendMode::Standard,
                    LoggedMode::Synchronous => SendMode::Synchronous,
                    LoggedMode::Buffered => SendMode::Buffered,
                };
                self.send(request, channel_key(id, rank, peer, tag), bytes, mode);
            }
            // A wildcard that has not been resolved is completed only after the window, or never.
            Event::Receive { source: None, .. } | Event::Receive { tag: None, .. } => {}
            Event::Receive { request, comm, source: Some(source), tag: Some(tag) } => {
                self.receive(request, channel_key(self.communicators.get(&comm)?.id, source, own, tag));
            }
            Event::Probe { comm, source, tag, message } => {
                let key = channel_key(self.communicators.get(&comm)?.id, source, own, tag);
                let channel = self.channel(key);
                if !self.call.is_untimed {
                    self.write(Record::Probe { channel });
                }
                // A matching probe takes the message, as the start of a receive does.
                message.into_iter().for_each(|message| self.receive(Some(message), key));
            }
            Event::MatchedReceive { request: None, message } => self.complete(message),
            Event::MatchedReceive { request: Some(request), message } => {
                let receive = self.requests.remove(&message)?;
                self.requests.insert(request, receive);
            }
            Event::Completed { request } => self.complete(request),
            Event::WildcardCompleted { request, .. } => {
                self.write(Record::Wildcard);
                self.complete(request);
            }
            Event::AnySource => self.write(Record::Wildcard),
            Event::Collective { request, comm, what } if what.pattern == CollectivePattern::Neighbours => {
                self.exchange_with_neighbours(request, comm, what.bytes)?;
            }
            Event::Collective { request, comm, what } => self.collective(request, comm, what)?,
            Event::Rma { .. } | Event::Foreign => return None,
            Event::Call { .. }
            | Event::Untimed
            | Event::Polled { .. }
            | Event::PollingLoop
            | Event::Cancelled { .. }
            | Event::FileAccess
            | Event::Team(_) => {}
        }
        Some(())
    }

    /// A neighbourhood collective is a message to each destination, and a receive from each source.
    fn exchange_with_neighbours(&mut self, request: Option<RequestId>, comm: u32, bytes: u64) -> Option<()> {
        let communicator = self.communicators.get(&comm)?;
        let (id, own, neighbours) = (communicator.id, self.context.rank, communicator.neighbours.clone());
        let destinations = neighbours.iter().filter(|(_, is_source)| !is_source).count() as u64;
        for (peer, is_source) in neighbours {
            match is_source {
                true => self.receive(request, channel_key(id, peer, own, NEIGHBOUR_TAG)),
                false => {
                    let key = channel_key(id, own, peer, NEIGHBOUR_TAG);
                    self.send(request, key, bytes / destinations, SendMode::Buffered)
                }
            }
        }
        Some(())
    }

    fn collective(&mut self, request: Option<RequestId>, comm: u32, what: Collective) -> Option<()> {
        let Collective { pattern, is_root, sends, receives, bytes } = what;
        let (logged, kind) = (self.communicators.get_mut(&comm)?, usize::from(request.is_some()));
        let communicator = *logged.numbers[kind].get_or_insert_with(|| {
            let key = stable_hash([logged.id, kind as u64]);
            Record::Communicator { key, rank: logged.rank, earlier: logged.earlier[kind] }.write(&mut self.bytes);
            self.defined_communicators += 1;
            self.defined_communicators - 1
        });
        let with_data = |pattern| if sends || receives { pattern } else { Pattern::Empty };
        let pattern = match pattern {
            CollectivePattern::AllToAll | CollectivePattern::Irregular | CollectivePattern::Neighbours => {
                with_data(Pattern::AllToAll)
            }
            CollectivePattern::OneToAll => with_data(Pattern::OneToAll),
            CollectivePattern::AllToOne => with_data(Pattern::AllToOne),
            CollectivePattern::Scan => Pattern::Scan,
            CollectivePattern::Barrier
            | CollectivePattern::NewCommunicator
            | CollectivePattern::NewWindow
            | CollectivePattern::FreeWindow
            | CollectivePattern::Fence
            | CollectivePattern::Finalize => Pattern::Barrier,
        };
        let is_blocking = self.blocks(request);
        self.start(request, Record::Collective { communicator, pattern, is_root, bytes, is_blocking });
        Some(())
    }
}
