//! The transport over MPI, on a communicator of popmeter's own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::c_int;
use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use popmeter_transport::{Failure, Mailbox, Outcome, Transport};

use crate::arguments::{Handle, STATUS_WORDS, Status};
use crate::context::SUCCESS;
use crate::library::{Mpi, out};
use popmeter_profile::entry::call;

/// Open MPI sends the messages of `MPI_Comm_create_group` with this tag on the parent. Any MPI allows up to 32767.
const CREATION_TAG: usize = 32_609;
const ORDERED: usize = 0;
const POST: usize = 1;
const LULL: Duration = Duration::from_secs(1);
/// Longer messages go in pieces, as counts are `int`s.
const PIECE: usize = 1 << 30;

pub struct Link {
    pub mpi: &'static Mpi,
    comm: Handle,
    rank: u32,
    size: u32,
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
            let (rank, size) = (mpi.ask(functions.comm_rank, comm), mpi.ask(functions.comm_size, comm));
            Some(Self { mpi, comm, rank: rank as u32, size: size as u32, posted: RefCell::default() })
        }
    }

    /// All post must have been collected.
    pub fn close(mut self) {
        while !self.posted.get_mut().is_empty() && self.release_letters().is_ok() {
            std::thread::yield_now();
        }
        self.posted.take().into_iter().for_each(std::mem::forget);
        // SAFETY: the communicator is ours, and is not used again.
        unsafe { call(self.mpi.functions.comm_free, [out(&mut self.comm.0)]) };
    }

    fn check(&self, code: c_int) -> Outcome<()> {
        if code == SUCCESS { Ok(()) } else { Err(Failure { rank: self.rank, reason: format!("MPI error {code}") }) }
    }

    fn release_letters(&self) -> Outcome<()> {
        let mut posted = self.posted.borrow_mut();
        while let Some((request, _)) = posted.front_mut() {
            let mut done: c_int = 0;
            // SAFETY: the request is ours and active.
            self.check(unsafe {
                call(self.mpi.functions.test, [out(request), out(&mut done), self.mpi.abi.status_ignore])
            })?;
            if done == 0 {
                break;
            }
            posted.pop_front();
        }
        Ok(())
    }

    /// Repeats `test`, which gets a place for a flag, until it sets that.
    async fn until(&self, mut test: impl FnMut(usize) -> c_int) -> Outcome<()> {
        poll_fn(|context| {
            let mut done: c_int = 0;
            let result = self.check(test(out(&mut done)));
            if result.is_ok() && done == 0 {
                return Poll::Pending;
            }
            context.waker().wake_by_ref();
            Poll::Ready(result)
        })
        .await
    }

    /// # Safety
    /// `function` must be `MPI_Issend` or `MPI_Irecv`, and the future must be driven to its end.
    async unsafe fn transfer(&self, function: usize, bytes: &mut [u8], peer: u32, tag: usize) -> Outcome<()> {
        let (mpi, mut request) = (self.mpi, 0usize);
        let arguments =
            [bytes.as_mut_ptr() as usize, bytes.len(), mpi.byte.0, peer as usize, tag, self.comm.0, out(&mut request)];
        // SAFETY: `bytes` stays borrowed until the request is complete.
        unsafe {
            self.check(call(function, arguments))?;
            self.until(|done| call(mpi.functions.test, [out(&mut request), done, mpi.abi.status_ignore])).await
        }
    }

    async fn next_length(&self, from: u32) -> Outcome<usize> {
        let mut status = [0; STATUS_WORDS];
        // SAFETY: the arguments are those of `MPI_Iprobe`, which fills in the status once it sets the flag.
        unsafe {
            let probe =
                |found| call(self.mpi.functions.iprobe, [from as usize, ORDERED, self.comm.0, found, out(&mut status)]);
            self.until(probe).await?;
            Ok(Status::at(&status, self.mpi.abi).get(0).bytes as usize)
        }
    }
}

impl Link {
    /// The next letter, unless `gives_up` says so first.
    async fn next_letter(&self, gives_up: impl Fn() -> bool) -> Outcome<Option<(u32, Vec<u8>)>> {
        let (mpi, mut status, mut found) = (self.mpi, [0; STATUS_WORDS], 0 as c_int);
        poll_fn(|_| {
            let arguments = [mpi.abi.any_source as usize, POST, self.comm.0, out(&mut found), out(&mut status)];
            // SAFETY: the arguments are those of `MPI_Iprobe`.
            let result = self.check(unsafe { call(mpi.functions.iprobe, arguments) });
            if result.is_ok() && found == 0 && !gives_up() { Poll::Pending } else { Poll::Ready(result) }
        })
        .await?;
        if found == 0 {
            return Ok(None);
        }
        // SAFETY: the probe has filled in the status, and the executor never drops a future.
        unsafe {
            let status = Status::at(&status, mpi.abi).get(0);
            let (from, mut letter) = (status.source as u32, vec![0; status.bytes as usize]);
            self.transfer(mpi.functions.irecv, &mut letter, from, POST).await?;
            Ok(Some((from, letter)))
        }
    }
}

impl Mailbox for Link {
    fn post(&self, to: u32, letter: Vec<u8>) -> Outcome<()> {
        let (mut request, length) = (0usize, c_int::try_from(letter.len()));
        let length = length.map_err(|_| Failure { rank: self.rank, reason: "a message is too long".into() })?;
        let arguments = [
            letter.as_ptr() as usize,
            length as usize,
            self.mpi.byte.0,
            to as usize,
            POST,
            self.comm.0,
            out(&mut request),
        ];
        // SAFETY: the letter is kept until its request is complete.
        self.check(unsafe { call(self.mpi.functions.isend, arguments) })?;
        self.posted.borrow_mut().push_back((request, letter));
        self.release_letters()
    }

    async fn collect(&self) -> Outcome<Option<(u32, Vec<u8>)>> {
        self.next_letter(|| true).await
    }

    async fn await_post(&self) -> Outcome<Option<(u32, Vec<u8>)>> {
        let start = Instant::now();
        self.next_letter(|| start.elapsed() > LULL).await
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
        // The last piece is the one that is not full, so it may be empty.
        for start in (0..=message.len()).step_by(PIECE) {
            let end = message.len().min(start + PIECE);
            // SAFETY: the executor never drops a future.
            unsafe { self.transfer(self.mpi.functions.issend, &mut message[start..end], to, ORDERED).await? };
        }
        Ok(())
    }

    async fn receive(&self, from: u32) -> Outcome<Vec<u8>> {
        let mut message = Vec::new();
        loop {
            let (start, length) = (message.len(), self.next_length(from).await?);
            message.resize(start + length, 0);
            // SAFETY: as above.
            unsafe { self.transfer(self.mpi.functions.irecv, &mut message[start..], from, ORDERED).await? };
            if length < PIECE {
                return Ok(message);
            }
        }
    }
}
