//! Follows the events of a log, and turns the state that they leave into the first events of a window.

use std::collections::{BTreeMap, BTreeSet};

use super::communicators::{Communicators, GroupTally, SentTotals};
use super::requests::{ActiveRequests, StartedRequest};
use super::threads::{ThreadState, resume_all};
use super::undo::{UndoKind, UndoRecord};
use crate::event::{Event, RequestId, SendMode};

#[derive(Default)]
pub(crate) struct LogState {
    threads: Vec<ThreadState>,
    communicators: Communicators,
    requests: ActiveRequests,
    pub undo: UndoRecord,
}

impl LogState {
    pub fn add_thread(&mut self) {
        self.threads.push(ThreadState::default());
    }

    /// Notes that events of `thread` are about to follow.
    #[inline]
    pub fn turn_to(&mut self, thread: usize) {
        let state = &mut self.threads[thread];
        if self.undo.is_first_use(&mut state.used_in) {
            self.undo.save(UndoKind::Thread, (thread, &*state));
        }
    }

    /// Follows one event. Returns whether its order among the events of other threads matters, as for any of MPI's.
    #[inline(always)]
    pub fn follow(&mut self, thread: usize, event: Event) -> bool {
        let state = &mut self.threads[thread];
        match event {
            Event::Call { node, leave, .. } => (state.node, state.tick) = (Some(node), leave),
            Event::Team(event) => state.follow(event),
            _ => {
                let tick = state.tick;
                self.follow_mpi(event, tick);
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn follow_mpi(&mut self, event: Event, tick: u64) -> Option<()> {
        let Self { communicators, requests, undo, .. } = self;
        let section = undo.section;
        let started = |id, is_counted| StartedRequest { id, event, is_counted, tick, section };
        match event {
            // A partitioned send has many of these events, and one message.
            Event::Send { request: Some(id), comm, mode: SendMode::Partitions, .. }
            | Event::Receive { request: Some(id), comm, .. } => {
                communicators.used(comm, undo)?;
                requests.add(started(id, false));
            }
            Event::Send { request, comm, peer, tag, bytes, .. } => {
                communicators.used(comm, undo)?.count(true, peer, tag, 1, bytes, undo);
                requests.add(started(request?, true));
            }
            Event::Receive { comm, source: Some(source), tag: Some(tag), .. }
            | Event::Probe { comm, source, tag, message: Some(_) } => {
                communicators.used(comm, undo)?.count(false, source, tag, 1, 0, undo)
            }
            Event::Probe { comm, source, tag, .. } => {
                communicators.used(comm, undo)?.count(false, source, tag, 0, 0, undo)
            }
            Event::Completed { request } => {
                let start = requests.end(request, undo)?;
                // A send that began in an earlier section is counted zero times, for the entries in the undo record.
                if !start.is_counted || start.section != section {
                    self.count(start.event, (!start.is_counted).into());
                }
            }
            Event::WildcardCompleted { request, source, tag } => {
                let Event::Receive { comm, .. } = requests.end(request, undo)?.event else { return None };
                communicators.used(comm, undo)?.count(false, source, tag, 1, 0, undo);
            }
            Event::Cancelled { request } => {
                let start = requests.end(request, undo)?;
                self.count(start.event, -i64::from(start.is_counted));
            }
            Event::Collective { request, comm, what } => {
                communicators.used(comm, undo)?.start_collective(what.pattern, request.is_some(), undo)
            }
            Event::Rma { comm, action, peer } => communicators.used(comm, undo)?.one_sided(action, peer, undo),
            Event::Communicator { comm, id, rank, size, side } => communicators.define(comm, id, rank, size, side),
            Event::Neighbour { comm, peer, is_source } => {
                communicators.used(comm, undo)?.add_neighbour(peer, is_source)
            }
            Event::Receive { .. }
            | Event::MatchedReceive { .. }
            | Event::EarlierCollectives { .. }
            | Event::Call { .. }
            | Event::Team(_)
            | Event::Untimed
            | Event::Polled { .. }
            | Event::PollingLoop
            | Event::FileAccess
            | Event::AnySource
            | Event::Foreign => {}
        }
        Some(())
    }

    /// Counts the message of the request that `start` has started, so many `times`.
    #[inline(always)]
    fn count(&mut self, start: Event, times: i64) -> Option<()> {
        let Self { communicators, undo, .. } = self;
        match start {
            Event::Send { comm, peer, tag, bytes, .. } => {
                communicators.used(comm, undo)?.count(true, peer, tag, times, bytes, undo)
            }
            Event::Receive { comm, source, tag, .. } => {
                communicators.used(comm, undo)?.count(false, source?, tag?, times, 0, undo)
            }
            _ => {}
        }
        Some(())
    }

    /// Restores a part of the state before the section `first`, from the undo record of that section or a later one.
    /// The records must be given in the order of time, and the state must be new.
    pub fn restore(&mut self, first: u64, mut record: &[u8]) -> postcard::Result<()> {
        fn take<T: serde::de::DeserializeOwned>(record: &mut &[u8]) -> postcard::Result<T> {
            let (value, rest) = postcard::take_from_bytes(record)?;
            *record = rest;
            Ok(value)
        }
        while !record.is_empty() {
            match take(&mut record)? {
                UndoKind::Thread => {
                    let (thread, state): (usize, ThreadState) = take(&mut record)?;
                    if self.threads[thread].used_in == 0 {
                        self.threads[thread] = state;
                        self.threads[thread].used_in = first;
                    }
                }
                UndoKind::Communicator => self.communicators.restore(take(&mut record)?),
                UndoKind::Group => self.communicators.restore_group(take(&mut record)?),
                UndoKind::Request => {
                    let request: StartedRequest = take(&mut record)?;
                    if request.section < first {
                        self.requests.add(request);
                    }
                }
            }
        }
        Ok(())
    }

    /// For each thread, the events with which its log must begin if the replay starts at this point, which is at `time`.
    ///
    /// They start the active requests again, so those do not count in [`Self::tallies`] afterwards. A send is taken to be
    /// active only if it is among `ended_later`. Thread number `master` gets the events that are about the process.
    pub fn first_events(&mut self, time: u64, master: usize, ended_later: &BTreeSet<RequestId>) -> Vec<Vec<Event>> {
        let mut events = resume_all(&self.threads, time);
        let node = self.threads[master].node.unwrap_or(0);
        let mut of_process = vec![Event::Call { node, enter: time, leave: time }];
        of_process.extend(self.communicators.definitions());
        for StartedRequest { id, event, is_counted, .. } in self.requests.in_order() {
            if !is_counted || ended_later.contains(&id) {
                self.count(event, -i64::from(is_counted));
                of_process.push(event);
            }
        }
        events[master].splice(..0, of_process);
        events
    }

    pub fn tallies(&self) -> Vec<GroupTally> {
        self.communicators.tallies()
    }

    pub fn communicator_ids(&self) -> BTreeSet<u64> {
        self.communicators.ids().collect()
    }

    /// All sends so far, by their destination's rank in `MPI_COMM_WORLD`.
    pub fn sent(&self) -> BTreeMap<u32, SentTotals> {
        self.communicators.sent()
    }
}
