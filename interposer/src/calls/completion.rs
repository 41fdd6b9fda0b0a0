//! Waiting for and testing requests (MPI 5.0, sections 3.7.3 and 3.7.5).
//!
//! Completion overwrites a request's handle, so the handles are copied first. Where threads call MPI at once, the
//! handle may even be reused before the call returns; there, what is known of each request is taken out first too.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use popmeter_profile::with_thread;

use crate::arguments::{Handle, Handles, Ints, STATUS_WORDS, StatusArgument};
use crate::calls::requests::{self, REQUEST_WORDS, Request};
use crate::context::{Context, SUCCESS, note_poll};

/// How a call tells which requests it has completed.
#[derive(Clone, Copy)]
pub enum Which {
    All,
    AllIf { flag: Ints },
    One { index: Ints, flag: Option<Ints> },
    Some { count: Ints, indices: Ints },
}

impl Which {
    /// How many statuses the call has filled in, or `None` if it was a test that found nothing.
    ///
    /// # Safety
    /// The call must have set its results.
    #[inline(always)]
    unsafe fn completed(self, requests: usize) -> Option<usize> {
        // SAFETY: the caller vouches for it. A negative index or count means that no request was active.
        unsafe {
            match self {
                Self::All => Some(requests),
                Self::AllIf { flag } => (flag.get(0) != 0).then_some(requests),
                Self::One { flag: Some(flag), .. } if flag.get(0) == 0 => None,
                Self::One { index, .. } => Some((index.get(0) >= 0).into()),
                Self::Some { count, .. } => {
                    Some(count.get(0)).filter(|&count| count != 0).map(|count| count.max(0) as usize)
                }
            }
        }
    }

    /// The request that status number `nth` belongs to.
    ///
    /// # Safety
    /// `nth` must be less than `completed`.
    #[inline(always)]
    unsafe fn request(self, nth: usize) -> usize {
        match self {
            Self::All | Self::AllIf { .. } => nth,
            // SAFETY: the caller vouches for it.
            Self::One { index: indices, .. } | Self::Some { indices, .. } => unsafe { indices.get(nth) as usize },
        }
    }
}

/// Takes the thread's scratch space, with at least this many words. It goes back into `Thread::scratch`.
#[inline(always)]
pub fn scratch(words: usize) -> Option<Vec<u64>> {
    with_thread(|thread| {
        let mut scratch = std::mem::take(&mut thread.scratch);
        if scratch.len() < words {
            scratch.try_reserve(words - scratch.len())?;
            scratch.resize(words, 0);
        }
        Ok(scratch)
    })
}

/// The requests of one call, as they were before it.
struct Pending<'a> {
    handles: &'a mut [u64],
    /// Empty unless threads call MPI at once.
    taken: &'a mut [[u64; REQUEST_WORDS]],
}

impl Pending<'_> {
    #[inline(always)]
    fn slot(&self, index: usize) -> Option<&'static requests::Slot> {
        requests::slot(Handle(self.handles[index] as usize))
    }

    #[inline(always)]
    fn take_out(&mut self) {
        for index in 0..self.taken.len() {
            let slot = self.slot(index);
            self.taken[index] = slot.map(requests::Slot::get).unwrap_or_default();
            // The handle of a persistent request stays its own.
            slot.filter(|_| !Request::from(self.taken[index]).is_persistent()).inspect(|slot| slot.set_first(0));
        }
    }

    /// Marks a request as completed, and returns it as it was.
    #[inline(always)]
    fn retire(&mut self, index: usize) -> Option<Request> {
        let taken = self.taken.get_mut(index).map(|words| Request::from(std::mem::take(words)));
        let request = match taken.filter(|request| !request.is_persistent()) {
            Some(request) => request,
            None => {
                let slot = self.slot(index)?;
                let request = Request::from(slot.get());
                request.retire(slot);
                request
            }
        };
        request.release(Handle(self.handles[index] as usize));
        Some(request)
    }

    #[inline(always)]
    fn put_back(&self) {
        for (index, &words) in self.taken.iter().enumerate().filter(|(_, words)| words[0] != 0) {
            self.slot(index).inspect(|slot| slot.set(words));
        }
    }
}

