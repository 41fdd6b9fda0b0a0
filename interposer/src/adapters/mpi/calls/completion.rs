//! Waiting for and testing requests (MPI 5.0, sections 3.7.3 and 3.7.5).
//!
//! Completion overwrites a request's handle, so the handles are copied before the call. Where threads call MPI at once,
//! another thread may even get the handle for a new request before the call returns. There, the state of each request
//! is also taken out of its slot before the call, and put back if the request has not completed.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering;

use popmeter_primitives::reserve_on_own_stack;
use popmeter_profile::{NodeMetrics, Thread, Visit, leave_and, with_thread};

use crate::adapters::mpi::library::arguments::{Handles, Ints, STATUS_WORDS, StatusArgument, StatusPointer};
use crate::adapters::mpi::library::handle::{Handle, SUCCESS};
use crate::adapters::mpi::traffic::requests;
use crate::adapters::mpi::traffic::requests::{REQUEST_WORDS, RequestState};
use crate::adapters::mpi::wrapper::{CallContext, forward};

/// The most requests for which the fast path has room on the stack.
const FEW: usize = 8;

/// How a call tells which requests it has completed.
#[derive(Clone, Copy)]
pub enum CompletionKind {
    /// All of them, as in `MPI_Waitall`.
    All,
    /// All of them if the flag is set, as in `MPI_Testall`.
    AllIf { flag: Ints },
    /// The one at `index`, as in `MPI_Waitany`. A test also has a flag.
    One { index: Ints, flag: Option<Ints> },
    /// Those in `indices`, as in `MPI_Waitsome`.
    Some { count: Ints, indices: Ints },
}

impl CompletionKind {
    /// How many statuses the call has filled in, or `None` if it was a test that found nothing.
    ///
    /// # Safety
    /// The call must have set its results.
    #[inline(always)]
    unsafe fn completed(self, requests: usize) -> Option<usize> {
        // A negative index or count means that no request was active.
        // SAFETY: the caller vouches that the call has set its results.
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

    /// The index of the request that status number `nth` belongs to.
    ///
    /// # Safety
    /// `nth` must be less than the result of [`Self::completed`].
    #[inline(always)]
    unsafe fn request(self, nth: usize) -> usize {
        match self {
            Self::All | Self::AllIf { .. } => nth,
            // SAFETY: the call has set an index for each of its statuses, and the caller vouches that `nth` is one of
            // those.
            Self::One { index: indices, .. } | Self::Some { indices, .. } => unsafe { indices.get(nth) as usize },
        }
    }
}

/// Takes the thread's scratch space, grown to at least `words`. The caller puts it back into `MpiState::scratch` after
/// the real call.
#[inline(always)]
pub fn scratch(words: usize) -> Option<Vec<u64>> {
    with_thread(|thread| {
        let mut scratch = std::mem::take(&mut thread.mpi.scratch);
        if scratch.len() < words {
            let missing = words - scratch.len();
            reserve_on_own_stack(&mut scratch, missing)?;
            scratch.resize(words, 0);
        }
        Ok(scratch)
    })
}

/// The requests of one call, as they were before it.
struct PendingRequests<'a> {
    handles: &'a [u64],
    /// The state of each request, if it was taken out of its slot. This is empty unless threads may call MPI at once.
    taken: &'a mut [[u64; REQUEST_WORDS]],
}

