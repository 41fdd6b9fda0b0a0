//! Saves the rank's piece from time to time, and when the process is about to end.
//!
//! A thread of its own does that, since the one that asks may be in a signal handler, and may hold any lock.

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, Ordering};
use std::thread::{JoinHandle, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use popmeter_reduce::pieces::Shelf;
use popmeter_reduce::{Ending, Process};

use crate::measurement::Measurement;
use crate::{fault, host, process, termination};

/// A file system that hangs must not keep a dying job alive.
const PATIENCE: Duration = Duration::from_secs(10);
const STACK: usize = 512 << 10;
const ENDINGS: [Ending; 3] = [Ending::Abort, Ending::Exit, Ending::Terminated];

/// A place in [`ENDINGS`], or one of these.
static REQUEST: AtomicU8 = AtomicU8::new(STOP);
const NONE: u8 = u8::MAX - 1;
const STOP: u8 = u8::MAX;
static IS_ANSWERED: AtomicBool = AtomicBool::new(false);
static THREAD: AtomicPtr<Thread> = AtomicPtr::new(std::ptr::null_mut());
static HANDLE: Mutex<Option<JoinHandle<bool>>> = Mutex::new(None);
/// All that was measured, once the window is closed.
static RESULT: Mutex<Option<Process>> = Mutex::new(None);

/// A period of `None` leaves only the saving at an early end.
pub fn start(measurement: &'static Measurement, period: Option<Duration>) {
    REQUEST.store(NONE, Ordering::SeqCst);
    *RESULT.lock() = None;
    let builder = std::thread::Builder::new().name("popmeter".into()).stack_size(STACK);
    // The thread inherits the mask, and so takes none of the program's signals.
    let Ok(handle) = host::blocking_signals(None, || builder.spawn(move || serve(measurement, period))) else {
        REQUEST.store(STOP, Ordering::SeqCst);
        return host::say_once_per_job("no thread can be started, so a run that ends early will leave nothing.");
    };
    THREAD.store(Box::leak(handle.thread().clone().into()), Ordering::SeqCst);
    *HANDLE.lock() = Some(handle);
    termination::watch();
}

/// From now on, this is what is saved.
pub fn hold(result: &Process) {
    *RESULT.lock() = Some(result.clone());
}

fn wake() {
    // SAFETY: the pointer is null or to a leaked value.
    unsafe { THREAD.load(Ordering::SeqCst).as_ref() }.inspect(|thread| thread.unpark());
}

/// Ends the thread, and returns whether it may have left a piece.
pub fn stop() -> bool {
    static HAS_SAVED: AtomicBool = AtomicBool::new(false);
    REQUEST.compare_exchange(NONE, STOP, Ordering::SeqCst, Ordering::SeqCst).ok();
    wake();
    termination::unwatch();
    let has_saved = HANDLE.lock().take().is_some_and(|handle| handle.join().unwrap_or(true));
    HAS_SAVED.fetch_or(has_saved, Ordering::Relaxed) || has_saved
}

/// Returns when the piece is saved, or cannot be. Safe in a signal handler, but it may change `errno`.
pub fn save_before(ending: Ending) {
    let request = ENDINGS.iter().position(|&known| known == ending).map_or(STOP, |place| place as u8);
    if process::is_forked_child()
        || REQUEST.compare_exchange(NONE, request, Ordering::SeqCst, Ordering::SeqCst) == Err(STOP)
    {
        return;
    }
    wake();
    let (start, nap) = (Instant::now(), libc::timespec { tv_sec: 0, tv_nsec: 500_000 });
    while !IS_ANSWERED.load(Ordering::SeqCst) && start.elapsed() < PATIENCE {
        // SAFETY: the time is initialised. The C library's function would act on a cancellation.
        unsafe { libc::syscall(libc::SYS_nanosleep, &nap, 0usize) };
    }
}

fn save(measurement: &Measurement, ending: Ending) -> Result<(), String> {
    let save = || {
        fault::may_panic("snapshot");
        let process = RESULT.lock().clone().unwrap_or_else(|| measurement.so_far(ending));
        // The piece before is worth more than the news that there is no measurement.
        process.measurement.as_ref().map_err(String::clone)?;
        measurement.shelf.save(&process).map_err(|error| error.to_string())
    };
    host::unnoticed(save).unwrap_or(Err("internal error".into()))
}

fn serve(measurement: &Measurement, period: Option<Duration>) -> bool {
    let Shelf { directory, rank, size, .. } = &measurement.shelf;
    // The ranks take their turns over half a period, so as not to storm the file system.
    let mut due = period.and_then(|period| Instant::now().checked_add(period - period / 2 / *size * *rank));
    let (mut has_saved, mut has_warned) = (false, *rank > 0);
    let request = loop {
        match (REQUEST.load(Ordering::SeqCst), due.map(|due| due.saturating_duration_since(Instant::now()))) {
            (NONE, None) => std::thread::park(),
            (NONE, Some(Duration::ZERO)) => {
                let failure = save(measurement, Ending::Snapshot).err();
                if let Some(why) = failure.filter(|_| !std::mem::replace(&mut has_warned, true)) {
                    host::say(&format!("cannot save a snapshot in {directory:?}: {why}. The run goes on."));
                }
                (has_saved, due) = (true, period.and_then(|period| Instant::now().checked_add(period)));
            }
            (NONE, Some(left)) => std::thread::park_timeout(left),
            (request, _) => break request,
        }
    };
    let Some(&ending) = ENDINGS.get(usize::from(request)) else { return has_saved };
    let how = match ending {
        Ending::Abort => "called MPI_Abort",
        Ending::Exit => "ended without MPI_Finalize",
        Ending::Terminated | Ending::Snapshot => "got SIGTERM",
    };
    match save(measurement, ending) {
        Ok(()) if measurement.shelf.is_first_to_ask() => {
            host::say(&format!("rank {rank} {how}. {}", how_to_report(&measurement.shelf)))
        }
        Err(why) if *rank == 0 => {
            host::say(&format!("rank 0 {how}, and cannot save its piece in {directory:?}: {why}."))
        }
        _ => {}
    }
    IS_ANSWERED.store(true, Ordering::SeqCst);
    true
}

pub fn how_to_report(shelf: &Shelf) -> String {
    format!("To see what was measured: popmeter report {:?}", shelf.directory)
}