/// `which` is a closure so that each call gets a copy of this that is made for it.
#[inline(always)]
pub fn complete(
    cx: Context,
    count: i64,
    requests: Handles,
    statuses: StatusArgument,
    which: impl Fn() -> Which,
) -> c_int {
    let Some(visit) = cx.enter() else { return crate::context::forward(cx.call) };
    let count = if requests.is_null() { 0 } else { count.max(0) as usize };
    let status_words = cx.mpi.abi.status_size.div_ceil(8) * if statuses.many { count.max(1) } else { 1 };
    let taken_words = if cx.mpi.concurrent.load(Ordering::Relaxed) { REQUEST_WORDS * count } else { 0 };
    let (words, mut few, mut many) = (status_words + count + taken_words, [0; 16], None);
    let scratch = match few.get_mut(..words) {
        Some(few) => few,
        None => {
            let Some(scratch) = scratch(words) else { return cx.run_timed(visit) };
            &mut many.insert(scratch)[..]
        }
    };
    let (room, rest) = scratch.split_at_mut(status_words);
    let (handles, rest) = rest.split_at_mut(count);
    for (index, handle) in handles.iter_mut().enumerate() {
        // SAFETY: the program has passed `count` requests.
        *handle = unsafe { requests.get(index) }.0 as u64;
    }
    let mut pending = Pending { handles, taken: rest[..taken_words].as_chunks_mut().0 };
    pending.take_out();
    // SAFETY: `room` was sized for the statuses, and `scratch` outlives the call.
    let statuses = unsafe { statuses.observe(cx, room.as_mut_ptr()) };

    let result = cx.run(
        visit,
        #[inline(always)]
        |thread, result| {
            // SAFETY: the function takes an error code.
            let partly = result != SUCCESS
                && unsafe { cx.mpi.ask(cx.mpi.functions.error_class, Handle(result as usize)) }
                    == cx.mpi.abi.err_in_status;
            // SAFETY: in both cases the call has set its results.
            let completed = if result == SUCCESS || partly { unsafe { which().completed(count) } } else { Some(0) };
            note_poll(thread, visit.tally(), completed.is_none());
            for nth in 0..completed.unwrap_or(0) {
                // SAFETY: the call has filled in this many indices and statuses.
                let (index, status) = unsafe { (which().request(nth), statuses.get(nth)) };
                if let Some(request) = (!partly || status.error == SUCCESS).then(|| pending.retire(index)).flatten() {
                    request.count_completion(thread, visit.tally(), status);
                }
            }
            // A request that failed is gone too, though it moved nothing that can be counted.
            for index in 0..if result == SUCCESS { 0 } else { count } {
                // SAFETY: the program has passed `count` requests.
                if unsafe { requests.get(index) }.0 as u64 != pending.handles[index] {
                    pending.retire(index);
                }
            }
            pending.put_back();
            Ok(())
        },
    );
    if let Some(scratch) = many {
        with_thread(|thread| Ok(std::mem::replace(&mut thread.scratch, scratch)));
    }
    result
}

/// `MPI_Request_get_status` and its kin. The program may free what they find complete, without waiting for it.
/// `request` gives the handle at an index below `count`.
pub fn look(
    cx: Context,
    count: i64,
    request: &dyn Fn(usize) -> Handle,
    statuses: StatusArgument,
    found: Ints,
    which: Which,
) -> c_int {
    if statuses.many && statuses.is_ignored(cx.mpi.abi) {
        return cx.polls_and(Some(found), &|_, _| Ok(()));
    }
    let mut room = [0; STATUS_WORDS];
    // SAFETY: `room` stands in for one status only, and outlives the call.
    let statuses = unsafe { statuses.observe(cx, room.as_mut_ptr()) };
    cx.polls_and(Some(found), &|_, _| {
        // SAFETY: the call has succeeded, and so has filled in this many indices and statuses.
        unsafe {
            for nth in 0..which.completed(count.max(0) as usize).unwrap_or(0) {
                requests::note_outcome(request(which.request(nth)), statuses.get(nth));
            }
        }
        Ok(())
    })
}

pub fn look_at_many(
    cx: Context,
    count: i64,
    requests: Handles,
    statuses: StatusArgument,
    found: Ints,
    which: Which,
) -> c_int {
    // SAFETY: the program has passed `count` requests.
    look(cx, count, &|index| unsafe { requests.get(index) }, statuses, found, which)
}
