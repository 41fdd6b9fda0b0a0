//! Waiting for and testing requests (MPI 5.0, sections 3.7.3 and 3.7.5).
//!
//! Completion overwrites a request's handle, so the handles are copied first. Where threads call MPI at once, the
//! handle may even be reused before the call returns; there, what is known of each request is taken out first too.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering;

use popmeter_profile::{NodeMetrics, Thread, Visit, leave_and, with_thread};

use crate::adapters::mpi::library::arguments::{Handles, Ints, STATUS_WORDS, StatusArgument, StatusPointer};
use crate::adapters::mpi::library::handle::{Handle, SUCCESS};
use crate::adapters::mpi::traffic::requests;
use crate::adapters::mpi::traffic::requests::{REQUEST_WORDS, RequestState};
use crate::adapters::mpi::wrapper::{CallContext, forward};

/// For so many requests, the stack has room.
const FEW: usize = 8;

/// How a call tells which requests it has completed.
#[derive(Clone, Copy)]
pub enum CompletionKind {
    All,
    AllIf { flag: Ints },
    One { index: Ints, flag: Option<Ints> },
    Some { count: Ints, indices: Ints },
}

impl CompletionKind {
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
        let mut scratch = std::mem::take(&mut thread.mpi.scratch);
        if scratch.len() < words {
            scratch.try_reserve(words - scratch.len())?;
            scratch.resize(words, 0);
        }
        Ok(scratch)
    })
}

/// The requests of one call, as they were before it.
struct PendingRequests<'a> {
    handles: &'a [u64],
    /// Empty unless threads call MPI at once.
    taken: &'a mut [[u64; REQUEST_WORDS]],
}

impl PendingRequests<'_> {
    #[inline(always)]
    fn slot(&self, index: usize) -> Option<&'static requests::RequestSlot> {
        requests::slot(Handle(self.handles[index] as usize))
    }

    #[inline(always)]
    fn take_out(&mut self) {
        for index in 0..self.taken.len() {
            let slot = self.slot(index);
            self.taken[index] = slot.map(requests::RequestSlot::get).unwrap_or_default();
            // The handle of a persistent request stays its own.
            let is_taken = self.taken[index][0] != 0 && !RequestState::from(self.taken[index]).is_persistent();
            if is_taken && let Some(slot) = slot {
                slot.set_first(0);
            }
        }
    }

    /// Marks a request as completed, and returns it as it was.
    #[inline(always)]
    fn retire(&mut self, index: usize) -> Option<RequestState> {
        let taken = self.taken.get_mut(index).map(|words| RequestState::from(std::mem::take(words)));
        let request = match taken.filter(|request| !request.is_persistent()) {
            Some(request) => request,
            None => {
                let slot = self.slot(index)?;
                let request = RequestState::from(slot.get());
                request.retire(slot);
                request
            }
        };
        request.release(Handle(self.handles[index] as usize));
        Some(request)
    }

    /// The call must have filled in status number `nth`.
    #[inline(never)]
    unsafe fn complete(
        &mut self,
        index: usize,
        thread: &mut Thread,
        metrics: &NodeMetrics,
        statuses: StatusPointer,
        nth: usize,
    ) {
        if let Some(request) = self.retire(index) {
            // SAFETY: the caller vouches for it.
            request.count_completion(thread, metrics, unsafe { statuses.get(nth) });
        }
    }

    #[inline(always)]
    fn put_back(&self) {
        for (index, &words) in self.taken.iter().enumerate().filter(|(_, words)| words[0] != 0) {
            if let Some(slot) = self.slot(index) {
                slot.set(words);
            }
        }
    }
}

/// The arguments of a call that completes requests.
#[derive(Clone, Copy)]
pub struct CompletionArguments {
    count: i64,
    requests: Handles,
    statuses: StatusArgument,
    which: CompletionKind,
}

impl CompletionArguments {
    #[inline(always)]
    pub fn new(count: i64, requests: Handles, statuses: StatusArgument, which: CompletionKind) -> Self {
        Self { count, requests, statuses, which }
    }
}

/// Each call gets a copy of this that is made for it. Its arguments are read again after it, which spares registers.
#[inline(always)]
pub fn complete(cx: CallContext, arguments: impl Fn(CallContext) -> CompletionArguments + Copy) -> c_int {
    let Some(visit) = cx.enter() else { return forward(cx.call) };
    let CompletionArguments { count, requests, statuses, .. } = arguments(cx);
    if count as usize > FEW || requests.is_null() || cx.mpi.concurrent.load(Ordering::Relaxed) {
        return complete_many(cx.copy(), visit, &arguments);
    }
    let mut room = MaybeUninit::<[u64; FEW * STATUS_WORDS]>::uninit();
    let mut handles = [MaybeUninit::uninit(); FEW];
    let handles = &mut handles[..count as usize];
    // SAFETY: the program has passed `count` requests, so each handle is set. `room` fits their statuses.
    let handles = unsafe {
        requests.each(handles.len(), |index, handle| _ = handles[index].write(handle.0 as u64));
        statuses.observe(cx.call, &cx.mpi.abi, room.as_mut_ptr().cast());
        handles.assume_init_ref()
    };
    run(cx, visit, arguments, handles, &mut [])
}

