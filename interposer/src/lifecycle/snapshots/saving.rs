//! Reads the results so far, and saves them as a piece.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use popmeter_primitives::{Mutex, describe_panic, keeping_errno};
use popmeter_reduce::pieces::PiecePath;
use popmeter_reduce::{Ending, ProcessInput};

use crate::host::background::FutexWord;
use crate::host::fault;
use crate::host::private_descriptors::with_private_descriptors;

/// The measurement of which snapshots are taken.
pub trait SnapshotSource: Sync {
    fn snapshot_path(&self) -> &PiecePath;

    /// Whether the run has lasted long enough to be worth a result.
    fn is_worth_saving(&self) -> bool;

    /// Returns the results up to now. It may be called on any thread, while the program runs on.
    fn read_snapshot(&self, ending: Option<Ending>) -> ProcessInput;
}

/// `None` if no snapshots are to be saved. The lock is held while one is.
pub(super) static SOURCE: Mutex<Option<&'static dyn SnapshotSource>> = Mutex::new(None);
/// The number of forks under way, with [`READING`] set while the recorder is being read. The two exclude each other.
static FORKS: FutexWord = FutexWord::new(0);
const READING: u32 = 1 << 31;
static HAS_SAVED: AtomicBool = AtomicBool::new(false);
/// The results of the whole window, once that is closed.
static FINAL_RESULTS: OnceLock<ProcessInput> = OnceLock::new();

/// Makes every later snapshot save `results`, instead of reading the recorder. Returns them.
pub fn set_final_results(results: ProcessInput) -> &'static ProcessInput {
    FINAL_RESULTS.get_or_init(|| results)
}

/// Whether a snapshot may be on disk.
pub(super) fn has_saved() -> bool {
    HAS_SAVED.load(Ordering::SeqCst)
}

/// Holds a `fork` back while the recorder is being read. Reading takes locks of the loader's, which a child would
/// inherit as locked for good. The forking thread may hold one of them itself, so it waits for two seconds at most.
pub extern "C" fn before_fork() {
    keeping_errno(|| {
        FORKS.update(|forks| forks + 1);
        FORKS.wait_while(Some(Duration::from_secs(2)), |forks| forks & READING != 0);
    });
}

pub extern "C" fn after_fork() {
    keeping_errno(|| FORKS.update(|forks| forks - 1));
}

/// Reads the results. A periodic snapshot first waits until no `fork` is under way. The last one does not, since a
/// signal may have interrupted the very thread that forks.
fn read(source: &dyn SnapshotSource, ending: Option<Ending>) -> ProcessInput {
    struct LetForksGo;
    impl Drop for LetForksGo {
        fn drop(&mut self) {
            FORKS.update(|forks| forks & !READING);
        }
    }
    while ending == Some(Ending::Snapshot) && FORKS.update(|forks| if forks == 0 { READING } else { forks }) != 0 {
        FORKS.wait_while(None, |forks| forks != 0);
    }
    let _let_forks_go = LetForksGo;
    fault::may_panic("snapshot");
    source.read_snapshot(ending)
}

/// Runs `save` with descriptors of its own, and turns each kind of failure into a clause for the user.
fn attempt(
    timeout: Option<Duration>,
    save: impl FnOnce() -> std::io::Result<()> + Send + 'static,
) -> Result<(), String> {
    HAS_SAVED.store(true, Ordering::SeqCst);
    let describe = move || match std::panic::catch_unwind(std::panic::AssertUnwindSafe(save)) {
        Ok(saved) => saved.map_err(|error| error.to_string()),
        Err(panic) => Err(describe_panic(&*panic)),
    };
    with_private_descriptors(timeout, describe).unwrap_or_else(|| Err("it took too long, or memory ran out".into()))
}

/// Saves one snapshot. `ending` is `None` if the process has come to its regular end.
pub(super) fn save(
    source: &'static dyn SnapshotSource,
    ending: Option<Ending>,
    timeout: Option<Duration>,
) -> Result<(), String> {
    attempt(timeout, move || match FINAL_RESULTS.get() {
        Some(results) => source.snapshot_path().save(results),
        None => source.snapshot_path().save(&read(source, ending)),
    })
}

/// Saves the results of the whole window, for which no profile could be written. Snapshots must have been stopped.
pub fn save_final(path: &PiecePath, results: &'static ProcessInput) -> Result<(), String> {
    let path = path.clone();
    attempt(None, move || path.save(results))
}

pub fn how_to_report(snapshot_path: &PiecePath) -> String {
    format!("To see what was measured: popmeter report {:?}", snapshot_path.directory)
}
