//! Starts and ends CUPTI's callbacks, and remembers why there are none.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};

use popmeter_counters::thread_id;

use super::cupti::{Cupti, SUCCESS, Status};
use super::{calls, records};
use crate::adapters::gpu::recording;

/// The cause as a clause, and the cure as a sentence.
pub type Obstacle = [String; 2];

/// `CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED`.
const HAS_OTHER_SUBSCRIBER: Status = 39;

/// This is unset until the driver has called back.
static OUTCOME: OnceLock<Result<&'static Cupti, Obstacle>> = OnceLock::new();
/// CUPTI's handle for popmeter, or 0.
static SUBSCRIBER: AtomicUsize = AtomicUsize::new(0);
/// The id of the thread that is subscribing, or 0.
static CALLING_THREAD: AtomicI32 = AtomicI32::new(0);
/// Set once the program has called CUPTI itself.
static IS_LEFT_TO_PROGRAM: AtomicBool = AtomicBool::new(false);

fn other_tool(who: &str) -> Obstacle {
    [format!("{who} uses CUPTI, which serves only one tool"), "Run without that to get the figures.".into()]
}

pub fn explanation([cause, cure]: &Obstacle) -> String {
    format!(
        "CUDA was not measured throughout, as {cause}. So the GPUs have no efficiencies, and waiting for them counts as useful. {cure}"
    )
}

/// CUPTI, if popmeter is subscribed to it.
pub fn state() -> Result<&'static Cupti, Obstacle> {
    match OUTCOME.get() {
        _ if IS_LEFT_TO_PROGRAM.load(Ordering::SeqCst) => Err(other_tool("the program's own profiler")),
        Some(outcome) => outcome.clone(),
        None => Err([
            "the driver has not loaded popmeter".into(),
            "Run without any other tool that sets CUDA_INJECTION64_PATH, such as Nsight, and set POPMETER_GPU=on."
                .into(),
        ]),
    }
}

pub fn begin() {
    if !IS_LEFT_TO_PROGRAM.load(Ordering::SeqCst) {
        CALLING_THREAD.store(thread_id(), Ordering::SeqCst);
        OUTCOME.get_or_init(subscribe);
        CALLING_THREAD.store(0, Ordering::SeqCst);
    }
}

/// Whether this thread is in the middle of subscribing. CUPTI may then call its own functions through popmeter's exports.
pub fn is_calling_cupti() -> bool {
    CALLING_THREAD.load(Ordering::SeqCst) == thread_id()
}

fn subscribe() -> Result<&'static Cupti, Obstacle> {
    let cupti = &*Box::leak(Box::new(Cupti::load()?));
    let refused = |status| match status {
        HAS_OTHER_SUBSCRIBER => other_tool("another profiler or a debugger"),
        _ => [
            format!("CUPTI has refused with {}", cupti.describe(status)),
            "Set POPMETER_CUPTI to the libcupti.so of a CUDA toolkit that fits the driver.".into(),
        ],
    };
    let check = |status| if status == SUCCESS { Ok(()) } else { Err(refused(status)) };
    let mut subscriber = 0;
    // Nothing else may be changed before this has succeeded, since it would take the records away from another tool.
    // SAFETY: the callback has the signature that CUPTI expects.
    check(unsafe { (cupti.subscribe)(&mut subscriber, calls::callback, std::ptr::null_mut()) })?;
    SUBSCRIBER.store(subscriber, Ordering::SeqCst);
    // SAFETY: the clock is a function of popmeter's, which is never unloaded.
    let started = check(unsafe { (cupti.register_clock)(records::clock) })
        .and_then(|()| check(records::enable(cupti)))
        .and_then(|()| check(calls::enable(cupti, subscriber)));
    if started.is_err() {
        unsubscribe(cupti);
    }
    // SAFETY: this takes no arguments. It clears an error that the program's own profiler could otherwise find.
    unsafe { (cupti.last_error)() };
    started.map(|()| cupti)
}

fn unsubscribe(cupti: &Cupti) {
    let subscriber = SUBSCRIBER.swap(0, Ordering::SeqCst);
    if subscriber != 0 {
        records::disable(cupti);
        records::collect_all(cupti);
        // SAFETY: the handle is popmeter's, and is used for the last time.
        unsafe { (cupti.unsubscribe)(subscriber) };
    }
}

/// Gives CUPTI up for good, because the program is about to use it.
pub fn leave_to_program() {
    if let Ok(cupti) = state() {
        unsubscribe(cupti);
        recording::set_unmeasured(explanation(&other_tool("the program's own profiler")));
    }
    IS_LEFT_TO_PROGRAM.store(true, Ordering::SeqCst);
}
