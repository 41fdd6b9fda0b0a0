//! Saves a snapshot of this rank's results from time to time, and when the process is about to end early. Messages and
//! the manual call such a file a *piece*.
//!
//! A thread of popmeter's own does the saving, because the thread that asks for it may be in a signal handler, and may
//! hold any lock.

use std::ffi::c_uint;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use popmeter_reduce::pieces::PiecePath;
use popmeter_reduce::{Ending, ProcessInput};

use crate::host::background::{BackgroundThread, FutexWord};
use crate::host::fault;
use crate::host::guard::guarded;
use crate::host::identity::is_forked_child;
use crate::host::stderr::{say, say_once_per_job};
use crate::signals::termination;

/// The measurement of which snapshots are taken.
pub trait SnapshotSource: Sync {
    fn snapshot_path(&self) -> &PiecePath;

    /// Returns the results up to now. It is called on a thread of popmeter's own, while the program runs on.
    fn read_snapshot(&self, ending: Ending) -> ProcessInput;
}

/// How long a process that is ending waits for its snapshot. A file system that hangs must not keep a dying job alive.
const SAVE_TIMEOUT: Duration = Duration::from_secs(10);
/// The early ends for which a last snapshot can be asked for.
const ENDINGS: [Ending; 3] = [Ending::Abort, Ending::Exit, Ending::Terminated];

/// What the snapshot thread is doing: [`RUNNING`], [`STOPPED`], or an index in [`ENDINGS`] while it saves the last
/// snapshot.
static STATE: FutexWord = FutexWord::new(STOPPED);
const RUNNING: u32 = u32::MAX - 1;
const STOPPED: u32 = u32::MAX;
/// The number of forks under way, with [`READING`] set while the recorder is being read. The two exclude each other.
static FORKS: FutexWord = FutexWord::new(0);
const READING: u32 = 1 << 31;
/// Whether a snapshot may be on disk.
static HAS_SAVED: AtomicBool = AtomicBool::new(false);
static IS_MAIN_THREAD_GONE: AtomicBool = AtomicBool::new(false);
static THREAD: Mutex<Option<BackgroundThread>> = Mutex::new(None);
/// The results of the whole window, once that is closed.
static FINAL_RESULTS: OnceLock<ProcessInput> = OnceLock::new();

/// Starts the snapshot thread, which saves once in each `period`. With `None`, it saves only at an early end.
pub fn start(source: &'static dyn SnapshotSource, period: Option<Duration>) {
    if IS_MAIN_THREAD_GONE.load(Ordering::SeqCst) {
        return;
    }
    STATE.update(|_| RUNNING);
    let Some(thread) = BackgroundThread::spawn(move || run_snapshot_thread(source, period)) else {
        STATE.update(|_| STOPPED);
        return say_once_per_job("no thread can be started, so a run that ends early will leave nothing.");
    };
    if let Ok(mut place) = THREAD.lock() {
        *place = Some(thread);
    }
    termination::watch(|| save_before(Ending::Terminated));
}

/// Makes every later snapshot save `result`, instead of reading the recorder.
pub fn set_final_results(result: &ProcessInput) {
    FINAL_RESULTS.get_or_init(|| result.clone());
}

/// Ends the snapshot thread, and returns whether it may have left a snapshot on disk.
pub fn stop() -> bool {
    if is_forked_child() {
        return false;
    }
    termination::unwatch();
    STATE.update(|state| if state == RUNNING { STOPPED } else { state });
    let thread = THREAD.lock().ok().and_then(|mut thread| thread.take());
    if let Some(thread) = thread {
        thread.join();
    }
    HAS_SAVED.load(Ordering::SeqCst)
}

/// Makes the snapshot thread end when the calling thread, which must be the main one, exits. After `pthread_exit`
/// there, the program ends with its last thread, and popmeter's must not keep it alive.
pub fn stop_with_this_thread() {
    extern "C" fn on_exit(_: *mut std::ffi::c_void) {
        IS_MAIN_THREAD_GONE.store(true, Ordering::SeqCst);
        guarded(stop);
    }
    let mut key = 0;
    // SAFETY: the key is used only if it was made, and its destructor does not dereference the value.
    unsafe {
        if libc::pthread_key_create(&mut key, Some(on_exit)) == 0 {
            libc::pthread_setspecific(key, std::ptr::dangling::<u8>().cast());
        }
    }
}

