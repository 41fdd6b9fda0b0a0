//! Which process this is, when it began, and on which host it runs.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use popmeter_callpath::loader::find_object;
use popmeter_counters::{Clock, monotonic_nanos};

/// The id of the process in which a measurement was first called for.
static MEASURED_PROCESS: OnceLock<u32> = OnceLock::new();
/// When the process began, on the monotonic clock and on the cycle counter. Both are 0 until that is first asked.
static START_NANOS: AtomicU64 = AtomicU64::new(0);
static START_CYCLES: AtomicU64 = AtomicU64::new(0);
/// Whether this process has come from a `fork` with no `exec` after it.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Makes this process the measured one. Returns `false` if it, or the process that it was forked from, already is.
pub fn become_measured_process() -> bool {
    MEASURED_PROCESS.set(std::process::id()).is_ok()
}

/// Whether a measurement has been called for, here or in the process that this one was forked from.
pub fn has_measured_process() -> bool {
    MEASURED_PROCESS.get().is_some()
}

/// When the process began, as far as can be seen, in nanoseconds of the monotonic clock. It is the time of the first
/// call to this: usually popmeter's constructor makes that, but another library's may call MPI earlier.
pub fn process_start_nanos() -> u64 {
    process_start_on(Clock::Nanos(monotonic_nanos))
}

/// Like [`process_start_nanos`], in the ticks of `clock`.
pub fn process_start_on(clock: Clock) -> u64 {
    if START_NANOS.load(Ordering::Acquire) == 0 {
        start_now();
    }
    if matches!(clock, Clock::Cycles) { &START_CYCLES } else { &START_NANOS }.load(Ordering::Relaxed)
}

fn start_now() {
    START_CYCLES.store(Clock::Cycles.now(), Ordering::Relaxed);
    START_NANOS.store(monotonic_nanos(), Ordering::Release);
}

/// How long the process has run.
pub fn process_age() -> Duration {
    Duration::from_nanos(monotonic_nanos().saturating_sub(process_start_nanos()))
}

/// Notes when the process began, and makes each child of a `fork` begin at that fork. To be called once.
pub fn note_process_start() {
    extern "C" fn in_child() {
        start_now();
        IS_FORKED.store(true, Ordering::Relaxed);
    }
    process_start_nanos();
    // SAFETY: the handler only reads clocks.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Whether this process is a worker in a pool, and the process `other` runs the same program, as the pool's owner does.
/// A worker has been forked, or has been spawned by Python's `multiprocessing`.
pub fn is_worker_of(other: libc::pid_t) -> bool {
    let program = |process: &str| std::fs::read_link(format!("/proc/{process}/exe")).ok();
    (IS_FORKED.load(Ordering::Relaxed) || std::env::args_os().any(|word| word == "--multiprocessing-fork"))
        && program("self").is_some_and(|own| Some(own) == program(&other.to_string()))
}

/// Whether the executable was built by Go, which exits by a system call of its own and runs no exit handlers.
pub fn is_go_program() -> bool {
    // Go's linker leaves a note whose name has 4 bytes. The name follows the note's three words of header.
    let is_go_note = |words: &[[u8; 4]]| words[0] == 4u32.to_ne_bytes() && words[3] == *b"Go\0\0";
    let has_go_note = |notes: &[u8]| notes.as_chunks().0.windows(4).any(is_go_note);
    find_object(|executable| Some(executable.contents(libc::PT_NOTE).any(has_go_note))) == Some(true)
}

/// Whether this process was forked from the measured one. It then has a copy of the measurement, but must neither go on
/// with it nor write it.
pub fn is_forked_child() -> bool {
    MEASURED_PROCESS.get().is_some_and(|&id| id != std::process::id())
}

pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length is within the buffer, and leaves its last byte zero to end the text.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns a hash that is equal for processes which read the same monotonic clock: those on one host, since one boot,
/// in one time namespace.
pub fn clock_domain() -> u64 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = std::fs::read_link("/proc/self/ns/time").unwrap_or_default();
    let parts = [host_name().into_bytes(), boot, namespace.into_os_string().into_encoded_bytes()];
    popmeter_replay::stable_hash(parts.concat().into_iter().map(u64::from))
}

pub fn program_name() -> String {
    let path = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
    path.file_name().map_or("program".into(), |name| name.to_string_lossy().into_owned())
}
