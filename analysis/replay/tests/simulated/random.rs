//! Makes a random run that could have happened.
//!
//! Each call has both its events, from which the replay must work out the matching, and its true partners, which the
//! reference uses.

use popmeter_eventlog::{Collective, CollectivePattern, Event, SendMode};

use crate::harness::{NODES, RENDEZVOUS, RankLog, TEST, WORLD, call};

/// A rank, and the index of one of its calls.
pub type CallId = (usize, usize);

/// An operation that a call completes, with the calls that it depends on.
#[derive(Clone)]
pub enum FinishedOperation {
    /// `start` is the call that started the send, and `post` the one that posted its receive.
    Send {
        post: CallId,
        start: CallId,
        bytes: u64,
        mode: SendMode,
    },
    Receive {
        send: CallId,
        post: CallId,
        bytes: u64,
        mode: SendMode,
    },
    Probe {
        send: CallId,
    },
    /// `starts` has the call in which each member started the operation. It is indexed by the rank in the communicator,
    /// as `root` and `own` are.
    Collective {
        comm: u32,
        pattern: CollectivePattern,
        root: usize,
        own: usize,
        starts: Vec<CallId>,
        blocks: bool,
    },
}

#[derive(Clone, Default)]
pub struct RandomCall {
    pub node: u32,
    pub enter: u64,
    pub leave: u64,
    /// The nanoseconds of failed polls directly before the call.
    pub polled: u64,
    pub finishes: Vec<FinishedOperation>,
    events: Vec<Event>,
}

/// A request that no call has completed yet.
struct PendingRequest {
    finish: Option<FinishedOperation>,
    /// The event that the completing call logs.
    completion: Event,
    /// The earliest time at which the request can complete.
    ready: u64,
}

/// A whole run. `calls`, `ends` and `pending` are indexed by rank.
pub struct RandomRun {
    pub calls: Vec<Vec<RandomCall>>,
    /// The times at which the ranks enter `MPI_Finalize`.
    pub ends: Vec<u64>,
    /// For each communicator, the world ranks of its members.
    comms: Vec<Vec<usize>>,
    pending: Vec<Vec<PendingRequest>>,
    random: fastrand::Rng,
    /// The latest request id.
    last_request: u64,
}

impl RandomRun {
    /// Makes a run of `size` ranks out of `actions` random messages, collectives, completions and new communicators.
    pub fn new(size: usize, actions: usize, seed: u64) -> Self {
        let (calls, pending) = (vec![Vec::new(); size], (0..size).map(|_| Vec::new()).collect());
        let mut run = Self {
            calls,
            ends: Vec::new(),
            comms: vec![(0..size).collect()],
            pending,
            random: fastrand::Rng::with_seed(seed),
            last_request: 0,
        };
        for _ in 0..actions {
            let rank = run.random.usize(..size);
            match run.random.u8(..20) {
                0 => run.split(),
                1 => run.cancelled(rank),
                2..=5 => run.collective(),
                6..=9 => run.complete(rank, false),
                _ => run.message(),
            }
        }
        for rank in 0..size {
            run.complete(rank, true);
        }
        run.ends = (0..size).map(|rank| run.now(rank) + run.random.u64(1..5000)).collect();
        run
    }

    pub fn ranks(&self) -> Vec<RankLog> {
        let events = |own: &RandomCall| call(own.node, own.enter, own.leave, own.events.clone());
        let size = self.calls.len() as u32;
        self.calls
            .iter()
            .zip(&self.ends)
            .zip(0..)
            .map(|((calls, &end), rank)| RankLog::new(rank, size, end, calls.iter().flat_map(events)))
            .collect()
    }

    pub fn at(&self, (rank, number): CallId) -> &RandomCall {
        &self.calls[rank][number]
    }

    fn now(&self, rank: usize) -> u64 {
        self.calls[rank].last().map_or(0, |call| call.leave)
    }

    /// Appends a call to a rank, after some computation.
    fn enter(&mut self, rank: usize) -> CallId {
        let longest = self.random.choice([20, 500, 20_000]).unwrap();
        let (node, gap) = (self.random.u32(4..NODES), self.random.u64(2..longest));
        let (enter, polled) = (self.now(rank) + gap, if self.random.u8(..8) == 0 { gap / 2 } else { 0 });
        let events = (polled > 0).then_some(Event::Polled { node: TEST, ticks: polled }).into_iter().collect();
        self.calls[rank].push(RandomCall {
            node,
            enter,
            leave: enter + self.random.u64(1..300),
            polled,
            events,
            finishes: Vec::new(),
        });
        (rank, self.calls[rank].len() - 1)
    }

    /// Decides at random between a blocking call and one with a new request.
    fn request(&mut self) -> Option<u64> {
        self.last_request += 1;
        self.random.bool().then_some(self.last_request)
    }

    /// Lets the call `at` start an operation that can complete soon after the time `ready`. `request` is the event that
    /// will complete it, or `None` if the call blocks until then.
    fn start(
        &mut self,
        at: CallId,
        event: Event,
        request: Option<Event>,
        finish: Option<FinishedOperation>,
        ready: u64,
    ) {
        let (ready, call) = (ready + self.random.u64(1..400), &mut self.calls[at.0][at.1]);
        call.events.push(event);
        match request {
            Some(completion) => self.pending[at.0].push(PendingRequest { finish, completion, ready }),
            None => {
                call.leave = call.leave.max(ready);
                call.finishes.extend(finish);
            }
        }
    }

