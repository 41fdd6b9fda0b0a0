//! Manners towards the host program, for work outside the hot path.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Once, OnceLock};

use corosensei::stack::DefaultStack;
use popmeter_arch::with_default_floating_point;
use popmeter_counters::without_cancellation;
use popmeter_primitives::keeping_errno;

/// Reading debug information is recursive, and the calling thread's stack may be tiny.
const LARGE_STACK: usize = 16 << 20;
/// Out of the way of programs that expect their first files to get the lowest numbers.
const FIRST_SPARE_DESCRIPTOR: c_int = 200;

/// Runs `work` so that the program cannot tell: `errno` and the floating-point state are kept, floating-point traps
/// are off meanwhile, and a panic ends only `work`.
pub fn unnoticed<T>(work: impl FnOnce() -> T) -> Option<T> {
    static QUIET_PANICS: Once = Once::new();
    keeping_errno(|| {
        // The library has its own copy of the standard library, so this is not a Rust program's hook.
        QUIET_PANICS.call_once(|| std::panic::set_hook(Box::new(|_| ())));
        without_cancellation(|| with_default_floating_point(|| catch_unwind(AssertUnwindSafe(work)))).ok()
    })
}

/// Reading a recording allocates freely, and a failed allocation would abort the program.
pub fn has_memory_to_spare() -> bool {
    const NEEDED: usize = 64 << 20;
    // SAFETY: the mapping is new, and is removed untouched.
    unsafe {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let room = libc::mmap(std::ptr::null_mut(), NEEDED, access, kind, -1, 0);
        room != libc::MAP_FAILED && libc::munmap(room, NEEDED) == 0
    }
}

pub fn on_large_stack<T>(work: impl FnOnce() -> T) -> T {
    match DefaultStack::new(LARGE_STACK) {
        Ok(stack) => corosensei::on_stack(stack, work),
        Err(_) => work(),
    }
}

/// Runs `work` with some signals blocked on this thread, or all of them.
pub fn blocking_signals<T>(signals: Option<&[c_int]>, work: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            crate::signals::set_own_mask(libc::SIG_SETMASK, &self.0);
        }
    }
    let _restore = Restore(crate::signals::set_own_mask(libc::SIG_BLOCK, &signal_set(signals)));
    work()
}

pub fn signal_set(signals: Option<&[c_int]>) -> libc::sigset_t {
    // SAFETY: a set of all zeros is the empty one.
    unsafe {
        let mut set = std::mem::zeroed();
        match signals {
            Some(signals) => signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal)),
            None => _ = libc::sigfillset(&mut set),
        }
        set
    }
}

/// Runs `work`, which writes, without the signals that a closed pipe or a limit on file sizes would raise.
pub fn writing<T>(work: impl FnOnce() -> T) -> T {
    const SIGNALS: [c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];
    let is_pending = |signal| {
        let mut pending = signal_set(Some(&[]));
        // SAFETY: the set is initialised.
        unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
    };
    blocking_signals(Some(&SIGNALS), || {
        let ours = SIGNALS.into_iter().filter(|&signal| !is_pending(signal)).collect::<Vec<_>>();
        let result = work();
        for signal in ours.into_iter().filter(|&signal| is_pending(signal)) {
            let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: takes the signal that `work` raised off the queue.
            unsafe { libc::sigtimedwait(&signal_set(Some(&[signal])), std::ptr::null_mut(), &at_once) };
        }
        result
    })
}

/// The file that was standard error when the process began. A program may close it, and get its number for its data.
static ORIGINAL_STDERR: OnceLock<Option<(u64, u64)>> = OnceLock::new();
static SPARE_STDERR: OnceLock<c_int> = OnceLock::new();

fn identity(descriptor: c_int) -> Option<(u64, u64)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the status is read only if it was filled in.
    let status = unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}

pub fn note_stderr() -> Option<(u64, u64)> {
    *ORIGINAL_STDERR.get_or_init(|| identity(libc::STDERR_FILENO))
}

/// Keeps a way to the user's standard error, in case the program redirects its own.
pub fn keep_stderr() {
    // SAFETY: makes a new descriptor, or fails.
    SPARE_STDERR
        .get_or_init(|| unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR) });
}

/// A child that outlives the job must not hold the launcher's pipe open.
pub fn drop_spare_stderr() {
    if let Some(&spare) =
        SPARE_STDERR.get().filter(|&&spare| identity(spare).is_some() && identity(spare) == note_stderr())
    {
        // SAFETY: the descriptor is still the one that `keep_stderr` made.
        unsafe { libc::close(spare) };
    }
}

fn stderr() -> Option<c_int> {
    let original = note_stderr()?;
    [libc::STDERR_FILENO]
        .into_iter()
        .chain(SPARE_STDERR.get().copied())
        .find(|&descriptor| identity(descriptor) == Some(original))
}

pub fn stderr_takes_colour() -> bool {
    // SAFETY: any number may be asked about.
    let is_terminal = stderr().is_some_and(|descriptor| unsafe { libc::isatty(descriptor) } == 1);
    is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes to standard error, and ignores failure.
pub fn print(text: &str) {
    use std::io::Write;
    use std::os::fd::FromRawFd;
    let Some(descriptor) = stderr() else { return };
    // SAFETY: the descriptor is open, and is not closed here.
    let mut file = std::mem::ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(descriptor) });
    writing(|| file.write_all(text.as_bytes())).ok();
}

pub fn say(message: &str) {
    print(&format!("popmeter: {message}\n"));
}

/// Says something that every rank may have to say, without communicating.
pub fn say_once_per_job(message: &str) {
    if popmeter_settings::is_first_rank() {
        say(message);
    }
}

pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the last byte is left to end the text.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// The same for processes that read the same monotonic clock.
pub fn clock_domain() -> u64 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = std::fs::read_link("/proc/self/ns/time").unwrap_or_default();
    let parts = [host_name().into_bytes(), boot, namespace.into_os_string().into_encoded_bytes()];
    popmeter_replay::mix(parts.concat().into_iter().map(u64::from))
}

/// Not the drivers, which MPI libraries load just to look for a GPU.
pub fn gpu_runtime() -> Option<&'static str> {
    const LIBRARIES: [&str; 4] = ["libcudart", "libamdhip64", "libsycl", "libomptarget"];
    popmeter_callpath::loader::find_object(|object| {
        let name = object.name().to_bytes().rsplit(|&byte| byte == b'/').next()?;
        LIBRARIES
            .into_iter()
            .find(|library| name.strip_prefix(library.as_bytes()).is_some_and(|rest| rest.starts_with(b".so")))
    })
}

pub fn program_name() -> String {
    let path = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
    path.file_name().map_or("program".into(), |name| name.to_string_lossy().into_owned())
}
