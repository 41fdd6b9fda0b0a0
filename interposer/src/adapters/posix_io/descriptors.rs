//! Caches which descriptors are files, as opposed to pipes, sockets and terminals. Asking the kernel at each call would
//! load a parallel file system's servers.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::host::identity::is_forked_child;

const UNKNOWN: u8 = 0;
const FILE: u8 = 1;
const OTHER: u8 = 2;

/// The kind of each descriptor. Only the pages of this array that are used take memory.
static KINDS: [AtomicU8; 1 << 16] = [const { AtomicU8::new(UNKNOWN) }; 1 << 16];
/// A call that does not tell its size in advance is at first expected to move at most this many bytes.
const FIRST_EXPECTED_BYTES: usize = 128;
/// For each descriptor, how often [`FIRST_EXPECTED_BYTES`] has been doubled because a call has moved more.
static DOUBLINGS: [AtomicU8; KINDS.len()] = [const { AtomicU8::new(0) }; KINDS.len()];
/// The devices of the kernel's pseudo file systems. Their entries claim to be regular files, but are not measured.
static PSEUDO_DEVICES: OnceLock<[Option<u64>; 3]> = OnceLock::new();

pub fn note_pseudo_file_systems() {
    PSEUDO_DEVICES.get_or_init(|| {
        ["/proc/self", "/sys/kernel", "/sys/fs/cgroup"].map(|path| Some(std::fs::metadata(path).ok()?.dev()))
    });
}

/// Whether the descriptor is a regular file or a block device. This may change `errno`.
#[inline]
pub fn is_file(descriptor: c_int) -> bool {
    is_known_file(descriptor).unwrap_or_else(|| descriptor >= 0 && ask(descriptor))
}

/// Like [`is_file`], but `None` unless the answer is cached.
#[inline(always)]
pub fn is_known_file(descriptor: c_int) -> Option<bool> {
    let kind = KINDS.get(descriptor as usize)?.load(Ordering::Relaxed);
    (kind != UNKNOWN).then_some(kind == FILE)
}

#[cold]
fn ask(descriptor: c_int) -> bool {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the status is read only if it was filled in.
    let status = unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) };
    let Some(status) = status else { return false };
    let is_file = [libc::S_IFREG, libc::S_IFBLK].contains(&(status.st_mode & libc::S_IFMT))
        && !PSEUDO_DEVICES.get().is_some_and(|devices| devices.contains(&Some(status.st_dev)));
    // The answer is not cached for a directory, which `closedir` closes unseen. Nor is it in the child of a `vfork`,
    // which shares this table but has descriptors of its own.
    let lasts = status.st_mode & libc::S_IFMT != libc::S_IFDIR && !is_forked_child();
    if lasts && let Some(kind) = KINDS.get(descriptor as usize) {
        kind.store(if is_file { FILE } else { OTHER }, Ordering::Relaxed);
        expect_calls_of(descriptor, 0);
    }
    is_file
}

/// The most bytes that a call on this descriptor is expected to move, if it does not tell its size in advance.
#[inline(always)]
pub fn longest_expected_call(descriptor: c_int) -> usize {
    FIRST_EXPECTED_BYTES << DOUBLINGS.get(descriptor as usize).map_or(0, |count| count.load(Ordering::Relaxed))
}

/// Has [`longest_expected_call`] return at least `bytes` from now on.
#[cold]
pub fn expect_calls_of(descriptor: c_int, bytes: usize) {
    if let Some(count) = DOUBLINGS.get(descriptor as usize) {
        count.store(bytes.div_ceil(FIRST_EXPECTED_BYTES).next_power_of_two().ilog2() as u8, Ordering::Relaxed);
    }
}

/// Forgets the kind of a descriptor that has been opened, closed or replaced.
pub fn forget(descriptor: c_int) {
    if let Some(kind) = KINDS.get(descriptor as usize) {
        kind.store(UNKNOWN, Ordering::Relaxed);
    }
}

/// Forgets all kinds, after a call that closes many descriptors.
pub fn forget_all() {
    for kind in &KINDS {
        if kind.load(Ordering::Relaxed) != UNKNOWN {
            kind.store(UNKNOWN, Ordering::Relaxed);
        }
    }
}
