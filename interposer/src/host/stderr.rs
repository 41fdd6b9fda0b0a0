//! Prints to the standard error that the process began with, and never to a file that has since got its descriptor.

use std::ffi::c_int;
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::fd::FromRawFd;
use std::sync::OnceLock;

use crate::host::guard::without_write_signals;

/// Out of the way of programs that expect their first files to get the lowest numbers.
const FIRST_SPARE_DESCRIPTOR: c_int = 200;

/// The file that was standard error when the process began. A program may close it, and get its number for its data.
static ORIGINAL_STDERR: OnceLock<Option<(u64, u64)>> = OnceLock::new();
static SPARE_STDERR: OnceLock<c_int> = OnceLock::new();

fn file_identity(descriptor: c_int) -> Option<(u64, u64)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the status is read only if it was filled in.
    let status = unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}

pub fn note_stderr() -> Option<(u64, u64)> {
    *ORIGINAL_STDERR.get_or_init(|| file_identity(libc::STDERR_FILENO))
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
        SPARE_STDERR.get().filter(|&&spare| file_identity(spare).is_some() && file_identity(spare) == note_stderr())
    {
        // SAFETY: the descriptor is still the one that `keep_stderr` made.
        unsafe { libc::close(spare) };
    }
}

fn usable_stderr() -> Option<c_int> {
    let original = note_stderr()?;
    [libc::STDERR_FILENO]
        .into_iter()
        .chain(SPARE_STDERR.get().copied())
        .find(|&descriptor| file_identity(descriptor) == Some(original))
}

pub fn stderr_takes_colour() -> bool {
    // SAFETY: any number may be asked about.
    let is_terminal = usable_stderr().is_some_and(|descriptor| unsafe { libc::isatty(descriptor) } == 1);
    is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes to standard error, and ignores failure.
pub fn print(text: &str) {
    let Some(descriptor) = usable_stderr() else { return };
    // SAFETY: the descriptor is open, and is not closed here.
    let mut file = std::mem::ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(descriptor) });
    without_write_signals(|| file.write_all(text.as_bytes())).ok();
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
