//! Follows the threads that the program starts itself, or that a library such as TBB or OpenBLAS starts for it.
//!
//! A *followed* thread is sampled from its start to its exit, whether or not it makes a measured call, and its call paths
//! hang under the one that has started it. A thread that starts during the measurement sets itself up before it runs its
//! function. One that is older, or that blocks the sampling signal at first, does so in the handler of a first signal.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use popmeter_callpath::Origin;
use popmeter_counters::{SAMPLE_SIGNAL, blocked_signals, is_sample_signal_blocked, monotonic_nanos, thread_id};
use popmeter_metrics::{CallClass, TimeClass};
use popmeter_primitives::{OutOfMemory, address_space, holds_lock, signal_mask};
use popmeter_recording::{NodeId, Operation, ROOT};

use crate::recorder::process::Recorder;
pub use crate::recorder::process::ThreadFilter;
use crate::started_threads::FIRST_SIGNAL_NANOS;
pub use crate::started_threads::StartedThread;
use crate::thread::region_stack::RegionStack;
use crate::thread::site::EventSite;
use crate::thread::state::ThreadCore;
use crate::thread_local::{Attachment, attach, is_attached, with_known_thread, with_thread};

static THREAD: Operation = Operation { name: "[thread]", class: CallClass::Thread };

/// Threads that start threads could make a call path of any length. Beyond this depth, they share their creator's.
const MAX_DEPTH: u32 = 3;

/// The running recorder and its filter, if that follows threads.
fn following() -> Option<(&'static Recorder, &'static ThreadFilter)> {
    let recorder = Recorder::running()?;
    Some((recorder, recorder.thread_filter.get()?))
}

fn address(recorder: &Recorder) -> usize {
    std::ptr::from_ref(recorder) as usize
}

/// The call path for a thread that `creator` starts with a call at `origin`, if that has one.
fn path_of_new_thread(creator: &mut ThreadCore, origin: Origin) -> Result<Option<NodeId>, OutOfMemory> {
    // A thread that is started while the measurement is stopped may go on when it no longer is.
    if !creator.is_computing() || creator.base.metrics.classes.after == TimeClass::Stopped {
        return Ok(None);
    }
    let site = EventSite::call(&THREAD, origin);
    Ok(Some(creator.locator.locate(&site, creator.base, &creator.regions, &mut creator.profile)?.node))
}

/// To be called before a thread is started with a call at `origin`. The new thread must call [`begin`] with the result,
/// and then [`follow_new_thread`]. If it cannot be started, the entry must be released.
pub fn announce(function: usize, argument: usize, origin: Origin) -> Option<&'static StartedThread> {
    let (entry, creator) = (StartedThread::take()?, StartedThread::current());
    let depth = creator.map_or(0, |creator| creator.depth.load(Relaxed) + 1).min(MAX_DEPTH);
    let mut is_of_runtime = creator.is_some_and(|creator| creator.is_of_runtime.load(Relaxed));
    let mut path = creator.map(|creator| (creator.recorder.load(Relaxed), creator.node.load(Relaxed)));
    if let Some((recorder, _)) = following() {
        with_known_thread(|thread| {
            let class = thread.open_operation().map(|call| call.class.time_class());
            is_of_runtime |= matches!(class, Some(TimeClass::Mpi | TimeClass::Gpu));
            if depth < MAX_DEPTH {
                path = path_of_new_thread(thread, origin)?.map(|node| (address(recorder), node));
            }
            Ok(())
        });
    }
    let (recorder, node) = path.unwrap_or_default();
    entry.function.store(function, Relaxed);
    entry.argument.store(argument, Relaxed);
    entry.created.store(monotonic_nanos(), Relaxed);
    entry.is_of_runtime.store(is_of_runtime, Relaxed);
    entry.recorder.store(recorder, Relaxed);
    entry.node.store(node, Relaxed);
    entry.depth.store(depth, Relaxed);
    Some(entry)
}

/// Whether the thread of `entry` is to be followed. This takes the loader's lock.
fn is_to_be_followed(entry: &StartedThread, filter: &ThreadFilter) -> bool {
    let is_of_runtime = entry.is_of_runtime.load(Relaxed)
        || filter.init_call.contains(&entry.created.load(Relaxed))
        || (filter.is_runtime_function)(entry.function.load(Relaxed));
    entry.is_of_runtime.store(is_of_runtime, Relaxed);
    !is_of_runtime
}

