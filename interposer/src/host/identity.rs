//! Which process this is, when it began, and on which host it runs.

use std::sync::OnceLock;

use popmeter_counters::{Clock, monotonic_nanos};

/// The id of the process in which a measurement was first called for.
static MEASURED_PROCESS: OnceLock<u32> = OnceLock::new();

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
    static START: OnceLock<[u64; 2]> = OnceLock::new();
    let [nanos, cycles] = *START.get_or_init(|| [monotonic_nanos(), Clock::Cycles.now()]);
    if matches!(clock, Clock::Cycles) { cycles } else { nanos }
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
