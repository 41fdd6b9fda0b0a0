//! The thread that saves snapshots while the program runs, for a run that is killed or hangs.
//!
//! Most processes end before their first snapshot is due, and should not have to make room for a thread. So it is
//! started only once the run is [`START_DELAY`] old. Only a sample can tell that in a program that computes or waits
//! for hours without a call, so the handler of a sample starts it, at a moment when that is safe.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use popmeter_callpath::loader::find_object;
use popmeter_callpath::{Interruption, is_outside_c_library};
use popmeter_counters::monotonic_nanos;
use popmeter_primitives::{Mutex, holds_lock, on_own_stack, try_on_own_stack};
use popmeter_reduce::pieces::PiecePath;
use popmeter_reduce::{Ending, ReductionScope};

use crate::host::background::{BackgroundThread, FutexWord};
use crate::host::guard::guarded;
use crate::host::identity::{is_forked_child, is_go_program, process_age};
use crate::host::stderr::{say, say_once_per_job};
use crate::lifecycle::adapter::all_adapters;
use crate::lifecycle::setup::say_unless_run_is_short;
use crate::lifecycle::snapshots::saving::{SOURCE, SnapshotSource, how_to_report, save};

const START_DELAY: Duration = Duration::from_secs(5);
const HALF_A_MINUTE: Duration = Duration::from_secs(30);
const NEVER: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct Schedule {
    period: Duration,
    /// Whether the process will exit unseen. Each snapshot then comes when the run is a quarter older.
    exits_unseen: bool,
    /// Whether a sample will start the thread. Otherwise it starts at once.
    starts_late: bool,
}

impl Schedule {
    fn pause(self) -> Duration {
        const SHORTEST: Duration = Duration::from_millis(10);
        if self.exits_unseen { (process_age() / 4).max(SHORTEST).min(self.period) } else { self.period }
    }
}

/// The schedule while periodic snapshots are wanted, and the thread while it runs.
static STATE: Mutex<(Option<Schedule>, Option<BackgroundThread>)> = Mutex::new((None, None));
/// Whether the thread is to go on.
static IS_WANTED: FutexWord = FutexWord::new(0);
/// When a sample is to start the thread, and when the next snapshot is due, in nanoseconds of the monotonic clock.
static START_AT: AtomicU64 = AtomicU64::new(NEVER);
static DUE_AT: AtomicU64 = AtomicU64::new(NEVER);
static IS_MAIN_THREAD_GONE: AtomicBool = AtomicBool::new(false);

fn from_now(pause: Duration) -> u64 {
    monotonic_nanos().saturating_add(pause.as_nanos().try_into().unwrap_or(NEVER))
}

pub(super) fn start(source: &dyn SnapshotSource, period: Option<Duration>, is_sampled: bool) {
    let path @ PiecePath { rank, size, scope, .. } = source.snapshot_path();
    let exits_unseen = *scope == ReductionScope::Alone && is_go_program();
    if exits_unseen {
        let result = period.map_or("With POPMETER_SNAPSHOT=off, nothing is saved.".into(), |_| {
            format!("Snapshots are saved instead, which can lack the last fifth of the run. {}", how_to_report(path))
        });
        say_unless_run_is_short(format!("Go programs run no exit handlers, so there will be no profile. {result}"));
    }
    let Some(period) = period else { return };
    // No sample is outside the allocator for certain if that is a part of the executable.
    let has_own_allocator = find_object(|executable| Some(executable.definitions().find(c"calloc").is_some()));
    let starts_late = is_sampled && period > 2 * START_DELAY && !exits_unseen && has_own_allocator == Some(false);
    let schedule = Schedule { period, exits_unseen, starts_late };
    // The ranks' first snapshots are spread over half a period, so that they do not all load the file system at once.
    DUE_AT.store(from_now(schedule.pause() - schedule.pause() / 2 / *size * *rank), Ordering::Relaxed);
    STATE.lock().0 = Some(schedule);
    resume();
}

pub(super) fn stop() {
    STATE.lock().0 = None;
    stop_thread();
}

