//! Waiting for and testing requests (MPI 5.0, sections 3.7.3 and 3.7.5).
//!
//! Completion overwrites a request's handle, so the handles are copied first. Where threads call MPI at once, the
//! handle may even be reused before the call returns; there, what is known of each request is taken out first too.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering;

use popmeter_profile::{Tally, Thread, Visit, leave_and, with_thread};

use crate::arguments::{Handle, Handles, Ints, STATUS_WORDS, Status, StatusArgument};
use crate::calls::requests::{self, REQUEST_WORDS, Request};
use crate::context::{Context, SUCCESS};

/// For so many requests, the stack has room.
const FEW: usize = 8;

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
    handles: &'a [u64],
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
            let is_taken = self.taken[index][0] != 0 && !Request::from(self.taken[index]).is_persistent();
            slot.filter(|_| is_taken).inspect(|slot| slot.set_first(0));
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

    /// The call must have filled in status number `nth`.
    #[inline(never)]
    fn complete(&mut self, index: usize, thread: &mut Thread, tally: &Tally, statuses: Status, nth: usize) {
        // SAFETY: the caller vouches for it.
        self.retire(index).inspect(|request| request.count_completion(thread, tally, unsafe { statuses.get(nth) }));
    }

    #[inline(always)]
    fn put_back(&self) {
        for (index, &words) in self.taken.iter().enumerate().filter(|(_, words)| words[0] != 0) {
            self.slot(index).inspect(|slot| slot.set(words));
        }
    }
}

/// The arguments of a call that completes requests.
#[derive(Clone, Copy)]
pub struct Completion(pub i64, pub Handles, pub StatusArgument, pub Which);

/// Each call gets a copy of this that is made for it. Its arguments are read again after it, which spares registers.
#[inline(always)]
pub fn complete(cx: Context, arguments: impl Fn(Context) -> Completion + Copy) -> c_int {
    let Some(visit) = cx.enter() else { return crate::context::forward(cx.call) };
    let Completion(count, requests, statuses, _) = arguments(cx);
    if count as usize > FEW || requests.is_null() || cx.mpi.concurrent.load(Ordering::Relaxed) {
        return complete_many(cx.copy(), visit, &arguments);
    }
    let (mut room, mut handles) = (MaybeUninit::<[u64; FEW * STATUS_WORDS]>::uninit(), [MaybeUninit::uninit(); FEW]);
    let handles = &mut handles[..count as usize];
    // SAFETY: the program has passed `count` requests, so each handle is set. `room` fits their statuses.
    let handles = unsafe {
        requests.each(handles.len(), |index, handle| _ = handles[index].write(handle.0 as u64));
        statuses.observe(cx, room.as_mut_ptr().cast());
        handles.assume_init_ref()
    };
    run(cx, visit, arguments, handles, &mut [])
}

type Arguments<'a> = &'a dyn Fn(Context) -> Completion;

#[inline(never)]
fn complete_many(cx: Context, visit: Visit, arguments: Arguments<'_>) -> c_int {
    let Completion(count, requests, statuses, which) = arguments(cx);
    let count = if requests.is_null() { 0 } else { count.max(0) as usize };
    let status_words = STATUS_WORDS * if statuses.many { count.max(1) } else { 1 };
    let taken_words = if cx.mpi.concurrent.load(Ordering::Relaxed) { REQUEST_WORDS * count } else { 0 };
    let (words, mut few, mut many) = (status_words + count + taken_words, [0; 32], None);
    let scratch = match few.get_mut(..words) {
        Some(few) => few,
        None => {
            let Some(scratch) = scratch(words) else { return cx.run_timed(visit) };
            &mut many.insert(scratch)[..]
        }
    };
    let (room, rest) = scratch.split_at_mut(status_words);
    let (handles, rest) = rest.split_at_mut(count);
    // SAFETY: the program has passed `count` requests. `room` fits their statuses, and outlives the call.
    let statuses = unsafe {
        requests.each(count, |index, handle| handles[index] = handle.0 as u64);
        statuses.observe(cx, room.as_mut_ptr());
        arguments(cx).2
    };
    let taken = rest[..taken_words].as_chunks_mut().0;
    Pending { handles, taken }.take_out();
    let known = Completion(count as i64, requests, statuses, which);
    let result = run(cx, visit, move |_| known, handles, taken);
    many.and_then(|scratch| with_thread(|thread| Ok(std::mem::replace(&mut thread.scratch, scratch))));
    result
}

/// Makes the call, whose statuses are observed, and leaves it.
#[inline(always)]
fn run(
    cx: Context,
    visit: Visit,
    arguments: impl Fn(Context) -> Completion + Copy,
    handles: &[u64],
    taken: &mut [[u64; REQUEST_WORDS]],
) -> c_int {
    let result = cx.run(visit);
    if result != SUCCESS {
        return count_failure(cx.copy(), visit, &arguments, Pending { handles, taken }, result);
    }
    // SAFETY: the call has set its results.
    let completed = unsafe { arguments(cx).3.completed(handles.len()) };
    leave_and(
        visit,
        completed.is_none(),
        #[inline(always)]
        move |thread| {
            for nth in 0..completed.unwrap_or(0) {
                let Completion(.., statuses, which) = arguments(cx);
                let statuses = statuses.observed(&cx.mpi.abi);
                // SAFETY: the call has filled in this many indices and statuses.
                let (index, status) = unsafe {
                    (
                        which.request(nth),
                        #[inline(always)]
                        move || statuses.get(nth),
                    )
                };
                let handle = Handle(handles[index] as usize);
                if !(taken.is_empty() && requests::complete_if_plain(handle, thread, visit.tally(), status)) {
                    Pending { handles, taken }.complete(index, thread, visit.tally(), statuses, nth);
                }
            }
            Pending { handles, taken }.put_back();
            Ok(())
        },
    );
    result
}

#[cold]
fn count_failure(cx: Context, visit: Visit, arguments: Arguments<'_>, mut pending: Pending<'_>, error: c_int) -> c_int {
    let (Completion(_, requests, statuses, which), mpi) = (arguments(cx), cx.mpi);
    let statuses = statuses.observed(&mpi.abi);
    // SAFETY: the function takes an error code. With this class, the call has set its results.
    let completed = unsafe {
        let class = mpi.ask(mpi.functions.error_class, Handle(error as usize));
        if class == mpi.abi.err_in_status { which.completed(pending.handles.len()) } else { Some(0) }
    };
    leave_and(visit, completed.is_none(), |thread| {
        for nth in 0..completed.unwrap_or(0) {
            // SAFETY: the call has filled in this many indices and statuses.
            let (index, status) = unsafe { (which.request(nth), statuses.get(nth)) };
            if status.error == SUCCESS {
                pending.complete(index, thread, visit.tally(), statuses, nth);
            }
        }
        // A request that failed is gone too, though it moved nothing that can be counted.
        for index in 0..pending.handles.len() {
            // SAFETY: the program has passed that many requests.
            if unsafe { requests.get(index) }.0 as u64 != pending.handles[index] {
                pending.retire(index);
            }
        }
        pending.put_back();
        Ok(())
    });
    error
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
    if statuses.many && statuses.is_ignored(&cx.mpi.abi) {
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
