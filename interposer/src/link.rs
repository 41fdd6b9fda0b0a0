//! The transport over MPI, on a communicator of popmeter's own.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_int;
use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use popmeter_transport::{Failure, Mailbox, Outcome, Transport};

use crate::arguments::{Handle, STATUS_WORDS, Status};
use crate::context::SUCCESS;
use crate::fault;
use crate::library::{Mpi, out};
use popmeter_profile::entry::call;

/// Open MPI sends the messages of `MPI_Comm_create_group` with this tag on the parent. Any MPI allows up to 32767.
const CREATION_TAG: usize = 32_609;
const ORDERED: usize = 0;
const POST: usize = 1;
/// The news that some rank can no longer take part.
const GIVEN_UP: usize = 2;
/// Ordered messages after the link has settled, and over the world.
const LAST_WORDS: usize = 3;
const ROLL_CALL: usize = CREATION_TAG + 1;
const POLLS_PER_WATCH: u32 = 64;
const LULL: Duration = Duration::from_secs(1);
/// Longer messages go in pieces, as counts are `int`s.
const PIECE: usize = 1 << 30;

pub struct Link {
    pub mpi: &'static Mpi,
    comm: Handle,
    rank: u32,
    size: u32,
    /// That of ordered messages.
    tag: Cell<usize>,
    /// Once this is set, all messages fail.
    failure: RefCell<Option<Failure>>,
    polls: Cell<u32>,
    /// Letters that MPI may still be reading, with their requests.
    posted: RefCell<VecDeque<(usize, Vec<u8>)>>,
}

impl Link {
    /// A collective call on the world, such as `MPI_Comm_dup`, would match the first one of a rank that lacks the
    /// preload, and give it a wrong result. This way such a job only waits.
    pub fn open(mpi: &'static Mpi) -> Option<Self> {
        let functions = &mpi.functions;
        // SAFETY: MPI is initialised, and each function gets the arguments of its signature.
        unsafe {
            let create =
                |all: Handle| mpi.make(functions.comm_create_group, [mpi.comm_world.0, all.0, CREATION_TAG, 0]);
            let comm = mpi.with_group(mpi.comm_world, create)??;
            call(functions.comm_set_errhandler, [comm.0, mpi.errors_return.0]);
            Some(Self::new(mpi, comm, ORDERED))
        }
    }

    /// For ordered messages only, and only to ranks that expect them.
    pub fn over_the_world(mpi: &'static Mpi) -> Self {
        Self::new(mpi, mpi.comm_world, ROLL_CALL)
    }

    fn new(mpi: &'static Mpi, comm: Handle, tag: usize) -> Self {
        // SAFETY: the communicator is valid, and both functions give an `int`.
        let [rank, size] =
            [mpi.functions.comm_rank, mpi.functions.comm_size].map(|ask| unsafe { mpi.ask(ask, comm) } as u32);
        let (failure, polls, posted) = Default::default();
        Self { mpi, comm, rank, size, tag: tag.into(), failure, polls, posted }
    }

    /// For a rank that has lost its place in the protocol. All ranks' messages then fail, so that none waits for it.
    pub fn give_up(&self, failure: &Failure) {
        if self.failure.replace(Some(failure.clone())).is_none() {
            for to in (0..self.size).filter(|&to| to != self.rank) {
                self.start_sending(self.mpi.functions.issend, to, GIVEN_UP, failure.reason.clone().into_bytes()).ok();
            }
        }
    }