/// Asks for a last snapshot, and returns when that is saved or cannot be. Safe in a signal handler, but it may change
/// `errno`.
pub fn save_before(ending: Ending) {
    let request = ENDINGS.iter().position(|&known| known == ending).map_or(STOPPED, |place| place as u32);
    if !is_forked_child() {
        STATE.update(|state| if state == RUNNING { request } else { state });
        STATE.wait_while(Some(SAVE_TIMEOUT), |state| state != STOPPED);
    }
}

/// Holds a `fork` back while the recorder is being read. Reading takes locks of the loader's, which a child would
/// inherit as locked for good. The forking thread may hold one of them itself, so it waits for two seconds at most.
pub extern "C" fn before_fork() {
    popmeter_primitives::keeping_errno(|| {
        FORKS.update(|forks| forks + 1);
        FORKS.wait_while(Some(Duration::from_secs(2)), |forks| forks & READING != 0);
    });
}

pub extern "C" fn after_fork() {
    popmeter_primitives::keeping_errno(|| FORKS.update(|forks| forks - 1));
}

/// Reads the results at a moment when no `fork` is under way. `None` if that panics.
fn read(source: &dyn SnapshotSource, ending: Ending) -> Option<ProcessInput> {
    while FORKS.update(|forks| if forks == 0 { READING } else { forks }) != 0 {
        FORKS.wait_while(None, |forks| forks != 0);
    }
    let process = guarded(|| {
        fault::may_panic("snapshot");
        source.read_snapshot(ending)
    });
    FORKS.update(|forks| forks & !READING);
    process
}

/// Saves one snapshot. The program runs on meanwhile, and may count on getting the next free descriptor, or take that
/// with `dup2`. So each snapshot is saved by a new thread that has a table of descriptors to itself, where the kernel
/// allows.
fn save(source: &'static dyn SnapshotSource, ending: Ending) -> Result<(), String> {
    let save = move || {
        // SAFETY: the calls take no pointer, and close only this thread's own copies of the descriptors.
        unsafe {
            if libc::syscall(libc::SYS_close_range, 0, c_uint::MAX, libc::CLOSE_RANGE_UNSHARE) != 0 {
                libc::unshare(libc::CLONE_FILES);
            }
        }
        let process = FINAL_RESULTS.get().cloned().or_else(|| read(source, ending)).ok_or("internal error")?;
        HAS_SAVED.store(true, Ordering::SeqCst);
        source.snapshot_path().save(&process).map_err(|error| error.to_string())
    };
    let result = Arc::new(OnceLock::new());
    let place = Arc::clone(&result);
    BackgroundThread::spawn(move || _ = place.set(save())).ok_or("no thread can be started")?.join();
    result.get().cloned().unwrap_or(Err("internal error".into()))
}

fn run_snapshot_thread(source: &'static dyn SnapshotSource, period: Option<Duration>) {
    let PiecePath { directory, rank, size, .. } = source.snapshot_path();
    // The ranks' first snapshots are spread over half a period, so that they do not all load the file system at once.
    let mut pause = period.map(|period| period - period / 2 / *size * *rank);
    let mut may_warn = *rank == 0;
    let request = loop {
        match STATE.wait_while(std::mem::replace(&mut pause, period), |state| state == RUNNING) {
            RUNNING => {
                if let Err(why) = save(source, Ending::Snapshot)
                    && may_warn
                {
                    may_warn = false;
                    say(&format!("cannot save a snapshot in {directory:?}: {why}. The run goes on."));
                }
            }
            request => break request,
        }
    };
    let Some(&ending) = ENDINGS.get(request as usize) else { return };
    let how = match ending {
        Ending::Abort => "called MPI_Abort",
        Ending::Exit => "ended without MPI_Finalize",
        Ending::Terminated | Ending::Snapshot => "got SIGTERM",
    };
    match save(source, ending) {
        Ok(()) if source.snapshot_path().is_first_to_ask() => {
            say(&format!("rank {rank} {how}. {}", how_to_report(source.snapshot_path())))
        }
        Err(why) if *rank == 0 => say(&format!("rank 0 {how}, and cannot save its piece in {directory:?}: {why}.")),
        _ => {}
    }
    STATE.update(|_| STOPPED);
}

pub fn how_to_report(snapshot_path: &PiecePath) -> String {
    format!("To see what was measured: popmeter report {:?}", snapshot_path.directory)
}