type ReadArguments<'a> = &'a dyn Fn(CallContext) -> CompletionArguments;

#[inline(never)]
fn complete_many(cx: CallContext, visit: Visit, arguments: ReadArguments<'_>) -> c_int {
    let CompletionArguments { count, requests, statuses, which } = arguments(cx);
    let count = if requests.is_null() { 0 } else { count.max(0) as usize };
    let status_words = STATUS_WORDS * if statuses.many { count.max(1) } else { 1 };
    let taken_words = if cx.mpi.concurrent.load(Ordering::Relaxed) { REQUEST_WORDS * count } else { 0 };
    let words = status_words + count + taken_words;
    let mut few = [0; 32];
    let mut many = None;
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
        statuses.observe(cx.call, &cx.mpi.abi, room.as_mut_ptr());
        arguments(cx).statuses
    };
    let taken = rest[..taken_words].as_chunks_mut().0;
    PendingRequests { handles, taken }.take_out();
    let known = CompletionArguments::new(count as i64, requests, statuses, which);
    let result = run(cx, visit, move |_| known, handles, taken);
    if let Some(scratch) = many {
        with_thread(|thread| Ok(std::mem::replace(&mut thread.mpi.scratch, scratch)));
    }
    result
}

/// Makes the call, whose statuses are observed, and leaves it.
#[inline(always)]
fn run(
    cx: CallContext,
    visit: Visit,
    arguments: impl Fn(CallContext) -> CompletionArguments + Copy,
    handles: &[u64],
    taken: &mut [[u64; REQUEST_WORDS]],
) -> c_int {
    let result = cx.run(visit);
    if result != SUCCESS {
        return count_failure(cx.copy(), visit, &arguments, PendingRequests { handles, taken }, result);
    }
    // SAFETY: the call has set its results.
    let completed = unsafe { arguments(cx).which.completed(handles.len()) };
    leave_and(
        visit,
        completed.is_none(),
        #[inline(always)]
        move |thread| {
            for nth in 0..completed.unwrap_or(0) {
                let CompletionArguments { statuses, which, .. } = arguments(cx);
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
                if !(taken.is_empty() && requests::complete_if_plain(handle, thread, visit.metrics(), status)) {
                    // SAFETY: `nth` is below the number of statuses that the call has filled in.
                    unsafe {
                        PendingRequests { handles, taken }.complete(index, thread, visit.metrics(), statuses, nth)
                    };
                }
            }
            PendingRequests { handles, taken }.put_back();
            Ok(())
        },
    );
    result
}

#[cold]
fn count_failure(
    cx: CallContext,
    visit: Visit,
    arguments: ReadArguments<'_>,
    mut pending: PendingRequests<'_>,
    error: c_int,
) -> c_int {
    let CompletionArguments { requests, statuses, which, .. } = arguments(cx);
    let mpi = cx.mpi;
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
                // SAFETY: `nth` is below the number of statuses that the call has filled in.
                unsafe { pending.complete(index, thread, visit.metrics(), statuses, nth) };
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
pub fn get_status(
    cx: CallContext,
    count: i64,
    request: &dyn Fn(usize) -> Handle,
    statuses: StatusArgument,
    found: Ints,
    which: CompletionKind,
) -> c_int {
    if statuses.many && statuses.is_ignored(&cx.mpi.abi) {
        return cx.polls_and(Some(found), &|_, _| Ok(()));
    }
    let mut room = [0; STATUS_WORDS];
    // SAFETY: `room` stands in for one status only, and outlives the call.
    let statuses = unsafe { statuses.observe(cx.call, &cx.mpi.abi, room.as_mut_ptr()) };
    cx.polls_and(Some(found), &|_, _| {
        // SAFETY: the call has succeeded, and so has filled in this many indices and statuses.
        unsafe {
            for nth in 0..which.completed(count.max(0) as usize).unwrap_or(0) {
                requests::note_status(request(which.request(nth)), statuses.get(nth));
            }
        }
        Ok(())
    })
}

pub fn get_status_of_many(
    cx: CallContext,
    count: i64,
    requests: Handles,
    statuses: StatusArgument,
    found: Ints,
    which: CompletionKind,
) -> c_int {
    // SAFETY: the program has passed `count` requests.
    get_status(cx, count, &|index| unsafe { requests.get(index) }, statuses, found, which)
}