impl PendingRequests<'_> {
    #[inline(always)]
    fn slot(&self, index: usize) -> Option<&'static requests::RequestSlot> {
        requests::slot(Handle(self.handles[index] as usize))
    }

    /// Copies the state of each request to `taken`, and empties the slots of those whose handles MPI may give to
    /// another.
    #[inline(always)]
    fn take_out(&mut self) {
        for index in 0..self.taken.len() {
            let slot = self.slot(index);
            self.taken[index] = slot.map(requests::RequestSlot::get).unwrap_or_default();
            // A persistent request keeps its handle when it completes, so its state stays in the slot.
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

    /// Retires the request at `index`, and counts its completion.
    ///
    /// # Safety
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
        thread.reserve_log(2);
        if let Some(request) = self.retire(index) {
            // SAFETY: the caller vouches that the call has filled in this status.
            request.count_completion(thread, metrics, unsafe { statuses.get(nth) });
        }
    }

    /// Puts the state of the requests that have not completed back into their slots.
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

/// Measures a wait or a test. Each handler gets its own inlined copy of this. `arguments` reads the call's arguments,
/// and is called again after the real call, so that they need no registers during it.
///
/// `WORDS` is the size of the room on the stack: [`words_for`] the number of statuses that [`FEW`] requests would have.
#[inline(always)]
pub fn complete<const WORDS: usize>(
    cx: CallContext,
    arguments: impl Fn(CallContext) -> CompletionArguments + Copy,
) -> c_int {
    let Some(visit) = cx.enter() else { return forward(cx.call) };
    let CompletionArguments { count, requests, statuses, .. } = arguments(cx);
    assert!(WORDS >= words_for(statuses.many));
    let mut room = [MaybeUninit::uninit(); WORDS];
    if count as usize > FEW || requests.is_null() || cx.mpi.concurrent.load(Ordering::Relaxed) {
        popmeter_arch::cold_path();
        // This is the general case. It shares the frame and the room of the fast path, to spare the program's stack.
        let mut scratch = Vec::new();
        let Some(PendingRequests { handles, taken }) = copy_requests(cx.copy(), &arguments, &mut room, &mut scratch)
        else {
            return cx.copy().run_timed(visit);
        };
        let result = run::<false>(cx, visit, arguments, handles, taken);
        if scratch.capacity() > 0 {
            return_scratch(scratch);
        }
        return result;
    }
    let (handles, room) = room.split_at_mut(FEW);
    let handles = &mut handles[..count as usize];
    // SAFETY: the program has passed `count` requests, so each handle is set. `room` fits their statuses.
    let handles = unsafe {
        requests.each(handles.len(), |index, handle| _ = handles[index].write(handle.0 as u64));
        statuses.observe(cx.call, &cx.mpi.abi, room.as_mut_ptr().cast());
        handles.assume_init_ref()
    };
    run::<true>(cx, visit, arguments, handles, &mut [])
}

/// The words that the handles and the statuses of [`FEW`] requests take, if there is a status for each or only one.
pub const fn words_for(has_many_statuses: bool) -> usize {
    FEW + STATUS_WORDS * if has_many_statuses { FEW } else { 1 }
}

type ReadArguments<'a> = &'a dyn Fn(CallContext) -> CompletionArguments;

/// Copies the call's handles, takes out their states if threads may call MPI at once, and has its statuses observed. All
/// that goes into `room`, or else into the thread's scratch space, which is then left in `borrowed`. `None` if there is
/// no memory for that.
#[inline(never)]
fn copy_requests<'a>(
    cx: CallContext,
    arguments: ReadArguments<'_>,
    room: &'a mut [MaybeUninit<u64>],
    borrowed: &'a mut Vec<u64>,
) -> Option<PendingRequests<'a>> {
    let CompletionArguments { count, requests, statuses, .. } = arguments(cx);
    let count = if requests.is_null() { 0 } else { count.max(0) as usize };
    let status_words = STATUS_WORDS * if statuses.many { count.max(1) } else { 1 };
    let taken_words = if cx.mpi.concurrent.load(Ordering::Relaxed) { REQUEST_WORDS * count } else { 0 };
    let length = status_words + count + taken_words;
    let words = match room.get_mut(..length) {
        Some(room) => {
            room.fill(MaybeUninit::new(0));
            // SAFETY: all words have just been set.
            unsafe { room.assume_init_mut() }
        }
        None => {
            *borrowed = scratch(length)?;
            &mut borrowed[..length]
        }
    };
    let (room, rest) = words.split_at_mut(status_words);
    let (handles, taken) = rest.split_at_mut(count);
    // SAFETY: the program has passed `count` requests. `room` fits their statuses, and outlives the call.
    unsafe {
        requests.each(count, |index, handle| handles[index] = handle.0 as u64);
        statuses.observe(cx.call, &cx.mpi.abi, room.as_mut_ptr());
    }
    let mut pending = PendingRequests { handles, taken: taken.as_chunks_mut().0 };
    pending.take_out();
    Some(pending)
}

#[inline(never)]
fn return_scratch(scratch: Vec<u64>) {
    with_thread(|thread| Ok(std::mem::replace(&mut thread.mpi.scratch, scratch)));
}

/// Makes the real call, leaves it, and counts the requests that it has completed. Its statuses must have been observed.
///
/// `IS_FAST` makes the fast path's copy a function of its own to the compiler, which otherwise does not inline all of it.
#[inline(always)]
fn run<const IS_FAST: bool>(
    cx: CallContext,
    visit: Visit,
    arguments: impl Fn(CallContext) -> CompletionArguments + Copy,
    handles: &[u64],
    taken: &mut [[u64; REQUEST_WORDS]],
) -> c_int {
    let result = cx.run();
    if result != SUCCESS {
        return count_failure(cx.copy(), visit, &arguments, PendingRequests { handles, taken }, result);
    }
    // SAFETY: the call has set its results.
    let completed = unsafe { arguments(cx).which.completed(handles.len()) };
    // A loop that tests several requests in turn goes on testing those that it has completed.
    let is_idle_test = || {
        let CompletionArguments { requests, which, .. } = arguments(cx);
        // SAFETY: the program has passed a request for each handle.
        let is_idle = |(index, &before)| unsafe { requests::was_idle(Handle(before as usize), requests.get(index)) };
        matches!(which, CompletionKind::AllIf { .. }) && handles.iter().enumerate().all(is_idle)
    };
    leave_and(
        visit,
        completed.is_none() || is_idle_test(),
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
                let is_in_slot = IS_FAST || taken.is_empty();
                if !(is_in_slot && requests::complete_if_plain(handle, thread, visit.metrics(), status)) {
                    popmeter_arch::cold_path();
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

/// Leaves a call that has returned `error`. With `MPI_ERR_IN_STATUS`, some of its requests may still have completed.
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
    // SAFETY: `MPI_Error_class` takes an error code. With the class `MPI_ERR_IN_STATUS`, the call has set its results.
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
        // A request that has failed is freed too, which shows in its changed handle. It has moved nothing that can be
        // counted.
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

/// `MPI_Request_get_status` and its variants. The program may free a request that they find complete, without waiting
/// for it, so its status is kept. `request` gives the handle at an index below `count`.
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
    // SAFETY: an ignored array of statuses was handled above, so `room` replaces one status at most. It outlives the
    // call.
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
