//! The one way into measurement, and the one thread-local pointer behind it.
//!
//! A thread's state outlives it, so calls made while it exits still work.

use std::cell::{Cell, RefCell, RefMut};
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use popmeter_callpath::Interruption;
use popmeter_metrics::Count;
use popmeter_primitives::{OutOfMemory, try_leak};

use crate::entry::Call;
use crate::ledger::Surroundings;
use crate::observation::Observation;
use crate::{Recorder, Site, Thread, Visit};

#[repr(align(128))]
struct Local {
    recorder: &'static Recorder,
    observation: &'static Observation,
    errno: Cell<*mut c_int>,
    /// Borrowed while popmeter's own code runs, which keeps out a signal handler that makes a measured call.
    thread: RefCell<Thread>,
}

#[inline(always)]
fn local() -> Option<&'static Local> {
    // SAFETY: the word is null, or set by `set_local` to a leaked value.
    unsafe { popmeter_arch::thread_word().cast::<Local>().as_ref() }
}

fn set_local(local: *const Local) {
    // SAFETY: only this module uses the word.
    unsafe { popmeter_arch::set_thread_word(local.cast()) }
}

/// Runs `action` so that the program notices nothing: `errno` is kept, and a fault only stops the recorder.
#[inline(always)]
fn contained<T>(recorder: &Recorder, errno: *mut c_int, action: impl FnOnce() -> Result<T, OutOfMemory>) -> Option<T> {
    // SAFETY: `errno` is this thread's.
    let saved = unsafe { *errno };
    let result = match catch_unwind(AssertUnwindSafe(action)) {
        Ok(Ok(value)) => Some(value),
        Ok(Err(OutOfMemory)) => recorder.fail(None),
        Err(panic) => recorder.fail(Some(panic)),
    };
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}

/// So many helpers that have exited keep a location to themselves.
const OWN_LOCATIONS: usize = 64;

