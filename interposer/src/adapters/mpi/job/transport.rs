//! popmeter's own messages between ranks, over MPI and on a communicator of its own.
//!
//! There are two kinds. *Ordered* messages are sent to a rank that expects them from that sender. *Batches*, which the
//! replay exchanges, may come from any rank at any time. All waiting is done by polling, so that a rank also hears when
//! another has failed.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_int;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::task::Poll;
use std::time::{Duration, Instant};

use popmeter_profile::entry::call;
use popmeter_transport::{Failure, Outcome, Transport, TransportFuture};

use crate::adapters::mpi::library::arguments::{STATUS_WORDS, StatusPointer};
use crate::adapters::mpi::library::handle::{Handle, SUCCESS, out};
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::host::fault;

/// The tag for `MPI_Comm_create_group`. Open MPI sends that call's messages with this tag on the parent communicator,
/// so it is one that programs are unlikely to use. Any MPI allows tags up to 32767.
const CREATION_TAG: usize = 32_609;
const ORDERED_TAG: usize = 0;
const BATCH_TAG: usize = 1;
/// The tag of the news that some rank can no longer take part.
const FAILURE_TAG: usize = 2;
/// The tag of ordered messages after [`MpiTransport::drain`].
const AFTER_DRAIN_TAG: usize = 3;
/// The tag of the preload handshake, whose messages go over `MPI_COMM_WORLD`.
const HANDSHAKE_TAG: usize = CREATION_TAG + 1;
const POLLS_PER_FAILURE_CHECK: u32 = 64;
/// How long a rank waits for a batch before it reports that none has come.
const SILENCE_LIMIT: Duration = Duration::from_secs(1);
/// Longer messages are sent in chunks of this size, since MPI's counts are `int`s.
const CHUNK_BYTES: usize = 1 << 30;

enum SendKind {
    Standard,
    /// The send completes only when the receiver has taken the message.
    Synchronous,
}

pub struct MpiTransport {
    pub mpi: &'static MpiLibrary,
    comm: Handle,
    rank: u32,
    size: u32,
    /// The tag that ordered messages have at present.
    tag: Cell<usize>,
    /// The failure of this rank or of another. Once it is set, all sending and receiving fails.
    failure: RefCell<Option<Failure>>,
    polls: Cell<u32>,
    /// The requests of sends that may not have completed, each with its buffer, the oldest first.
    open_sends: RefCell<VecDeque<(usize, Vec<u8>)>>,
}

impl MpiTransport {
    /// Makes popmeter's communicator, with `MPI_Comm_create_group`. A collective call on `MPI_COMM_WORLD`, such as
    /// `MPI_Comm_dup`, would match the first one of a rank that lacks the preload, and give that a wrong result. This
    /// way such a job only waits.
    pub fn open(mpi: &'static MpiLibrary) -> Option<Self> {
        let functions = &mpi.functions;
        // SAFETY: MPI is initialised, and each function gets the arguments of its signature.
        unsafe {
            let create =
                |all: Handle| mpi.make(functions.comm_create_group, [mpi.comm_world.0, all.0, CREATION_TAG, 0]);
            let comm = mpi.with_group(mpi.comm_world, create)??;
            call(functions.comm_set_errhandler, [comm.0, mpi.errors_return.0]);
            Some(Self::new(mpi, comm, ORDERED_TAG))
        }
    }

    /// A transport on `MPI_COMM_WORLD` itself. It may carry only ordered messages, and only to ranks that expect them.
    pub fn over_the_world(mpi: &'static MpiLibrary) -> Self {
        Self::new(mpi, mpi.comm_world, HANDSHAKE_TAG)
    }

    fn new(mpi: &'static MpiLibrary, comm: Handle, tag: usize) -> Self {
        // SAFETY: the communicator is valid, and both functions give an `int`.
        let [rank, size] =
            [mpi.functions.comm_rank, mpi.functions.comm_size].map(|ask| unsafe { mpi.ask(ask, comm) } as u32);
        Self {
            mpi,
            comm,
            rank,
            size,
            tag: tag.into(),
            failure: RefCell::default(),
            polls: Cell::new(0),
            open_sends: RefCell::default(),
        }
    }

    /// Tells all ranks that this one cannot go on with the protocol. Their messages then fail, so that none waits for
    /// this rank.
    pub fn give_up(&self, failure: &Failure) {
        if self.failure.replace(Some(failure.clone())).is_none() {
            for to in (0..self.size).filter(|&to| to != self.rank) {
                self.start_sending(SendKind::Synchronous, to, FAILURE_TAG, failure.reason.clone().into_bytes()).ok();
            }
        }
    }