    /// Appends a wait or a test that completes some of a rank's requests, or all of them.
    fn complete(&mut self, rank: usize, all: bool) {
        let (_, number) = self.enter(rank);
        let (pending, call) = (&mut self.pending[rank], &mut self.calls[rank][number]);
        if self.random.u8(..5) == 0 {
            call.node = TEST;
        }
        self.random.shuffle(pending);
        let count = if all { pending.len() } else { pending.len().min(self.random.usize(1..4)) };
        for PendingRequest { finish, completion, ready } in pending.drain(..count) {
            call.leave = call.leave.max(ready);
            call.finishes.extend(finish);
            call.events.push(completion);
        }
    }

    fn comm(&mut self) -> (u32, Vec<usize>) {
        let comm = self.random.usize(..self.comms.len());
        (comm as u32, self.comms[comm].clone())
    }

    /// Creates a communicator of some ranks in a random order.
    fn split(&mut self) {
        let mut members: Vec<_> = (0..self.calls.len()).collect();
        self.random.shuffle(&mut members);
        members.truncate(self.random.usize(2..=members.len()));
        let (comm, id, size) = (self.comms.len() as u32, self.random.u64(..), members.len() as u32);
        for (&member, rank) in members.iter().zip(0..) {
            let at = self.enter(member);
            self.start(at, Event::Communicator { comm, id, rank, size, side: 0 }, None, None, 0);
        }
        self.comms.push(members);
    }

    /// Starts a send or a receive that will be cancelled.
    fn cancelled(&mut self, rank: usize) {
        self.last_request += 1;
        let (at, request) = (self.enter(rank), self.last_request);
        let event = match self.random.bool() {
            true => Event::Receive { request: Some(request), comm: WORLD, source: Some(0), tag: Some(0) },
            false => {
                Event::Send { request: Some(request), comm: WORLD, peer: 0, tag: 0, bytes: 1, mode: SendMode::Standard }
            }
        };
        self.start(at, event, Some(Event::Cancelled { request }), None, 0);
    }

    fn message(&mut self) {
        let (comm, members) = self.comm();
        let source = self.random.usize(..members.len());
        let peer = members[(source + self.random.usize(1..members.len())) % members.len()];
        let (tag, bytes) = (self.random.u64(..2), self.random.choice([0, 8, RENDEZVOUS]).unwrap());
        let mode = self
            .random
            .choice([SendMode::Standard, SendMode::Standard, SendMode::Synchronous, SendMode::Buffered])
            .unwrap();
        let (send, source) = (self.enter(members[source]), source as u32);
        let sent = self.at(send).enter;
        if self.random.u8(..6) == 0 {
            let at = self.enter(peer);
            self.start(
                at,
                Event::Probe { comm, source, tag, message: None },
                None,
                Some(FinishedOperation::Probe { send }),
                sent,
            );
        }
        let (post, request) = (self.enter(peer), self.request());
        let is_wild = request.is_some() && self.random.bool();
        let event = Event::Receive {
            request,
            comm,
            source: Some(source).filter(|_| !is_wild),
            tag: Some(tag).filter(|_| !is_wild),
        };
        let completion = |request| {
            if is_wild { Event::WildcardCompleted { request, source, tag } } else { Event::Completed { request } }
        };
        self.start(
            post,
            event,
            request.map(completion),
            Some(FinishedOperation::Receive { send, post, bytes, mode }),
            sent,
        );

        let waits = mode == SendMode::Synchronous || (mode == SendMode::Standard && self.random.bool());
        let (request, ready) = (self.request(), if waits { self.at(post).enter } else { 0 });
        let (event, finish) = (
            Event::Send { request, comm, peer: peer as u32, tag, bytes, mode },
            FinishedOperation::Send { post, start: send, bytes, mode },
        );
        // Some sends are freed while they are active.
        if request.is_some() && self.random.u8(..8) == 0 {
            return self.start(send, event, None, None, 0);
        }
        self.start(send, event, request.map(|request| Event::Completed { request }), Some(finish), ready);
    }

    fn collective(&mut self) {
        use CollectivePattern::*;
        let (comm, members) = self.comm();
        let pattern = self.random.choice([Barrier, AllToAll, Irregular, OneToAll, AllToOne, Scan]).unwrap();
        let (root, blocks) = (self.random.usize(..members.len()), self.random.u8(..4) > 0);
        let starts: Vec<_> = members.iter().map(|&member| self.enter(member)).collect();
        self.last_request += 1;
        let request = (!blocks).then_some(self.last_request);
        for (own, &at) in starts.iter().enumerate() {
            let awaited = match pattern {
                OneToAll => &starts[root..=root],
                AllToOne if own != root => &[],
                Scan => &starts[..own],
                Irregular => &starts[..self.random.usize(..=starts.len())],
                _ => &starts[..],
            };
            let ready = awaited.iter().map(|&start| self.at(start).enter).max().unwrap_or(0);
            let (is_root, has_data) = (own == root, pattern != Barrier);
            let (sends, receives) =
                (has_data && (pattern != OneToAll || is_root), has_data && (pattern != AllToOne || is_root));
            let event =
                Event::Collective { request, comm, what: Collective { pattern, is_root, sends, receives, bytes: 8 } };
            let finish = FinishedOperation::Collective { comm, pattern, root, own, starts: starts.clone(), blocks };
            self.start(at, event, request.map(|request| Event::Completed { request }), Some(finish), ready);
        }
    }
}
