//! CUDA, through NVIDIA's profiling interface CUPTI.
//!
//! When a program first uses CUDA, the driver loads the library that `CUDA_INJECTION64_PATH` names, and calls its function
//! `InitializeInjection`. Only then is CUPTI loaded, so other programs pay nothing. CUPTI calls back at the entry and the exit
//! of each CUDA call (`calls`), and later hands over buffers with a record for each kernel and copy (`records`). A
//! correlation id leads from such a record to the call that has launched it (`launches`).
//!
//! `cupti` finds and declares that library, `driver` asks the driver about devices, and `subscription` starts and ends the
//! callbacks. CUPTI takes only one tool, so `other_profilers` gives it up as soon as the program wants it.

mod calls;
mod cupti;
mod driver;
mod launches;
mod other_profilers;
mod records;
mod subscription;

use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use popmeter_callpath::loader::with_own_object;
use popmeter_primitives::holds_lock;

pub use self::driver::identity;
pub use self::launches::{forget_launches, unreported_since};
use super::recording;
use crate::host::checkers::has_checking_tool;
use crate::host::guard::guarded;

/// The note under the report of each run that has used CUDA. Its first sentence goes once `scripts/test-gpu` has passed.
pub const CAVEAT: &str = "popmeter's CUDA support has not yet run on a GPU, but only against a stand-in for CUPTI, so check \
                          its figures. The estimated overhead leaves out what CUPTI adds to each CUDA call.";

const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
/// The process in which the driver has called `InitializeInjection`. The child of a `fork` cannot use CUDA.
static INJECTED_PROCESS: AtomicU32 = AtomicU32::new(0);
/// Whether CUDA was started during a measurement. An MPI library that only looks for GPUs does so earlier, in `MPI_Init`.
static IS_STARTED_BY_PROGRAM: AtomicBool = AtomicBool::new(false);

/// Names this library in the driver's variable, unless that names another tool. The environment stays as it is on a node
/// without NVIDIA's driver, unless `is_asked_for`.
pub fn ask_driver_to_call_back(is_asked_for: bool) {
    // The second device is that of the Windows Subsystem for Linux.
    let devices = [c"/dev/nvidiactl", c"/dev/dxg"];
    // SAFETY: the path is a C string. Rust's own test would make a further system call in each process.
    let exists = |device: &CStr| unsafe { libc::access(device.as_ptr(), libc::F_OK) } == 0;
    let has_driver = || driver::is_loaded() || devices.into_iter().any(exists);
    if std::env::var_os(INJECTION_VARIABLE).is_some() || !(is_asked_for || has_driver()) {
        return;
    }
    if let Some(Ok(path)) = with_own_object(|own| std::path::absolute(OsStr::from_bytes(own.name().to_bytes()))) {
        // SAFETY: this runs in the library's constructor, before the program's own code can read its environment.
        unsafe { std::env::set_var(INJECTION_VARIABLE, path) };
    }
}

/// The driver calls this from inside `cuInit`. It returns 1 for success, whether or not anything can be measured.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    extern "C" fn at_exit() {
        if INJECTED_PROCESS.load(Ordering::Relaxed) == std::process::id() && !holds_lock() {
            guarded(collect);
        }
        cupti::note_shutdown();
    }
    static DONE: Once = Once::new();
    guarded(|| {
        DONE.call_once(|| {
            if !recording::is_switched_off() && !has_checking_tool() && other_profilers::is_preloaded() {
                INJECTED_PROCESS.store(std::process::id(), Ordering::Relaxed);
                IS_STARTED_BY_PROGRAM.store(recording::is_measuring(), Ordering::Relaxed);
                subscription::begin();
                // Exit handlers run in reverse, so this one comes while the driver and CUPTI still work.
                // SAFETY: the library is never unloaded.
                unsafe { libc::atexit(at_exit) };
            }
        })
    });
    1
}

/// Fetches all records that CUPTI still holds. If there is no CUPTI although the program has used CUDA, it notes why.
pub fn collect() {
    if cupti::is_shutting_down() {
        return;
    }
    match subscription::state() {
        Ok(cupti) if recording::is_measuring() => {
            recording::as_overhead(|| records::collect_all(cupti));
            driver::identify_devices();
        }
        Err(why) if IS_STARTED_BY_PROGRAM.load(Ordering::Relaxed) || driver::has_context() => {
            recording::set_unmeasured(subscription::explanation(&why));
        }
        _ => {}
    }
}

/// A note if CUDA has been started without CUPTI. A program that has reset its device cannot be told from one that has never
/// used it.
pub fn note_on_possible_use() -> Option<String> {
    let [cause, cure] = subscription::state().err().filter(|_| INJECTED_PROCESS.load(Ordering::Relaxed) != 0)?;
    Some(format!(
        "CUDA has been started, perhaps only by the MPI library, and was not measured, as {cause}. If the program has used a \
         GPU, waiting for that counts as useful. {cure}"
    ))
}
