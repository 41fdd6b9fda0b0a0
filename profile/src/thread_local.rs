//! The one way into the recorder for a wrapper, and the one thread-local pointer behind it.
//!
//! These functions lend out the calling thread's state. They keep out a signal handler that interrupts popmeter's own
//! code, keep `errno`, and turn a panic or a lack of memory into a stop of the recorder. A thread's state is never
//! freed, so calls that the thread makes while it exits still work.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_callpath::{Interruption, Origin};
use popmeter_counters::{is_sample_signal_blocked, monotonic_nanos};
use popmeter_primitives::{Mutex, OutOfMemory, holds_lock, try_leak, try_on_own_stack, without_reentry};

use crate::accounting::counters::EntryKind;
use crate::accounting::thread_profile::RecorderContext;
use crate::entry::InterceptedCall;
use crate::exclusive_cell::{ExclusiveBorrow, ExclusiveCell};
use crate::paradigms::Thread;
use crate::polls::Pause;
use crate::recorder::process::{Recorder, RecorderFault};
use crate::sampler::{SampledTime, ThreadSampler, blocked_time_to_record};
use crate::started_threads::{self, StartedThread};
use crate::thread::site::EventSite;
use crate::thread::state::{ThreadCore, Visit};
use crate::throttle::sleeps::COARSE_CLOCK;

/// What the thread-local pointer points to. The fields that every measured call uses lie at its start.
#[repr(C, align(128))]
struct ThreadLocalState {
    /// This is borrowed while popmeter's own code runs, which keeps out a signal handler that makes a measured call.
    thread: ExclusiveCell<Thread>,
    recorder: &'static Recorder,
    sampler: &'static ThreadSampler,
    /// The address of the thread's `errno`, which saves a call to the C library.
    errno: Cell<*mut c_int>,
}

#[inline(always)]
fn local() -> Option<&'static ThreadLocalState> {
    // SAFETY: the word is null, or `set_local` has set it to a leaked value that only this thread uses.
    unsafe { popmeter_arch::thread_word().cast::<ThreadLocalState>().as_ref() }
}

fn set_local(local: *const ThreadLocalState) {
    // SAFETY: only this module uses the word.
    unsafe { popmeter_arch::set_thread_word(local.cast()) }
}

/// Runs `action` so that the program notices nothing: `errno` is kept, and a fault only stops the recorder.
#[inline(always)]
fn contained<T>(recorder: &Recorder, errno: *mut c_int, action: impl FnOnce() -> Result<T, OutOfMemory>) -> Option<T> {
    // SAFETY: the pointer is to the calling thread's `errno`.
    let saved = unsafe { *errno };
    let result = match catch_unwind(AssertUnwindSafe(action)) {
        Ok(Ok(value)) => Some(value),
        Ok(Err(OutOfMemory)) => {
            recorder.fail(RecorderFault::OutOfMemory);
            None
        }
        Err(panic) => {
            recorder.fail(RecorderFault::Panic(panic));
            None
        }
    };
    // SAFETY: the pointer is to the calling thread's `errno`.
    unsafe { *errno = saved };
    result
}

/// The first 64 helper threads to exit keep a location of their own. The state and the location of each later one are
/// reused by a new thread.
const OWN_LOCATIONS: usize = 64;

/// The state of a thread that has exited, for a new thread to reuse. Without that, memory would grow without bound:
/// libgomp starts new threads for every nested team, and a program may keep starting helper threads too.
struct ExitedThread(&'static ThreadLocalState);

// SAFETY: its thread is gone, so whoever takes it has it alone.
unsafe impl Send for ExitedThread {}

static EXITED_THREADS: Mutex<Vec<ExitedThread>> = Mutex::new(Vec::new());

fn close_counters(local: &ThreadLocalState) {
    if let Some(mut thread) = local.thread.try_borrow_mut() {
        thread.close_counters();
    }
}

unsafe extern "C" fn on_thread_exit(_: *mut c_void) {
    if let Some(local) = attached() {
        contained(local.recorder, local.errno.get(), || try_on_own_stack(|| detach(local)));
    }
}

/// Ends the observation of the calling thread, which is about to exit.
fn detach(local: &'static ThreadLocalState) -> Result<(), OutOfMemory> {
    static HELPERS: AtomicUsize = AtomicUsize::new(0);
    let is_reusable = |thread: &mut Thread| -> Result<bool, OutOfMemory> {
        let is_helper = thread.is_helper_between_calls() && !thread.openmp.is_in_team();
        // The threads of a pool take over each other's locations, so there are as many as have ever run at once.
        let may_be_in_pool = thread.is_followed() && (!thread.has_made_calls || local.sampler.has_worked());
        thread.end_followed()?;
        Ok(thread.openmp.is_idle_worker(thread)
            || (is_helper && (may_be_in_pool || HELPERS.fetch_add(1, Ordering::Relaxed) >= OWN_LOCATIONS)))
    };
    let will_be_reused = local.thread.try_borrow_mut().map_or(Ok(false), |mut thread| is_reusable(&mut thread))?;
    local.sampler.end(will_be_reused);
    close_counters(local);
    if will_be_reused {
        let mut exited = EXITED_THREADS.lock();
        exited.try_reserve(1)?;
        set_local(std::ptr::null());
        exited.push(ExitedThread(local));
    }
    Ok(())
}

/// The key whose destructor is [`on_thread_exit`].
fn exit_key() -> Option<libc::pthread_key_t> {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let mut key = 0;
    // SAFETY: the destructor does not dereference the value.
    *KEY.get_or_init(|| (unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) } == 0).then_some(key))
}