    async fn watch(&self) -> Outcome<()> {
        if self.tag.get() == ORDERED
            && self.polls.replace(self.polls.get().wrapping_add(1)).is_multiple_of(POLLS_PER_WATCH)
            && let Some((rank, reason)) = self.take_any(GIVEN_UP).await?
        {
            self.failure.borrow_mut().get_or_insert(Failure { rank, reason: String::from_utf8_lossy(&reason).into() });
        }
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// Waits for all ranks, and discards what a failure has left under way. Ordered messages work again afterwards.
    pub async fn settle(&self) -> Outcome<()> {
        let mut barrier = None;
        loop {
            for tag in [ORDERED, POST, GIVEN_UP] {
                while self.take_any(tag).await?.is_some() {}
            }
            self.release_letters()?;
            if barrier.is_none() && self.posted.borrow().is_empty() {
                // SAFETY: these are the arguments of `MPI_Ibarrier`.
                self.check(unsafe { call(self.mpi.functions.ibarrier, [self.comm.0, out(barrier.insert(0))]) })?;
            }
            if let Some(request) = &mut barrier
                && self.is_complete(request)?
            {
                break;
            }
            pause().await;
        }
        self.tag.set(LAST_WORDS);
        self.failure.take();
        Ok(())
    }

    pub fn close(mut self) {
        self.posted.take().into_iter().for_each(std::mem::forget);
        // SAFETY: the communicator is ours, and is not used again.
        unsafe { call(self.mpi.functions.comm_free, [out(&mut self.comm.0)]) };
    }

    fn check(&self, code: c_int) -> Outcome<()> {
        if code == SUCCESS { Ok(()) } else { Err(Failure { rank: self.rank, reason: format!("MPI error {code}") }) }
    }

    fn is_complete(&self, request: &mut usize) -> Outcome<bool> {
        let mut done: c_int = 0;
        // SAFETY: the request is ours.
        self.check(unsafe {
            call(self.mpi.functions.test, [out(request), out(&mut done), self.mpi.abi.status_ignore])
        })?;
        Ok(done != 0)
    }

    fn release_letters(&self) -> Outcome<()> {
        let mut posted = self.posted.borrow_mut();
        while let Some((request, _)) = posted.front_mut()
            && self.is_complete(request)?
        {
            posted.pop_front();
        }
        Ok(())
    }

    /// # Safety
    /// `function` must start a send or a receive, and `bytes` must stay where they are until that is complete.
    unsafe fn start(&self, function: usize, bytes: &mut [u8], peer: u32, tag: usize) -> Outcome<usize> {
        let (mut request, too_long) = (0usize, |_| Failure { rank: self.rank, reason: "a message is too long".into() });
        let length = c_int::try_from(bytes.len()).map_err(too_long)? as usize;
        let arguments =
            [bytes.as_mut_ptr() as usize, length, self.mpi.byte.0, peer as usize, tag, self.comm.0, out(&mut request)];
        // SAFETY: the caller vouches for it.
        self.check(unsafe { call(function, arguments) }).map(|()| request)
    }

    fn start_sending(&self, function: usize, to: u32, tag: usize, mut bytes: Vec<u8>) -> Outcome<()> {
        // SAFETY: the bytes are kept until their request is complete.
        let request = unsafe { self.start(function, &mut bytes, to, tag) }?;
        self.posted.borrow_mut().push_back((request, bytes));
        Ok(())
    }

    /// Appends a message to `bytes` if one has arrived, and returns its sender.
    async fn take(&self, from: c_int, tag: usize, bytes: &mut Vec<u8>) -> Outcome<Option<u32>> {
        let (mpi, mut status, mut found) = (self.mpi, [0; STATUS_WORDS], 0 as c_int);
        // SAFETY: the probe fills in the status if it sets the flag, and the executor never drops a future.
        unsafe {
            self.check(call(
                mpi.functions.iprobe,
                [from as usize, tag, self.comm.0, out(&mut found), out(&mut status)],
            ))?;
            if found == 0 {
                return Ok(None);
            }
            let (status, start) = (Status::at(&status, &mpi.abi).get(0), bytes.len());
            bytes.resize(start + status.bytes as usize, 0);
            let mut request = self.start(mpi.functions.irecv, &mut bytes[start..], status.source as u32, tag)?;
            while !self.is_complete(&mut request)? {
                pause().await;
            }
            note_progress().await;
            Ok(Some(status.source as u32))
        }
    }

    async fn take_any(&self, tag: usize) -> Outcome<Option<(u32, Vec<u8>)>> {
        let mut bytes = Vec::new();
        Ok(self.take(self.mpi.abi.any_source, tag, &mut bytes).await?.map(|from| (from, bytes)))
    }
}

/// Gives the executor a turn.
async fn pause() {
    let mut has_paused = false;
    poll_fn(|_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }).await
}

async fn note_progress() {
    poll_fn(|context| {
        context.waker().wake_by_ref();
        Poll::Ready(())
    })
    .await
}

impl Mailbox for Link {
    fn post(&self, to: u32, letter: Vec<u8>) -> Outcome<()> {
        fault::may_panic("letter");
        self.failure.borrow().clone().map_or(Ok(()), Err)?;
        self.start_sending(self.mpi.functions.isend, to, POST, letter)?;
        self.release_letters()
    }

    async fn collect(&self) -> Outcome<Option<(u32, Vec<u8>)>> {
        self.watch().await?;
        self.take_any(POST).await
    }

    async fn await_post(&self) -> Outcome<Option<(u32, Vec<u8>)>> {
        let start = Instant::now();
        loop {
            match self.collect().await? {
                None if start.elapsed() <= LULL => pause().await,
                letter => return Ok(letter),
            }
        }
    }
}

impl Transport for Link {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    async fn send(&self, to: u32, mut message: Vec<u8>) -> Outcome<()> {
        self.watch().await?;
        // The last piece is the one that is not full, so it may be empty.
        for start in (0..=message.len()).step_by(PIECE) {
            let end = message.len().min(start + PIECE);
            // SAFETY: the message is kept until the request is complete, as the executor never drops a future.
            let mut request =
                unsafe { self.start(self.mpi.functions.issend, &mut message[start..end], to, self.tag.get()) }?;
            while !self.is_complete(&mut request)? {
                if let Err(failure) = self.watch().await {
                    self.posted.borrow_mut().push_back((request, message));
                    return Err(failure);
                }
                pause().await;
            }
        }
        note_progress().await;
        Ok(())
    }

    async fn receive(&self, from: u32) -> Outcome<Vec<u8>> {
        if self.tag.get() == ORDERED {
            fault::may_panic("message");
        }
        let mut message = Vec::new();
        loop {
            self.watch().await?;
            let start = message.len();
            match self.take(from as c_int, self.tag.get(), &mut message).await? {
                Some(_) if message.len() - start < PIECE => return Ok(message),
                Some(_) => {}
                None => pause().await,
            }
        }
    }
}
