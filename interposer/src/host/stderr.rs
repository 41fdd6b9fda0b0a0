//! Prints to the standard error that the process began with, and never to a file that has since got its descriptor.

use std::ffi::c_int;
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::fd::FromRawFd;
use std::sync::OnceLock;

use crate::host::guard::without_write_signals;

/// The lowest number for the copy of standard error. It is out of the way of programs that expect their first files to
/// get the lowest numbers.
const FIRST_SPARE_DESCRIPTOR: c_int = 200;

/// The device and the inode of the file that was standard error when the process began. A program may close that, and
/// get its number again for a file of data.
static ORIGINAL_STDERR: OnceLock<Option<(u64, u64)>> = OnceLock::new();
/// The descriptor that [`keep_stderr`] has made, or -1 if that failed.
static SPARE_STDERR: OnceLock<c_int> = OnceLock::new();

/// The device and the inode of an open file.
fn file_identity(descriptor: c_int) -> Option<(u64, u64)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the status is read only if it was filled in.
    let status = unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}

/// Remembers which file is standard error at the first call, and returns that file's identity.
pub fn note_stderr() -> Option<(u64, u64)> {
    *ORIGINAL_STDERR.get_or_init(|| file_identity(libc::STDERR_FILENO))
}

/// Makes a copy of standard error, through which popmeter can still print if the program redirects its own.
pub fn keep_stderr() {
    // SAFETY: the call takes no pointer. It makes a new descriptor, or fails.
    SPARE_STDERR
        .get_or_init(|| unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR) });
}

/// Closes the copy in the child of a `fork`. A child that outlives the job must not hold the launcher's pipe open.
pub fn drop_spare_stderr() {
    if let Some(&spare) =
        SPARE_STDERR.get().filter(|&&spare| file_identity(spare).is_some() && file_identity(spare) == note_stderr())
    {
        // SAFETY: the descriptor is still the one that `keep_stderr` made.
        unsafe { libc::close(spare) };
    }
}

/// A descriptor that still leads to the original standard error, if there is one.
fn usable_stderr() -> Option<c_int> {
    let original = note_stderr()?;
    [libc::STDERR_FILENO]
        .into_iter()
        .chain(SPARE_STDERR.get().copied())
        .find(|&descriptor| file_identity(descriptor) == Some(original))
}

pub fn stderr_takes_colour() -> bool {
    // SAFETY: `isatty` takes no pointer, and accepts any number.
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

/// Prints one line with popmeter's prefix.
pub fn say(message: &str) {
    print(&format!("popmeter: {message}\n"));
}

/// Prints a message that every rank may have, but only on the first rank by the launcher's environment. That needs no
/// communication.
pub fn say_once_per_job(message: &str) {
    if popmeter_settings::is_first_rank() {
        say(message);
    }
}