/// The state of a thread that has exited. libgomp starts new threads for every nested team, and a program may start
/// helpers without end too.
struct Retired(&'static Local);

// SAFETY: its thread is gone, so whoever takes it has it alone.
unsafe impl Send for Retired {}

static RETIRED: Mutex<Vec<Retired>> = Mutex::new(Vec::new());

fn close_counters(local: &Local) {
    local.thread.try_borrow_mut().into_iter().for_each(|mut thread| thread.close_counters());
}

unsafe extern "C" fn on_thread_exit(_: *mut c_void) {
    let Some(local) = attached() else { return };
    static HELPERS: AtomicUsize = AtomicUsize::new(0);
    let may_hand_on = |thread: &Thread| {
        thread.is_idle_worker()
            || (thread.is_helper_between_calls() && HELPERS.fetch_add(1, Ordering::Relaxed) >= OWN_LOCATIONS)
    };
    let is_handed_on = local.thread.try_borrow().is_ok_and(|thread| may_hand_on(&thread));
    local.observation.end(is_handed_on);
    close_counters(local);
    if !is_handed_on {
        return;
    }
    let mut retired = RETIRED.lock();
    if retired.try_reserve(1).is_ok() {
        set_local(std::ptr::null());
        retired.push(Retired(local));
    }
}

fn watch_for_exit(local: &'static Local) {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let mut key = 0;
    // SAFETY: the key is used only if it was made, and its destructor does not follow the value.
    unsafe {
        if let Some(key) =
            KEY.get_or_init(|| (libc::pthread_key_create(&mut key, Some(on_thread_exit)) == 0).then_some(key))
        {
            libc::pthread_setspecific(*key, std::ptr::from_ref(local).cast());
        }
    }
}

#[cold]
fn attach(recorder: &'static Recorder) -> Option<&'static Local> {
    // The C library calls the program's `malloc` meanwhile, which may be instrumented and so come here again.
    thread_local!(static IS_ATTACHING: Cell<bool> = const { Cell::new(false) });
    if IS_ATTACHING.replace(true) {
        return None;
    }
    // SAFETY: always returns the calling thread's `errno`.
    let errno = unsafe { libc::__errno_location() };
    let local = contained(recorder, errno, || {
        local().inspect(|of_earlier_recorder| close_counters(of_earlier_recorder));
        let retired = RETIRED.lock().pop().filter(|retired| std::ptr::eq(retired.0.recorder, recorder));
        let local = match retired {
            Some(Retired(local)) => {
                local.thread.borrow_mut().move_to_this_thread()?;
                local
            }
            None => {
                let thread = Thread::new(recorder)?;
                try_leak(Local {
                    recorder,
                    observation: thread.observation,
                    errno: errno.into(),
                    thread: thread.into(),
                })?
            }
        };
        local.errno.set(errno);
        set_local(local);
        watch_for_exit(local);
        // Borrowed meanwhile, so that the files which these open are not taken for the program's.
        let mut thread = local.thread.borrow_mut();
        local.observation.begin(recorder.options.sample_period, recorder.events())?;
        thread.open_counters();
        Ok(local)
    });
    IS_ATTACHING.set(false);
    local
}

#[inline(always)]
fn attached() -> Option<&'static Local> {
    local().filter(|local| local.recorder.is_running())
}

/// Lends the calling thread's state, making it if need be. Does nothing unless a recorder is running.
#[inline(always)]
pub fn with_thread<T>(action: impl FnOnce(&mut Thread) -> Result<T, OutOfMemory>) -> Option<T> {
    lend(attached().or_else(|| Recorder::running().and_then(attach))?, action)
}

/// The same, but only for a thread that has its state already.
#[inline(always)]
pub fn with_known_thread<T>(action: impl FnOnce(&mut Thread) -> Result<T, OutOfMemory>) -> Option<T> {
    lend(attached()?, action)
}

#[inline(always)]
fn lend<T>(local: &Local, action: impl FnOnce(&mut Thread) -> Result<T, OutOfMemory>) -> Option<T> {
    let mut thread = local.thread.try_borrow_mut().ok()?;
    let thread = &mut *thread;
    contained(
        local.recorder,
        local.errno.get(),
        #[inline(always)]
        move || action(thread),
    )
}

/// Enters a call. `None` if it is not measured, as when it is made inside another.
/// The site comes from a closure so that the fast path need not lay it out in memory.
#[inline(always)]
pub fn enter(site: impl Fn() -> Site) -> Option<Visit> {
    enter_and(site, |_| ())
}

/// The same, and then `entered`, which must neither allocate nor panic.
#[inline(always)]
pub fn enter_and(site: impl Fn() -> Site, entered: impl Fn(&mut Thread)) -> Option<Visit> {
    #[cold]
    #[inline(never)]
    fn in_full(site: impl Fn() -> Site, entered: impl Fn(&mut Thread)) -> Option<Visit> {
        with_thread(|thread| Ok(thread.enter(&site())?.inspect(|_| entered(thread))))?
    }
    // The expected call needs no containing, and none is expected unless the recorder is running.
    if let Some(mut thread) = borrowed()
        && let Some(visit) = thread.try_enter(&site())
    {
        entered(&mut thread);
        return Some(visit);
    }
    in_full(site, entered)
}

/// All interposed calls share this copy, so that a loop over several stays in the processor's cache of decoded code.
#[inline(never)]
pub fn enter_call(call: Call) -> Option<Visit> {
    enter(
        #[inline(always)]
        move || Site::call(call.export().operation, call.origin()),
    )
}

/// For `action` that keeps `errno` itself.
#[inline(always)]
fn catching(action: impl FnOnce() -> Result<(), OutOfMemory>) {
    #[cold]
    fn fail(panic: Option<Box<dyn std::any::Any + Send>>) {
        local().and_then(|local| local.recorder.fail::<()>(panic));
    }
    match catch_unwind(AssertUnwindSafe(action)) {
        Ok(Ok(())) => {}
        Ok(Err(OutOfMemory)) => fail(None),
        Err(panic) => fail(Some(panic)),
    }
}

#[inline(never)]
fn leave_and_log<const IS_EMPTY_POLL: bool>(thread: &mut Thread, visit: Visit) {
    thread.leave_and_log::<IS_EMPTY_POLL>(visit);
}

#[inline(always)]
fn borrowed() -> Option<RefMut<'static, Thread>> {
    local()?.thread.try_borrow_mut().ok()
}

/// Leaves an MPI call, logs it and runs `count`, which must keep `errno` itself wherever it allocates or calls out.
#[inline(always)]
pub fn leave_and(visit: Visit, is_empty_poll: bool, count: impl FnOnce(&mut Thread) -> Result<(), OutOfMemory>) {
    let Some(mut thread) = borrowed() else { return };
    let thread = &mut *thread;
    catching(
        #[inline(always)]
        move || {
            if is_empty_poll {
                leave_and_log::<true>(thread, visit);
                visit.tally().add(Count::EmptyPolls, 1);
            } else {
                leave_and_log::<false>(thread, visit);
            }
            count(thread)
        },
    );
}

#[inline(never)]
pub fn leave(visit: Visit) {
    if let Some(mut thread) = borrowed() {
        thread.leave(visit);
    }
}

/// For the handler of the sampler's signal. It may change `errno`.
pub fn sample(at: &Interruption) {
    if let Some(local) = attached() {
        local.observation.sample(at, local.thread.try_borrow_mut().ok().as_deref_mut());
    }
}

/// Stops this thread's samples or lets them go on, and returns whether that has changed anything. It may change `errno`.
pub fn hold_samples(is_held: bool) -> bool {
    local().is_some_and(|local| local.observation.hold(is_held))
}
