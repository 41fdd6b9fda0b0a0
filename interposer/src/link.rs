//! The transport over MPI, on a communicator of popmeter's own.

use std::ffi::c_int;
use std::future::poll_fn;
use std::task::Poll;

use popmeter_transport::{Failure, Outcome, Transport};

use crate::arguments::{Handle, STATUS_WORDS, Status};
use crate::context::SUCCESS;
use crate::library::{Mpi, out};
use popmeter_profile::entry::call;

/// Open MPI sends the messages of `MPI_Comm_create_group` with this tag on the parent. Any MPI allows up to 32767.
const CREATION_TAG: usize = 32_609;
const TAG: usize = 0;
/// Longer messages go in pieces, as counts are `int`s.
const PIECE: usize = 1 << 30;

pub struct Link {
    pub mpi: &'static Mpi,
    comm: Handle,
    rank: u32,
    size: u32,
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
            Some(Self { mpi, comm, rank: rank as u32, size: size as u32 })
        }
    }

    pub fn close(mut self) {
        // SAFETY: the communicator is ours, and is not used again.
        unsafe { call(self.mpi.functions.comm_free, [out(&mut self.comm.0)]) };
    }

    fn check(&self, code: c_int) -> Outcome<()> {
        if code == SUCCESS { Ok(()) } else { Err(Failure { rank: self.rank, reason: format!("MPI error {code}") }) }
    }

    /// Repeats `test`, which gets a place for a flag, until it sets that.
    async fn until(&self, mut test: impl FnMut(usize) -> c_int) -> Outcome<()> {
        poll_fn(|_| {
            let mut done: c_int = 0;
            let result = self.check(test(out(&mut done)));
            if result.is_ok() && done == 0 { Poll::Pending } else { Poll::Ready(result) }
        })
        .await
    }

    /// # Safety
    /// `function` must be `MPI_Issend` or `MPI_Irecv`, and the future must be driven to its end.
    async unsafe fn transfer(&self, function: usize, bytes: &mut [u8], peer: u32) -> Outcome<()> {
        let (mpi, mut request) = (self.mpi, 0usize);
        let arguments =
            [bytes.as_mut_ptr() as usize, bytes.len(), mpi.byte.0, peer as usize, TAG, self.comm.0, out(&mut request)];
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
                |found| call(self.mpi.functions.iprobe, [from as usize, TAG, self.comm.0, found, out(&mut status)]);
            self.until(probe).await?;
            Ok(Status::at(&status, self.mpi.abi).get(0).bytes as usize)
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
        // The last piece is the one that is not full, so it may be empty.
        for start in (0..=message.len()).step_by(PIECE) {
            let end = message.len().min(start + PIECE);
            // SAFETY: the executor never drops a future.
            unsafe { self.transfer(self.mpi.functions.issend, &mut message[start..end], to).await? };
        }
        Ok(())
    }

    async fn receive(&self, from: u32) -> Outcome<Vec<u8>> {
        let mut message = Vec::new();
        loop {
            let (start, length) = (message.len(), self.next_length(from).await?);
            message.resize(start + length, 0);
            // SAFETY: as above.
            unsafe { self.transfer(self.mpi.functions.irecv, &mut message[start..], from).await? };
            if length < PIECE {
                return Ok(message);
            }
        }
    }
}