    /// Fails if any rank is known to have given up. Every so many calls, it looks for such news.
    async fn check_for_failure(&self) -> Outcome<()> {
        if self.tag.get() == ORDERED_TAG
            && self.polls.replace(self.polls.get().wrapping_add(1)).is_multiple_of(POLLS_PER_FAILURE_CHECK)
            && let Some((rank, reason)) = self.take_any(FAILURE_TAG).await?
        {
            self.failure.borrow_mut().get_or_insert(Failure { rank, reason: String::from_utf8_lossy(&reason).into() });
        }
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// Waits for all ranks, and discards the messages that a failure has left under way. Ordered messages work again
    /// afterwards.
    pub async fn drain(&self) -> Outcome<()> {
        let mut barrier = None;
        loop {
            for tag in [ORDERED_TAG, BATCH_TAG, FAILURE_TAG] {
                while self.discard_any(tag).await? {}
            }
            self.release_completed_sends()?;
            if barrier.is_none() && self.open_sends.borrow().is_empty() {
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
        self.tag.set(AFTER_DRAIN_TAG);
        self.failure.take();
        Ok(())
    }

    pub fn close(mut self) {
        // MPI may still be reading the buffers of sends that have not completed.
        for send in self.open_sends.take() {
            std::mem::forget(send);
        }
        // SAFETY: `open` has made the communicator, and it is not used again.
        unsafe { call(self.mpi.functions.comm_free, [out(&mut self.comm.0)]) };
    }

    fn check(&self, code: c_int) -> Outcome<()> {
        if code == SUCCESS { Ok(()) } else { Err(Failure { rank: self.rank, reason: format!("MPI error {code}") }) }
    }

    fn is_complete(&self, request: &mut usize) -> Outcome<bool> {
        let mut done: c_int = 0;
        // SAFETY: these are the arguments of `MPI_Test`, and this transport has started the request.
        self.check(unsafe {
            call(self.mpi.functions.test, [out(request), out(&mut done), self.mpi.abi.status_ignore])
        })?;
        Ok(done != 0)
    }

    /// Frees the buffers of the oldest sends, as far as they have completed.
    fn release_completed_sends(&self) -> Outcome<()> {
        let mut open_sends = self.open_sends.borrow_mut();
        while let Some((request, _)) = open_sends.front_mut()
            && self.is_complete(request)?
        {
            open_sends.pop_front();
        }
        Ok(())
    }

    /// Starts a nonblocking send or receive, and returns its request.
    ///
    /// # Safety
    /// `function` must have the signature of `MPI_Isend` or `MPI_Irecv`. `bytes` must stay where they are until the
    /// request is complete.
    unsafe fn start(&self, function: usize, bytes: &mut [u8], peer: u32, tag: usize) -> Outcome<usize> {
        let mut request = 0usize;
        let too_long = |_| Failure { rank: self.rank, reason: "a message is too long".into() };
        let length = c_int::try_from(bytes.len()).map_err(too_long)? as usize;
        let arguments =
            [bytes.as_mut_ptr() as usize, length, self.mpi.byte.0, peer as usize, tag, self.comm.0, out(&mut request)];
        // SAFETY: these are the arguments of `MPI_Isend` and `MPI_Irecv`, and the caller keeps the buffer alive.
        self.check(unsafe { call(function, arguments) }).map(|()| request)
    }

    fn start_sending(&self, kind: SendKind, to: u32, tag: usize, mut bytes: Vec<u8>) -> Outcome<()> {
        let function = match kind {
            SendKind::Standard => self.mpi.functions.isend,
            SendKind::Synchronous => self.mpi.functions.issend,
        };
        // Nothing may fail once the send has started, since a panic would free its bytes.
        self.open_sends.borrow_mut().reserve(1);
        // SAFETY: the bytes are kept until their request is complete.
        let request = unsafe { self.start(function, &mut bytes, to, tag) }?;
        self.open_sends.borrow_mut().push_back((request, bytes));
        Ok(())
    }

    /// The sender and the length of a message that has arrived, if one has.
    fn probe(&self, from: c_int, tag: usize) -> Outcome<Option<(u32, usize)>> {
        let mut status = [0; STATUS_WORDS];
        let mut found: c_int = 0;
        let arguments = [from as usize, tag, self.comm.0, out(&mut found), out(&mut status)];
        // SAFETY: these are the arguments of `MPI_Iprobe`, which fills in the status if it sets the flag.
        unsafe {
            self.check(call(self.mpi.functions.iprobe, arguments))?;
            let status = (found != 0).then(|| StatusPointer::at(&status, &self.mpi.abi).get(0));
            Ok(status.map(|status| (status.source as u32, status.bytes as usize)))
        }
    }

    /// Receives a message that has arrived, and appends `length` bytes of it to `bytes`.
    async fn receive_probed(&self, from: u32, tag: usize, length: usize, bytes: &mut Vec<u8>) -> Outcome<()> {
        let start = bytes.len();
        bytes.resize(start + length, 0);
        // SAFETY: the bytes stay until the request is complete, as the executor never drops a future.
        let mut request = unsafe { self.start(self.mpi.functions.irecv, &mut bytes[start..], from, tag) }?;
        // If the test fails, MPI may still write to the buffer, so that must then never be freed.
        let buffer = ManuallyDrop::new(std::mem::take(bytes));
        while !self.is_complete(&mut request)? {
            pause().await;
        }
        *bytes = ManuallyDrop::into_inner(buffer);
        note_progress().await;
        Ok(())
    }

    /// Appends a message to `bytes` if one has arrived, and returns its sender.
    async fn take(&self, from: c_int, tag: usize, bytes: &mut Vec<u8>) -> Outcome<Option<u32>> {
        let Some((from, length)) = self.probe(from, tag)? else { return Ok(None) };
        self.receive_probed(from, tag, length, bytes).await.map(|()| Some(from))
    }

    /// Receives a message only to be rid of it, and returns whether there was one. Without memory for it, it is received
    /// into no buffer, which MPI answers with an error that does not matter.
    async fn discard_any(&self, tag: usize) -> Outcome<bool> {
        let Some((from, length)) = self.probe(self.mpi.abi.any_source, tag)? else { return Ok(false) };
        let mut bytes = Vec::new();
        match bytes.try_reserve_exact(length) {
            Ok(()) => self.receive_probed(from, tag, length, &mut bytes).await?,
            Err(_) => _ = self.receive_probed(from, tag, 0, &mut bytes).await,
        }
        Ok(true)
    }

    async fn take_any(&self, tag: usize) -> Outcome<Option<(u32, Vec<u8>)>> {
        let mut bytes = Vec::new();
        Ok(self.take(self.mpi.abi.any_source, tag, &mut bytes).await?.map(|from| (from, bytes)))
    }
}

/// Yields to the executor once.
async fn pause() {
    let mut has_paused = false;
    poll_fn(|_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }).await
}

/// Tells the executor that something has happened, so that it does not start to sleep between polls.
async fn note_progress() {
    poll_fn(|context| {
        context.waker().wake_by_ref();
        Poll::Ready(())
    })
    .await
}

impl Transport for MpiTransport {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn send(&self, to: u32, mut message: Vec<u8>) -> TransportFuture<'_, ()> {
        Box::pin(async move {
            self.check_for_failure().await?;
            // The receiver knows the last chunk by its not being full, so that one may be empty.
            for start in (0..=message.len()).step_by(CHUNK_BYTES) {
                let end = message.len().min(start + CHUNK_BYTES);
                self.open_sends.borrow_mut().reserve(1);
                // SAFETY: the message is kept until the request is complete.
                let request =
                    unsafe { self.start(self.mpi.functions.issend, &mut message[start..end], to, self.tag.get()) }?;
                // After a failure or a panic, MPI may still read the message. So it waits among the open sends.
                self.open_sends.borrow_mut().push_back((request, message));
                let is_complete = || {
                    self.open_sends.borrow_mut().back_mut().map_or(Ok(true), |(request, _)| self.is_complete(request))
                };
                while !is_complete()? {
                    self.check_for_failure().await?;
                    pause().await;
                }
                message = self.open_sends.borrow_mut().pop_back().map(|(_, message)| message).unwrap_or_default();
            }
            note_progress().await;
            Ok(())
        })
    }

    fn receive(&self, from: u32) -> TransportFuture<'_, Vec<u8>> {
        Box::pin(async move {
            if self.tag.get() == ORDERED_TAG {
                fault::may_panic("message");
            }
            let mut message = Vec::new();
            loop {
                self.check_for_failure().await?;
                let start = message.len();
                match self.take(from as c_int, self.tag.get(), &mut message).await? {
                    Some(_) if message.len() - start < CHUNK_BYTES => return Ok(message),
                    Some(_) => {}
                    None => pause().await,
                }
            }
        })
    }

    fn start_send(&self, to: u32, batch: Vec<u8>) -> Outcome<()> {
        fault::may_panic("batch");
        self.failure.borrow().clone().map_or(Ok(()), Err)?;
        self.start_sending(SendKind::Standard, to, BATCH_TAG, batch)?;
        self.release_completed_sends()
    }

    fn try_receive_any(&self) -> TransportFuture<'_, Option<(u32, Vec<u8>)>> {
        Box::pin(async move {
            self.check_for_failure().await?;
            self.take_any(BATCH_TAG).await
        })
    }

    fn receive_any_or_time_out(&self) -> TransportFuture<'_, Option<(u32, Vec<u8>)>> {
        Box::pin(async move {
            let start = Instant::now();
            loop {
                match self.try_receive_any().await? {
                    None if start.elapsed() <= SILENCE_LIMIT => pause().await,
                    batch => return Ok(batch),
                }
            }
        })
    }
}