/// Reserves the keys by which the recorder learns that a thread exits. To be called early, since for any but the first
/// 32 keys of a process, the C library calls `malloc` on each thread.
pub fn reserve_thread_key() {
    exit_key();
    started_threads::reserve_key();
}

/// The occasions on which a thread gets its state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attachment {
    /// It makes its first measured call.
    AtCall,
    /// It is followed, and has just started.
    AtStart,
    /// It is followed, and is in the handler of its first signal.
    InHandler,
}

/// Gives the calling thread its state for `recorder`.
#[cold]
#[inline(never)]
pub(crate) fn attach(recorder: &'static Recorder, how: Attachment) -> Option<()> {
    // SAFETY: the function takes no arguments, and always returns the address of the calling thread's `errno`.
    let errno = unsafe { libc::__errno_location() };
    // PAPI calls the program's `malloc` meanwhile, which may be instrumented and so lead here again.
    without_reentry(|| contained(recorder, errno, || try_on_own_stack(|| make_local(recorder, errno, how))))?
}

/// Takes over the state of a thread that has exited, or makes a new one.
fn make_local(recorder: &'static Recorder, errno: *mut c_int, how: Attachment) -> Result<(), OutOfMemory> {
    if let Some(of_earlier_recorder) = local() {
        close_counters(of_earlier_recorder);
    }
    let exited = EXITED_THREADS.lock().pop().filter(|exited| std::ptr::eq(exited.0.recorder, recorder));
    let local = match exited {
        Some(ExitedThread(local)) => {
            local.thread.try_borrow_mut().expect("no call is under way").move_to_this_thread()?;
            local
        }
        None => {
            let thread = Thread::new(recorder)?;
            try_leak(ThreadLocalState {
                recorder,
                sampler: thread.sampler,
                errno: errno.into(),
                thread: ExclusiveCell::new(thread),
            })?
        }
    };
    local.errno.set(errno);
    set_local(local);
    if let Some(key) = exit_key() {
        // SAFETY: the key has been made, and the value is never dereferenced.
        unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(local).cast()) };
    }
    // The state is borrowed during the next steps, so that the files which PAPI opens are not measured as the program's.
    let mut thread = local.thread.try_borrow_mut().expect("no call is under way");
    local.sampler.begin(how == Attachment::InHandler);
    if let Some(period) = recorder.options.sample_period {
        (recorder.options.before_sampling)();
        let is_blocked = how != Attachment::InHandler && is_sample_signal_blocked();
        local.sampler.start_sampling(period, recorder.events(), thread.locator.stack_size(), is_blocked);
    }
    // Counters take descriptors and time, which a followed thread is worth only once it calls MPI or OpenMP.
    thread.has_made_calls = how == Attachment::AtCall;
    if thread.has_made_calls {
        thread.open_counters();
    }
    Ok(())
}

pub(crate) fn is_attached() -> bool {
    attached().is_some()
}

#[cold]
#[inline(never)]
fn attach_at_call() -> Option<&'static ThreadLocalState> {
    attach(Recorder::running()?, Attachment::AtCall).and_then(|()| local())
}

/// The calling thread's state, if it has one for the running recorder.
#[inline(always)]
fn attached() -> Option<&'static ThreadLocalState> {
    local().filter(|local| local.recorder.is_running())
}

