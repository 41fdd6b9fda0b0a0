//! The first pass, backwards over one rank's logs: what has become of each request.
//!
//! Messages match receives in the order in which those were posted, but only its completion tells what a wildcard
//! got, or that a request was cancelled. Read backwards, the completion comes first.

use std::collections::BinaryHeap;
use std::error::Error;

use popmeter_eventlog::{Block, Event, Log, Place, RequestId, Store};
use serde::{Deserialize, Serialize};

use crate::{FastMap, Watch};

/// No machine replays a byte of the log faster, so what this leaves out would not be reached anyway.
const LEAST_NANOS_PER_BYTE: u128 = 20;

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

/// Called for each block. It gives the reason if the survey is to stop.
type Check<'a> = dyn FnMut() -> Result<(), String> + 'a;

/// A tick, and why the log ends there.
type Cut = (u64, String);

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
    fn peek(
        &mut self,
        store: &mut Store,
        bytes: &mut Vec<u8>,
        watch: &mut Check<'_>,
    ) -> Result<Option<(u64, bool)>, Box<dyn Error>> {
        while self.sightings.is_empty() {
            if !self.found.is_empty() {
                let place = store.put(&postcard::to_stdvec(&self.found)?);
                self.stored[self.unread.len()] =
                    Some(place.map_err(|full| format!("its working data had no room, as {full}"))?);
                self.found.clear();
            }
            let Some(block) = self.unread.split_off_last() else { return Ok(None) };
            watch()?;
            store.read(&block.place, bytes)?;
            let (mut codec, mut rest) = (block.codec, &bytes[..]);
            for number in 0..=u16::MAX {
                let Some(event) = codec.decode(&mut rest) else { break };
                self.sightings.push(match event {
                    Event::Send { request: Some(request), .. }
                    | Event::Receive { request: Some(request), .. }
                    | Event::Claim { request: Some(request), .. }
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

fn survey_all(Log { store, threads, .. }: &mut Log, watch: &mut Check<'_>) -> Result<Fates, Box<dyn Error>> {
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
        while let Some(next) = thread.peek(store, &mut bytes, watch)? {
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

/// Surveys as much of the logs as time, room and the disk allow, and drops the rest.
pub fn survey(log: &mut Log, watch: &mut Watch<'_>) -> Result<(Fates, Option<Cut>), Box<dyn Error>> {
    let reachable = (watch.limit.as_nanos() / LEAST_NANOS_PER_BYTE).try_into().unwrap_or(u64::MAX);
    let mut cut = shorten(log, reachable).map(|ticks| (ticks, watch.out_of_time()));
    loop {
        let (size, allowed) = (log.recount(), watch.survey_time());
        match survey_all(log, &mut || watch.survey(allowed)) {
            Ok(fates) => return Ok((fates, cut)),
            Err(error) => match shorten(log, size / 2) {
                Some(ticks) => cut = Some((ticks, error.to_string())),
                // So little takes no time, and any other trouble is there to stay.
                None => return Ok((survey_all(log, &mut || Ok(()))?, cut)),
            },
        }
    }
}

/// Drops all but the first `bytes` or so of the logs. If there were more, returns the tick from which they are missing.
fn shorten(log: &mut Log, bytes: u64) -> Option<u64> {
    let mut blocks: Vec<_> = log.threads.iter().flat_map(|thread| &thread.blocks).collect();
    blocks.sort_by_key(|block| block.codec.enter);
    let mut size = 0;
    let is_past = |block: &&Block| {
        size += block.place.size();
        size > bytes && block.codec.enter > 0
    };
    let cut = blocks.into_iter().find(is_past)?.codec.enter;
    log.threads.iter_mut().for_each(|thread| thread.blocks.retain(|block| block.codec.enter < cut));
    log.recount();
    Some(cut)
}
