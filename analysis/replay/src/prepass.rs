//! The pre-pass: reads one rank's logs backwards, to learn how each request ended. It sends no messages.
//!
//! Messages match receives in the order in which those were posted, so the forward pass must know a receive's source
//! and tag at its posting. But only its completion tells what a wildcard got, or that a request was cancelled. When the
//! log is read backwards the completion comes first, and only the requests that are active at one time need be
//! remembered.
//!
//! The result is a list for each block of the log, which is kept in the log's store. It names only those requests that
//! did not simply complete as they were started, so most blocks have none.

use std::collections::BinaryHeap;
use std::error::Error;

use popmeter_eventlog::{Block, BlockStore, Event, Log, RequestId, StoredBytes};
use serde::{Deserialize, Serialize};

use crate::model::hash::ReplayMap;

/// The end of a request that did not simply complete as it was started.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum RequestOutcome {
    /// It was a wildcard receive, and got a message with this envelope.
    Matched {
        source: u32,
        tag: u64,
    },
    Cancelled,
    /// No call was seen to complete it. It was freed, was complete from the start, or outlasts the log.
    NeverCompleted,
}

/// The outcomes of the requests that start in one block, each with the index in the block of the event that starts it.
/// The last event comes first, so that the forward pass can pop them.
pub type BlockOutcomes = Vec<(u16, RequestOutcome)>;

/// By thread and by block, the encoded [`BlockOutcomes`], or `None` if the block has none.
pub type RequestOutcomes = Vec<Vec<Option<StoredBytes>>>;

/// Is called before each block is read. It returns the reason if the pre-pass must stop.
pub type StopCheck<'a> = dyn FnMut() -> Result<(), String> + 'a;

/// An event that starts or ends a request.
struct RequestEvent {
    tick: u64,
    request: RequestId,
    change: RequestChange,
}

enum RequestChange {
    /// `event` is the event's index in its block.
    Start { event: u16 },
    /// The outcome is `None` for an ordinary completion.
    End(Option<RequestOutcome>),
}

/// Reads one thread's log from its end. Events can only be decoded forwards, so it decodes a whole block at a time.
struct ReverseReader<'a> {
    /// The blocks before the present one.
    unread: &'a [Block],
    /// The present block's events that have yet to be looked at, in the order of the log.
    events: Vec<RequestEvent>,
    /// What has been found in the present block.
    found: BlockOutcomes,
    /// What has been found in the later blocks, by block.
    stored: Vec<Option<StoredBytes>>,
}

impl ReverseReader<'_> {
    /// Returns the tick of the latest event that remains, and whether it ends a request. If the present block is used
    /// up, this stores its outcomes and goes on to the block before.
    fn peek(
        &mut self,
        store: &mut BlockStore,
        bytes: &mut Vec<u8>,
        check: &mut StopCheck<'_>,
    ) -> Result<Option<(u64, bool)>, Box<dyn Error>> {
        while self.events.is_empty() {
            if !self.found.is_empty() {
                let place = store.put(&postcard::to_stdvec(&self.found)?);
                self.stored[self.unread.len()] =
                    Some(place.map_err(|full| format!("the replay's working data had no room, as {full}"))?);
                self.found.clear();
            }
            let Some(block) = self.unread.split_off_last() else { return Ok(None) };
            check()?;
            store.read(&block.place, bytes)?;
            let mut codec = block.codec;
            let mut rest = &bytes[..];
            for index in 0..=u16::MAX {
                let Some(event) = codec.decode(&mut rest) else { break };
                let end =
                    |request, outcome| RequestEvent { tick: codec.leave, request, change: RequestChange::End(outcome) };
                self.events.push(match event {
                    Event::Send { request: Some(request), .. }
                    | Event::Receive { request: Some(request), .. }
                    | Event::MatchedReceive { request: Some(request), .. }
                    | Event::Collective { request: Some(request), .. } => {
                        RequestEvent { tick: codec.enter, request, change: RequestChange::Start { event: index } }
                    }
                    Event::Completed { request } => end(request, None),
                    Event::Cancelled { request } => end(request, Some(RequestOutcome::Cancelled)),
                    Event::WildcardCompleted { request, source, tag } => {
                        end(request, Some(RequestOutcome::Matched { source, tag }))
                    }
                    _ => continue,
                });
            }
        }
        Ok(self.events.last().map(|event| (event.tick, matches!(event.change, RequestChange::End(_)))))
    }
}

/// Runs the pre-pass. The threads are merged by time, as one may complete what another has started.
pub fn find_request_outcomes(log: &mut Log, check: &mut StopCheck<'_>) -> Result<RequestOutcomes, Box<dyn Error>> {
    let Log { store, threads, .. } = log;
    let reader_of = |blocks| ReverseReader {
        unread: blocks,
        events: Vec::new(),
        found: Vec::new(),
        stored: blocks.iter().map(|_| None).collect(),
    };
    let mut readers: Vec<_> = threads.iter().map(|thread| reader_of(&thread.blocks[..])).collect();
    // The requests whose end has been read, and whose start has not.
    let mut ended = ReplayMap::default();
    let mut bytes = Vec::new();
    // The threads, ordered by what their `peek` returns. At equal ticks, an end is therefore read before a start.
    let mut latest: BinaryHeap<_> = (0..readers.len()).map(|thread| ((u64::MAX, true), thread)).collect();
    while let Some((_, thread)) = latest.pop() {
        let reader = &mut readers[thread];
        while let Some(next) = reader.peek(store, &mut bytes, check)? {
            if latest.peek().is_some_and(|&(other, _)| other > next) {
                latest.push((next, thread));
                break;
            }
            let RequestEvent { request, change, .. } = reader.events.pop().expect("just seen");
            match change {
                RequestChange::End(outcome) => _ = ended.insert(request, outcome),
                RequestChange::Start { event } => match ended.remove(&request) {
                    Some(None) => {}
                    Some(Some(outcome)) => reader.found.push((event, outcome)),
                    None => reader.found.push((event, RequestOutcome::NeverCompleted)),
                },
            }
        }
    }
    Ok(readers.into_iter().map(|reader| reader.stored).collect())
}