/// Runs `action` on the calling thread's state, which is made at its first use. Returns `None` if no recorder is
/// running, if the state is already lent, or if `action` fails.
#[inline(always)]
pub fn with_thread<T>(action: impl FnOnce(&mut Thread) -> Result<T, OutOfMemory>) -> Option<T> {
    lend(attached().or_else(attach_at_call)?, action)
}

/// Like [`with_thread`], but does nothing on a thread that has no state yet.
#[inline(always)]
pub fn with_known_thread<T>(action: impl FnOnce(&mut Thread) -> Result<T, OutOfMemory>) -> Option<T> {
    lend(attached()?, action)
}

#[inline(always)]
fn lend<T>(local: &ThreadLocalState, action: impl FnOnce(&mut Thread) -> Result<T, OutOfMemory>) -> Option<T> {
    let mut thread = local.thread.try_borrow_mut()?;
    thread.profile.suspend_counting(EntryKind::Usual);
    let result = contained(
        local.recorder,
        local.errno.get(),
        #[inline(always)]
        || action(&mut thread),
    );
    thread.profile.resume_counting();
    result
}

/// Enters a call. Returns `None` if it is not measured, as when it is made inside another. The site comes from a
/// closure, so that the fast path need not lay it out in memory.
#[inline(always)]
pub fn enter(site: impl Fn() -> EventSite) -> Option<Visit> {
    enter_and(site, |_| ())
}

/// Like [`enter`], and runs `entered` if the call is measured. That must neither allocate nor panic.
#[inline(always)]
pub fn enter_and(site: impl Fn() -> EventSite, entered: impl Fn(&mut Thread)) -> Option<Visit> {
    #[cold]
    #[inline(never)]
    fn in_full(site: impl Fn() -> EventSite, entered: impl Fn(&mut Thread)) -> Option<Visit> {
        with_thread(|thread| {
            let visit = thread.enter(&site())?;
            if visit.is_some() {
                entered(thread);
            }
            Ok(visit)
        })?
    }
    // The fast path cannot fail, so it needs no guard. Nor need it check that the recorder is running, since stopping
    // that voids all expected call paths.
    if let Some(mut thread) = borrowed()
        && let Some(visit) = thread.try_enter(&site())
    {
        entered(&mut thread);
        return Some(visit);
    }
    in_full(site, entered)
}

/// Enters an intercepted call. All wrappers share this one copy of the code, so that a loop over several calls stays in
/// the processor's cache of decoded instructions.
#[inline(never)]
pub fn enter_call(call: InterceptedCall) -> Option<Visit> {
    enter(
        #[inline(always)]
        move || EventSite::call(call.export().operation, call.origin()),
    )
}

/// Like [`contained`], for an `action` that keeps `errno` itself.
#[inline(always)]
fn catching(action: impl FnOnce() -> Result<(), OutOfMemory>) {
    #[cold]
    fn fail(fault: RecorderFault) {
        if let Some(local) = local() {
            local.recorder.fail(fault);
        }
    }
    match catch_unwind(AssertUnwindSafe(action)) {
        Ok(Ok(())) => {}
        Ok(Err(OutOfMemory)) => fail(RecorderFault::OutOfMemory),
        Err(panic) => fail(RecorderFault::Panic(panic)),
    }
}

#[inline(never)]
fn leave_and_log<const IS_EMPTY_POLL: bool>(thread: &mut ThreadCore, visit: Visit) {
    thread.leave_and_log::<IS_EMPTY_POLL>(visit);
}

#[inline(always)]
fn borrowed() -> Option<ExclusiveBorrow<'static, Thread>> {
    local()?.thread.try_borrow_mut()
}

/// The calling thread's state, for code that neither allocates nor panics.
#[inline(always)]
pub(crate) fn borrowed_if_running() -> Option<ExclusiveBorrow<'static, Thread>> {
    attached()?.thread.try_borrow_mut()
}

/// Leaves a call that is always logged, as MPI's are, and then runs `count`. That must keep `errno` itself wherever it
/// allocates or calls a library. `is_empty_poll` marks a test or a probe that has found nothing.
#[inline(always)]
pub fn leave_and(visit: Visit, is_empty_poll: bool, count: impl FnOnce(&mut Thread) -> Result<(), OutOfMemory>) {
    let Some(mut thread) = borrowed() else { return };
    let thread = &mut *thread;
    catching(
        #[inline(always)]
        move || {
            if is_empty_poll {
                leave_and_log::<true>(thread, visit);
            } else {
                leave_and_log::<false>(thread, visit);
            }
            count(thread)?;
            thread.profile.resume_counting();
            Ok(())
        },
    );
}