/// Whether [`follow_new_thread`] has anything to do. It then needs a stack of popmeter's.
pub fn is_following() -> bool {
    following().is_some()
}

/// To be called first by a new thread. Returns the function that it is to run, and its argument.
pub fn begin(entry: &'static StartedThread) -> [usize; 2] {
    entry.claim();
    [&entry.function, &entry.argument].map(|word| word.load(Relaxed))
}

/// Follows the calling thread, which has just called [`begin`], unless it belongs to a runtime.
pub fn follow_new_thread(entry: &'static StartedThread) {
    let Some((recorder, _)) = following().filter(|(_, filter)| is_to_be_followed(entry, filter)) else { return };
    if is_sample_signal_blocked() {
        // The timer stands still until the thread unblocks the signal.
        entry.first_signal.start(thread_id(), 0, FIRST_SIGNAL_NANOS);
    } else {
        follow(entry, recorder, Attachment::AtStart);
    }
}

fn follow(entry: &StartedThread, recorder: &'static Recorder, how: Attachment) {
    entry.first_signal.stop();
    // Following a thread is not worth the risk that the whole measurement runs out of memory.
    if address_space::is_scarce() || (!is_attached() && attach(recorder, how).is_none()) {
        return;
    }
    with_known_thread(|thread| {
        let root = thread.core.profile.path(ROOT, thread.core.location)?;
        // The thread may have made measured calls before its first signal.
        if !std::ptr::eq(thread.base, root) || thread.open_operation().is_some() || thread.is_master() {
            return Ok(());
        }
        let core = &mut thread.core;
        let path = match entry.recorder.load(Relaxed) == address(recorder) {
            true => core.profile.path(entry.node.load(Relaxed), core.location)?,
            false => core.locator.locate(&EventSite::direct(&THREAD), root, RegionStack::EMPTY, &mut core.profile)?,
        };
        core.begin_followed(path)
    });
}

/// To be called by the handler of the sampling signal. If this is the thread's first signal, it sets the thread up and
/// returns `true`.
pub fn follow_at_first_signal() -> bool {
    let entry = StartedThread::current().filter(|entry| entry.first_signal.is_started() && !holds_lock());
    match (entry, following()) {
        (Some(entry), Some((recorder, _))) => follow(entry, recorder, Attachment::InHandler),
        (Some(entry), None) => entry.first_signal.stop(),
        (None, _) => {}
    }
    entry.is_some()
}

/// Follows all other threads that the program has started so far, and those that it starts later. The measured window
/// must be open, and `recorder` must take samples.
pub fn follow_threads(recorder: &'static Recorder, filter: ThreadFilter) {
    let filter = recorder.thread_filter.get_or_init(|| filter);
    // A thread that starts now either sees the filter, or is seen in the list.
    std::sync::atomic::fence(SeqCst);
    for (entry, id) in StartedThread::running().filter(|&(_, id)| id != thread_id()) {
        // The mask is read again once the timer runs. From then on, a thread that blocks the signal pauses it by itself.
        if is_to_be_followed(entry, filter)
            && entry.first_signal.start(id, 0, FIRST_SIGNAL_NANOS)
            && is_open_to_samples(id)
        {
            entry.hold(false);
            if !is_open_to_samples(id) {
                entry.hold(true);
            }
        }
    }
}

fn is_open_to_samples(thread: i32) -> bool {
    blocked_signals(thread).is_some_and(|blocked| blocked & signal_mask::only(SAMPLE_SIGNAL) == 0)
}

/// Makes the calling thread the master of a measurement that neither an init call nor a region has started.
pub fn become_master() {
    with_thread(|thread| thread.prepare_for_region(&EventSite::direct(&THREAD)));
}

/// Whether the program has started a thread with a function for which `is_meant` holds. A thread that has exited may be
/// missed.
pub fn has_thread_with_function(is_meant: impl Fn(usize) -> bool) -> bool {
    StartedThread::functions().any(is_meant)
}
