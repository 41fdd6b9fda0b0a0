//! The first pass, backwards over one rank's logs: what has become of each request.
//!
//! Messages match receives in the order in which those were posted, but only its completion tells what a wildcard
//! got, or that a request was cancelled. Read backwards, the completion comes first.

use std::collections::BinaryHeap;
use std::error::Error;

use popmeter_eventlog::{Block, Event, Log, Place, RequestId, Store};
use serde::{Deserialize, Serialize};

use crate::FastMap;

/// The end of a request that did not simply complete as it was started.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Fate {
    Arrived {
        source: u32,
        tag: u64,
    },
    Cancelled,
    /// No call was seen to complete it. It was freed, was complete from the start, or outlasts the log.
    Unseen,
}

/// For one block, the last first: the number of an event that starts a request, and that request's fate.
pub type BlockFates = Vec<(u16, Fate)>;

/// By thread and block.
pub type Fates = Vec<Vec<Option<Place>>>;

enum Sighting {
    Start { event: u16 },
    End(Option<Fate>),
}

struct Backwards<'a> {
    unread: &'a [Block],
    /// Of the block after those.
    sightings: Vec<(u64, RequestId, Sighting)>,
    found: BlockFates,
    stored: Vec<Option<Place>>,
}

impl Backwards<'_> {
    /// The tick of the next sighting, and whether it is an end.
    fn peek(&mut self, store: &mut Store, bytes: &mut Vec<u8>) -> Result<Option<(u64, bool)>, Box<dyn Error>> {
        while self.sightings.is_empty() {
            if !self.found.is_empty() {
                let place = store.put(&postcard::to_stdvec(&self.found)?);
                self.stored[self.unread.len()] =
                    Some(place.map_err(|full| format!("its working data had no room: {full}"))?);
                self.found.clear();
            }
            let Some(block) = self.unread.split_off_last() else { return Ok(None) };
            store.read(&block.place, bytes)?;
            let (mut codec, mut rest) = (block.codec, &bytes[..]);
            for number in 0..=u16::MAX {
                let Some(event) = codec.decode(&mut rest) else { break };
                self.sightings.push(match event {
                    Event::Send { request: Some(request), .. }
                    | Event::Receive { request: Some(request), .. }
                    | Event::Collective { request: Some(request), .. } => {
                        (codec.enter, request, Sighting::Start { event: number })
                    }
                    Event::Completed { request } => (codec.leave, request, Sighting::End(None)),
                    Event::Cancelled { request } => (codec.leave, request, Sighting::End(Some(Fate::Cancelled))),
                    Event::Arrived { request, source, tag } => {
                        (codec.leave, request, Sighting::End(Some(Fate::Arrived { source, tag })))
                    }
                    _ => continue,
                });
            }
        }
        Ok(self.sightings.last().map(|(time, _, sighting)| (*time, matches!(sighting, Sighting::End(_)))))
    }
}

pub fn survey(Log { store, threads, .. }: &mut Log) -> Result<Fates, Box<dyn Error>> {
    let start = |blocks| Backwards {
        unread: blocks,
        sightings: Vec::new(),
        found: Vec::new(),
        stored: blocks.iter().map(|_| None).collect(),
    };
    let mut threads: Vec<_> = threads.iter().map(|thread| start(&thread.blocks[..])).collect();
    let (mut ended, mut bytes) = (FastMap::default(), Vec::new());
    let mut latest: BinaryHeap<_> = (0..threads.len()).map(|thread| ((u64::MAX, true), thread)).collect();
    while let Some((_, number)) = latest.pop() {
        let thread = &mut threads[number];
        while let Some(next) = thread.peek(store, &mut bytes)? {
            if latest.peek().is_some_and(|&(other, _)| other > next) {
                latest.push((next, number));
                break;
            }
            match thread.sightings.pop().expect("just seen") {
                (_, request, Sighting::End(fate)) => _ = ended.insert(request, fate),
                (_, request, Sighting::Start { event }) => {
                    thread.found.extend(ended.remove(&request).unwrap_or(Some(Fate::Unseen)).map(|fate| (event, fate)));
                }
            }
        }
    }
    Ok(threads.into_iter().map(|thread| thread.stored).collect())
}

/// Drops all but the first `bytes` or so of the logs. If there were more, returns the tick from which they are missing.
pub fn shorten(log: &mut Log, bytes: u64) -> Option<u64> {
    let mut blocks: Vec<_> = log.threads.iter().flat_map(|thread| &thread.blocks).collect();
    blocks.sort_by_key(|block| block.codec.enter);
    let mut size = 0;
    let is_past = |block: &&Block| {
        size += block.place.size();
        size - block.place.size() > bytes && block.codec.enter > 0
    };
    let cut = blocks.into_iter().find(is_past)?.codec.enter;
    log.threads.iter_mut().for_each(|thread| thread.blocks.retain(|block| block.codec.enter < cut));
    Some(cut)
}