/// Starts the thread, now or later as the schedule says.
fn resume() {
    let schedule = STATE.lock().0;
    match schedule {
        Some(schedule) if schedule.starts_late => START_AT.store(from_now(START_DELAY), Ordering::Relaxed),
        _ => start_thread(),
    }
}

fn start_thread() {
    let (Some(schedule), thread @ None) = &mut *STATE.lock() else { return };
    if IS_MAIN_THREAD_GONE.load(Ordering::SeqCst) {
        return;
    }
    IS_WANTED.update(|_| 1);
    let schedule = *schedule;
    *thread = BackgroundThread::spawn(move || save_periodically(schedule));
    IS_WANTED.update(|_| thread.is_some().into());
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if thread.is_none() && !HAS_WARNED.swap(true, Ordering::Relaxed) {
        say_once_per_job(
            "no thread can be started for periodic snapshots, so a run that is killed will leave nothing. Raise \
             ulimit -u by one for each process. The measurement goes on.",
        );
    }
}

fn stop_thread() {
    START_AT.store(NEVER, Ordering::Relaxed);
    let thread = STATE.lock().1.take();
    if let Some(thread) = thread {
        IS_WANTED.update(|_| 0);
        thread.join();
    }
}

/// Starts the thread if the run is old enough. To be called by the handler of a sample, which has come `at` some place
/// in the program. `pthread_create` takes locks of the C library and calls `calloc`, so not every place will do.
pub fn start_thread_if_due(at: &Interruption) {
    let start_if_safe = || {
        if is_outside_c_library(at) && START_AT.swap(NEVER, Ordering::Relaxed) != NEVER {
            start_thread();
        }
    };
    let start_at = START_AT.load(Ordering::Relaxed);
    if start_at != NEVER && monotonic_nanos() >= start_at && !holds_lock() {
        try_on_own_stack(|| Ok(guarded(start_if_safe))).ok();
    }
}

/// Whether the thread is running in this process. That can be asked from a signal handler.
pub fn has_thread() -> bool {
    IS_WANTED.get() != 0 && !is_forked_child() && !holds_lock()
}

/// Runs a call of the program's that would fail if the thread were there.
pub fn without_thread<T>(call: impl FnOnce() -> T) -> T {
    on_own_stack(|| guarded(stop_thread));
    let result = call();
    on_own_stack(|| guarded(resume));
    result
}

/// Makes the thread end when the calling thread, which must be the main one, exits. After `pthread_exit` there, the
/// program ends with its last thread, and popmeter's must not keep it alive.
pub fn stop_with_this_thread() {
    extern "C" fn on_exit(_: *mut std::ffi::c_void) {
        IS_MAIN_THREAD_GONE.store(true, Ordering::SeqCst);
        if !is_forked_child() {
            guarded(stop);
        }
    }
    let mut key = 0;
    // SAFETY: the key is used only if it was made, and its destructor does not dereference the value.
    unsafe {
        if libc::pthread_key_create(&mut key, Some(on_exit)) == 0 {
            libc::pthread_setspecific(key, std::ptr::dangling::<u8>().cast());
        }
    }
}

fn save_periodically(schedule: Schedule) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let until_due = || Duration::from_nanos(DUE_AT.load(Ordering::Relaxed).saturating_sub(monotonic_nanos()));
    while IS_WANTED.wait_while(Some(until_due().min(HALF_A_MINUTE)), |is_wanted| is_wanted != 0) != 0 {
        for adapter in all_adapters() {
            adapter.every_half_minute();
        }
        if !until_due().is_zero() {
            continue;
        }
        let place = SOURCE.lock();
        if let Some(source) = place.filter(|source| source.is_worth_saving())
            && let Err(why) = save(source, Some(Ending::Snapshot), None)
            && let PiecePath { directory, rank: 0, .. } = source.snapshot_path()
            && !HAS_WARNED.swap(true, Ordering::Relaxed)
        {
            say(&format!("cannot save a snapshot in {directory:?}: {why}. The run goes on."));
        }
        DUE_AT.store(from_now(schedule.pause()), Ordering::Relaxed);
    }
}