/// Leaves a call, and logs it only if it was long.
#[inline(never)]
pub fn leave(visit: Visit) {
    if let Some(mut thread) = borrowed() {
        thread.leave(visit);
        thread.profile.resume_counting();
    }
}

/// The nanoseconds that the calling thread has counted as overhead so far. This does not read the hardware counters.
pub fn overhead_nanos() -> u64 {
    borrowed_if_running().map_or(0, |thread| thread.recorder.nanos(thread.profile.overhead()))
}

/// Notes that the calling thread is about to jump up its stack, by `longjmp` or with an exception. That may end a
/// measured call without its wrapper noticing. Safe in a signal handler.
pub fn note_jump() {
    if let Some(mut thread) = borrowed() {
        thread.note_jump();
    }
}

/// Notes that the calling thread yields its core in the call at `origin`. Safe in a signal handler.
#[inline(always)]
pub fn note_yield(origin: Origin) {
    if let Some(local) = local() {
        local.sampler.yields.note(origin.return_address);
    }
}

/// To be called before a yield or a sleep. If that directly follows an empty poll, this returns a tick to pass to
/// [`end_pause`] afterwards. Both keep `errno`, and are safe in a signal handler.
#[inline(always)]
pub fn begin_pause() -> Option<u64> {
    let Thread { core, .. } = &mut *borrowed()?;
    if core.polls.is_in_gap(&core.profile) { core.polls.begin_pause() } else { None }
}

pub fn end_pause(pause: Pause, began: u64) {
    if let Some(mut thread) = borrowed() {
        thread.polls.end_pause(pause, began);
    }
}

/// To be called before a call that may block. If the thread is being sampled and is computing, this returns a time to pass
/// to [`end_blocking`] afterwards. Both keep `errno`, and are safe in a signal handler.
#[inline]
pub fn begin_blocking() -> Option<u64> {
    let local = attached().filter(|local| local.sampler.is_sampling())?;
    let thread = local.thread.try_borrow_mut()?;
    (thread.is_computing() && thread.untimed_call().is_none()).then(monotonic_nanos)
}

/// Records that the thread has been blocked in the call at `origin`.
#[inline(never)]
pub fn end_blocking(began: u64, origin: Origin) {
    let ended = monotonic_nanos();
    if let Some(mut thread) = borrowed() {
        thread.throttle.blocked += ended.saturating_sub(began);
    }
    let Some(nanos) = blocked_time_to_record(began, ended) else { return };
    let Some(local) = attached().filter(|_| !holds_lock()) else { return };
    lend(local, |thread| try_on_own_stack(|| local.sampler.add_blocked(origin, thread.sample_scope(), nanos)));
}

/// Takes a sample of the calling thread. To be called by the handler of the sampler's signal.
pub fn sample(at: &Interruption) {
    // A sample may allocate, which it cannot if the interrupted code holds a lock.
    let Some(local) = attached().filter(|_| !holds_lock()) else { return };
    contained(local.recorder, local.errno.get(), || {
        try_on_own_stack(|| {
            let mut borrow = local.thread.try_borrow_mut();
            let interrupted = borrow.as_deref_mut().and_then(|Thread { core, .. }| {
                core.end_call_if_left(at.stack_pointer);
                let scope = core.sample_scope();
                // A sample in a polling loop would give the loop a share of the real work that follows the same call.
                let is_work = !core.polls.is_waiting(&core.profile) && core.untimed_call().is_none();
                is_work.then_some((&mut core.profile, scope))
            });
            let now = monotonic_nanos();
            if let Some(sample @ SampledTime { nanos, .. }) = local.sampler.sample(at, interrupted)? {
                let coarse_step = COARSE_CLOCK.advance(now, nanos);
                if let Some(thread) = &mut borrow {
                    thread.estimate_from_sample(sample, now, coarse_step);
                }
                if local.recorder.own_code.is_some_and(|code| code.contains(&at.instruction)) {
                    local.sampler.note_own_code(nanos);
                }
            }
            Ok(())
        })
    });
}

/// Stops the calling thread's sampling timer if `is_held`, and otherwise lets it go on. Returns whether that has
/// changed anything. It may change `errno`.
pub fn hold_samples(is_held: bool) -> bool {
    let has_changed_first_signal = StartedThread::current().is_some_and(|entry| entry.hold(is_held));
    local().is_some_and(|local| local.sampler.hold(is_held)) || has_changed_first_signal
}
